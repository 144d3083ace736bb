package translate

import (
	"cmp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// sortKey is an item of ORDER BY.
type sortKey struct {
	value
	direction string
	// rank, if set, is sorted by in its place.
	rank string
}

func (w *walker) sortKeys(nodes []*pg.Node, translate func(*pg.Node) value) []sortKey {
	keys := make([]sortKey, len(nodes))
	for i, node := range nodes {
		by := node.GetSortBy()
		keys[i].value = w.resolve(translate(by.Node))
		keys[i].rank = w.rankOf(keys[i].value)
		descending := by.SortbyDir == pg.SortByDir_SORTBY_DESC
		if by.SortbyDir == pg.SortByDir_SORTBY_USING {
			operator := w.operatorName(by.UseOp, by.Location)
			w.refuse(operator != "<" && operator != ">", by.Location, "ORDER BY USING "+operator)
			descending = operator == ">"
		}
		if descending {
			keys[i].direction = " DESC"
		}
		switch by.SortbyNulls {
		case pg.SortByNulls_SORTBY_NULLS_FIRST:
			keys[i].direction += " NULLS FIRST"
		case pg.SortByNulls_SORTBY_NULLS_LAST:
			keys[i].direction += " NULLS LAST"
		}
	}
	return keys
}

func orderBy(keys []sortKey) string {
	return clause(" ORDER BY ", duck.Join(keys, func(k sortKey) string { return cmp.Or(k.rank, k.SQL) + k.direction }))
}

// clause returns a keyword with its content, or nothing if there is no content.
func clause(keyword, content string) string {
	if content == "" {
		return ""
	}
	return keyword + content
}

// windowClause translates WINDOW, and puts its names in scope.
func (w *walker) windowClause(nodes []*pg.Node) string {
	w.windows = make(map[string]string, len(nodes))
	return clause(" WINDOW ", duck.Join(nodes, func(node *pg.Node) string {
		def := node.GetWindowDef()
		if w.windows[def.Name] != "" {
			w.failf(def.Location, pgerr.WindowingError, "window %q is already defined", def.Name)
		}
		definition := w.window(def)
		w.windows[def.Name] = w.generate("window")
		return w.windows[def.Name] + " AS " + definition
	}))
}

func (w *walker) over(def *pg.WindowDef) string {
	if def.Name != "" {
		return w.namedWindow(def.Name, def.Location)
	}
	return w.window(def)
}

func (w *walker) namedWindow(name string, location int32) string {
	if w.windows[name] == "" {
		w.failf(location, pgerr.UndefinedObject, "window %q does not exist", name)
	}
	return w.windows[name]
}

// The bits of WindowDef.FrameOptions. The bit for an end is twice that for a start.
const (
	frameGiven           = 0x1
	frameRows            = 0x4
	frameGroups          = 0x8
	frameUnboundedBefore = 0x20
	frameUnboundedAfter  = 0x80
	frameOffsetBefore    = 0x800
	frameOffsetAfter     = 0x2000
	frameExcludeRow      = 0x8000
	frameExcludeGroup    = 0x10000
	frameExcludeTies     = 0x20000
)

func (w *walker) window(def *pg.WindowDef) string {
	item := func(node *pg.Node) value {
		v := w.resolve(w.within("a window definition", node))
		if v.traits&hasWindow != 0 {
			w.failf(def.Location, pgerr.WindowingError, "window functions are not allowed in window definitions")
		}
		return v
	}
	var sql strings.Builder
	if def.Refname != "" {
		sql.WriteString(w.namedWindow(def.Refname, def.Location))
	}
	sql.WriteString(clause(" PARTITION BY ", duck.Join(def.PartitionClause, func(n *pg.Node) string { return item(n).SQL })))
	keys := w.sortKeys(def.OrderClause, item)
	sql.WriteString(orderBy(keys))
	options := def.FrameOptions
	if options&frameGiven == 0 {
		return "(" + sql.String() + ")"
	}
	unit, offsetType := " RANGE", bigint.typ
	switch {
	case options&frameRows != 0:
		unit = " ROWS"
	case options&frameGroups != 0:
		unit = " GROUPS"
	case len(keys) == 1 && familyOf(keys[0].Type) == numbers:
		offsetType = keys[0].Type
	default:
		offsetType = interval.typ
	}
	offsets := options&(frameOffsetBefore|frameOffsetAfter|frameOffsetBefore<<1|frameOffsetAfter<<1) != 0
	switch {
	case def.Refname != "":
	case unit == " GROUPS" && len(keys) == 0:
		w.failf(def.Location, pgerr.WindowingError, "GROUPS mode requires an ORDER BY clause")
	case unit == " RANGE" && offsets && len(keys) != 1:
		w.failf(def.Location, pgerr.WindowingError, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
	}
	distance := func(node *pg.Node) string {
		v := w.adopt(w.rowwise("a window frame", node), offsetType)
		if unit == " RANGE" && len(keys) == 1 && keys[0].known() && v.known() {
			w.refuse(familyOf(v.Type) != familyOf(offsetType) || familyOf(keys[0].Type) != numbers && !isTemporal(keys[0].Type), def.Location,
				"RANGE with offset PRECEDING/FOLLOWING for column type "+label(keys[0].Type)+" and offset type "+label(v.Type))
		}
		if v.Literal != nil && strings.HasPrefix(*v.Literal, "-") && !strings.Contains(*v.Literal, "+") {
			w.failf(def.Location, pgerr.InvalidFrameOffset, "invalid preceding or following size in window function")
		}
		return v.SQL
	}
	bound := func(options int32, offset *pg.Node) string {
		switch {
		case options&frameUnboundedBefore != 0:
			return "UNBOUNDED PRECEDING"
		case options&frameUnboundedAfter != 0:
			return "UNBOUNDED FOLLOWING"
		case options&frameOffsetBefore != 0:
			return distance(offset) + " PRECEDING"
		case options&frameOffsetAfter != 0:
			return distance(offset) + " FOLLOWING"
		}
		return "CURRENT ROW"
	}
	sql.WriteString(unit + " BETWEEN " + bound(options, def.StartOffset) + " AND " + bound(options>>1, def.EndOffset))
	switch {
	case options&frameExcludeRow != 0:
		sql.WriteString(" EXCLUDE CURRENT ROW")
	case options&frameExcludeGroup != 0:
		sql.WriteString(" EXCLUDE GROUP")
	case options&frameExcludeTies != 0:
		sql.WriteString(" EXCLUDE TIES")
	}
	return "(" + sql.String() + ")"
}
