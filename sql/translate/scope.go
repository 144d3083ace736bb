package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// scope holds the FROM items that names can refer to, inside those of outer queries.
type scope struct {
	outer   *scope
	frame   *frame
	sources []*source
}

// source is a FROM item as names see it.
type source struct {
	name    string // empty for a join without an alias
	table   *Name  // the relation, if it goes by its own name
	columns []column
	system  []column // tableoid, if it has that, which * leaves out
	// qualified says that its columns are found only through its name, because a
	// join stands for them.
	qualified bool
	// scalar says that it is a function whose rows are single values, not records.
	scalar bool
	hold   func() error // as Relation.Hold
	// alias is the engine's name for it, and empty for a join. witnessed says that its presence is read.
	alias     string
	witnessed bool
	key       []string // the SQL of the columns of its primary key
}

type column struct {
	pgdata.Column
	sql      string
	origin   *origin // the scanned column that it is, if a test of it may prune that scan
	rounded  rounded // or the one that it is the period of
	nullable bool    // an outer join may have put NULL in its place
	gone     bool    // it is another table's, in RETURNING
	onRead   func()
}

func (c *column) noteRead() {
	if c.onRead != nil {
		c.onRead()
	}
}

// engineNames makes names distinct for the engine, which ignores letter case.
func engineNames(columns []pgdata.Column) []string {
	names, taken := make([]string, len(columns)), make(map[string]bool, len(columns))
	for i, c := range columns {
		name := c.Name
		for name == "" || taken[strings.ToLower(name)] {
			name += "#" + strconv.Itoa(i+1)
		}
		taken[strings.ToLower(name)] = true
		names[i] = duck.Ident(name)
	}
	return names
}

// newSource makes a source of the columns of something that the engine knows by an alias.
func newSource(name, alias string, columns []pgdata.Column) *source {
	s := &source{name: name, alias: alias, columns: make([]column, len(columns))}
	for i, engineName := range engineNames(columns) {
		s.columns[i] = column{Column: columns[i], sql: alias + "." + engineName}
	}
	return s
}

// rename applies the alias that the user gave a source, if any.
func (w *walker) rename(s *source, alias *pg.Alias) *source {
	if alias == nil {
		return s
	}
	if len(alias.Colnames) > len(s.columns) {
		w.failf(nowhere, pgerr.InvalidColumnReference, "table %q has %d columns available but %d columns specified",
			alias.Aliasname, len(s.columns), len(alias.Colnames))
	}
	s.name, s.table = alias.Aliasname, nil
	for i, name := range words(alias.Colnames) {
		s.columns[i].Name = name
	}
	return s
}

// beside puts two lists of sources in one scope.
func (w *walker) beside(left, right []*source) []*source {
	for _, r := range right {
		for _, l := range left {
			otherSchema := l.table != nil && r.table != nil && l.table.Schema != r.table.Schema
			if r.name != "" && l.name == r.name && !otherSchema {
				w.failf(nowhere, pgerr.DuplicateAlias, "table name %q specified more than once", r.name)
			}
		}
	}
	return slices.Concat(left, right)
}

// visible returns the columns that * stands for.
func visible(sources []*source) []column {
	var all []column
	for _, s := range sources {
		if !s.qualified {
			all = append(all, s.columns...)
		}
	}
	return all
}

// read returns the value of a column that was found in a scope.
func (w *walker) read(c *column, in *scope) value {
	w.refuse(c.gone, nowhere, "a column of another table in RETURNING")
	c.noteRead()
	v := value{Expr: Expr{SQL: c.sql, Type: c.Type}, traits: hasColumn}
	w.traits |= hasColumn
	if in.frame == w.frame {
		v.column = c
	}
	w.correlate(in.frame)
	return v
}

// correlate notes that the queries inside a frame, down to this one, depend on its rows.
func (w *walker) correlate(owner *frame) {
	for f := w.frame; f != nil && f != owner; f = f.outer {
		f.correlated = true
	}
}

// findColumn looks for an unqualified name among some sources.
func (w *walker) findColumn(sources []*source, name string, location int32) *column {
	var found *column
	for _, s := range sources {
		columns := s.columns
		if len(s.system) > 0 && s.system[0].Name == name {
			columns = s.system
		}
		for i := range columns {
			if s.qualified || columns[i].Name != name {
				continue
			}
			if found != nil {
				w.failf(location, pgerr.AmbiguousColumn, "column reference %q is ambiguous", name)
			}
			found = &columns[i]
		}
	}
	return found
}

func (w *walker) findSource(name Name, location int32) (*source, *scope) {
	for in := w.scope; in != nil; in = in.outer {
		var found *source
		for _, s := range in.sources {
			if s.name != name.Name || name.Schema != "" && !w.inSchema(s, name) {
				continue
			}
			if found != nil && name.Schema != "" && (found.table.Schema == "") != (s.table.Schema == "") {
				// The one that was named with this schema is meant.
				if s.table.Schema != "" {
					found = s
				}
				continue
			}
			if found != nil {
				w.failf(location, pgerr.AmbiguousAlias, "table reference %q is ambiguous", name.Name)
			}
			found = s
		}
		if found != nil {
			return found, in
		}
	}
	return nil, nil
}

func (w *walker) inSchema(s *source, name Name) bool {
	if s.table == nil || s.table.Schema != "" {
		return s.table != nil && s.table.Schema == name.Schema
	}
	_, err := w.env.Relation(name)
	return err == nil
}

func (w *walker) qualifier(ref *pg.ColumnRef) (*source, *scope) {
	name := nameOf(ref.Fields[:len(ref.Fields)-1])
	s, in := w.findSource(name, ref.Location)
	if s == nil {
		w.failf(ref.Location, pgerr.UndefinedTable, "missing FROM-clause entry for table %q", name.Name)
	}
	return s, in
}

func isStar(fields []*pg.Node) bool {
	return len(fields) > 0 && fields[len(fields)-1].GetAStar() != nil
}

func (w *walker) columnRef(ref *pg.ColumnRef) value {
	if isStar(ref.Fields) {
		if len(ref.Fields) == 1 {
			return record(w.star(ref))
		}
		return w.wholeRow(w.qualifier(ref))
	}
	if v := w.variable(ref.Fields, ref.Location); v != nil {
		return w.valueOf(*v)
	}
	name := ref.Fields[len(ref.Fields)-1].GetString_().GetSval()
	if len(ref.Fields) > 1 {
		s, in := w.qualifier(ref)
		c := w.findColumn([]*source{{columns: s.columns, system: s.system}}, name, ref.Location)
		if c == nil {
			w.failf(ref.Location, pgerr.UndefinedColumn, "column %s.%s does not exist", s.name, name)
		}
		return w.read(c, in)
	}
	for in := w.scope; in != nil; in = in.outer {
		if c := w.findColumn(in.sources, name, ref.Location); c != nil {
			return w.read(c, in)
		}
	}
	s, in := w.findSource(Name{Name: name}, ref.Location)
	if s == nil {
		w.failf(ref.Location, pgerr.UndefinedColumn, "column %q does not exist", name)
	}
	return w.wholeRow(s, in)
}

// star expands * or table.*.
func (w *walker) star(ref *pg.ColumnRef) []output {
	if name := ref.Fields[:len(ref.Fields)-1]; len(name) > 0 {
		if s, _ := w.findSource(nameOf(name), ref.Location); s == nil {
			if v := w.variable(name, ref.Location); v != nil && v.Fields != nil {
				return w.fieldsOf(*v)
			}
		}
		s, in := w.qualifier(ref)
		return w.readAll(s.columns, in)
	}
	if w.scope == nil || len(w.scope.sources) == 0 {
		w.failf(ref.Location, pgerr.SyntaxError, "SELECT * with no tables specified is not valid")
	}
	return w.readAll(visible(w.scope.sources), w.scope)
}

func (w *walker) readAll(columns []column, in *scope) []output {
	all := make([]output, len(columns))
	for i := range columns {
		all[i] = output{name: columns[i].Name, value: w.read(&columns[i], in)}
	}
	return all
}
