package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// ErrMutableIndex is the failure of an index whose keys depend on more than the row.
var ErrMutableIndex = pgerr.New(pgerr.InvalidObjectDefinition, "functions in index expression must be marked IMMUTABLE")

// IndexKey translates the keys of a partial or expression index, after a constant mark.
// With stored, the engine is to keep them.
func (w *Walk) IndexKey(key Key, columns []pgdata.Column, mark string, stored bool) (string, error) {
	q, err := w.run(func(w *walker) Query {
		sql := "(" + strings.Join(w.keyValues(key, columns, "", mark), "), (") + ")"
		if stored {
			w.noSubquery = "index expression"
			w.storable(derive(sql, pgdata.Type{}))
			if slices.ContainsFunc(append(slices.Clip(key.Expressions), key.Where), func(node *pg.Node) bool { return mayReadZone(node, columns) }) {
				fail(pgerr.Unsupported("a unique index that computes with a timestamp with time zone").WithHint("Its keys could depend on the session's time zone."))
			}
		}
		return Query{SQL: sql}
	})
	return q.SQL, err
}

// keyValues returns a key's values for the row with an alias, which may be empty. Those of
// a partial or expression index begin with a mark, and are NULL for a row that it leaves out.
func (w *walker) keyValues(key Key, columns []pgdata.Column, alias, mark string) (values []string) {
	if alias != "" {
		alias += "."
	}
	if key.Expressions == nil {
		for _, name := range key.Columns {
			values = append(values, alias+duck.Ident(name))
		}
		return values
	}
	defer w.ascend(w.descend())
	w.bareRow(columns, "index expression")
	w.storing = true
	for i, c := range w.scope.sources[0].columns {
		w.scope.sources[0].columns[i].sql = alias + c.sql
	}
	immutable := func(node *pg.Node) value {
		v := w.rowwise("index expressions", node)
		if v.traits&hasVolatile != 0 {
			fail(ErrMutableIndex)
		}
		return v
	}
	values = []string{mark}
	for _, node := range key.Expressions {
		values = append(values, w.resolve(immutable(node)).SQL)
	}
	if key.Where != nil {
		included := w.boolean(immutable(key.Where), "WHERE").SQL
		for i, v := range values {
			values[i] = "(CASE WHEN " + included + " THEN " + v + " END)"
		}
	}
	return values
}

// mayReadZone reports whether an expression does more with a timestamptz than be one, or test one for NULL.
func mayReadZone(node *pg.Node, columns []pgdata.Column) (found bool) {
	if node.GetColumnRef() != nil {
		return false
	}
	Visit(node, func(m proto.Message) bool {
		switch n := m.(type) {
		case *pg.NullTest:
			return n.Arg.GetColumnRef() == nil
		case *pg.TypeName:
			found = found || nameOf(n.Names).Name == "timestamptz"
		case *pg.ColumnRef:
			found = found || slices.ContainsFunc(columns, func(c pgdata.Column) bool {
				return c.Name == n.Fields[0].GetString_().GetSval() && c.Type.Builtin().Kind == pgdata.TimestampTZ
			})
		}
		return true
	})
	return found
}
