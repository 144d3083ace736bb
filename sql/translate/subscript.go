package translate

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// indirection applies subscripts and field names.
func (w *walker) indirection(v value, steps []*pg.Node) value {
	if len(steps) > maxDepth {
		fail(tooDeep())
	}
	for _, step := range steps {
		switch s := step.Node.(type) {
		case *pg.Node_AIndices:
			v = w.subscript(v, s.AIndices)
		case *pg.Node_String_:
			v = w.field(v, s.String_.Sval)
		default:
			w.refuse(true, nowhere, "row expansion with * at this place")
		}
	}
	return v
}

func (w *walker) field(v value, name string) value {
	sql := "struct_extract(" + v.SQL + ", " + duck.Quote(name) + ")"
	if !v.known() {
		return derive(sql, pgdata.Type{}, v)
	}
	if v.Type.Kind != pgdata.Struct {
		w.failf(nowhere, pgerr.WrongObjectType, "column notation .%s applied to type %s, which is not a composite type", name, label(v.Type))
	}
	for _, f := range v.Type.Fields {
		if f.Name == name {
			return derive(sql, f.Type, v)
		}
	}
	w.failf(nowhere, pgerr.UndefinedColumn, "could not identify column %q in record data type", name)
	return value{}
}

func (w *walker) subscript(v value, s *pg.A_Indices) value {
	switch {
	case v.Type.IsVector():
		return w.vectorSubscript(v, s)
	case v.Type.Declared == pgdata.OIDName && v.Type.Kind == pgdata.Text && !s.IsSlice:
		return w.nameSubscript(v, s.Uidx)
	case v.Type.Kind == pgdata.JSON && !s.IsSlice:
		key := w.resolve(w.expr(s.Uidx))
		if key.Type.Kind == pgdata.Text { // which is also an index, if it meets an array
			return w.operator("#>", v, w.array([]value{key}, nowhere), nowhere)
		}
		return w.operator("->", v, key, nowhere)
	case v.Type.Kind == pgdata.Map && !s.IsSlice:
		key := w.convert(w.expr(s.Uidx), v.Type.Fields[0].Type)
		return derive(expand("map_extract_value($*)", v, key), v.Type.Fields[1].Type, v, key)
	case v.known() && v.Type.Kind != pgdata.List:
		w.failf(nowhere, pgerr.DatatypeMismatch, "cannot subscript type %s because it does not support subscripting", label(v.Type))
	}
	// The engine counts negative subscripts from the end, where PostgreSQL finds nothing.
	index := func(node *pg.Node, absent string) value {
		if node == nil {
			return derive(absent, pgdata.Int32.Type())
		}
		i := w.convert(w.expr(node), pgdata.Int32.Type())
		return derive(expand("CASE WHEN $1 < 0 THEN 0 ELSE $1 END", i), i.Type, i)
	}
	if s.IsSlice {
		from, to := index(s.Lidx, "1"), index(s.Uidx, "-1")
		return derive(expand("list_slice($*)", v, from, to), v.Type, v, from, to)
	}
	i := index(s.Uidx, "")
	return derive(expand("list_extract($*)", v, i), elementType(v.Type), v, i)
}

func elementType(t pgdata.Type) pgdata.Type {
	if t.Kind != pgdata.List {
		return pgdata.Type{}
	}
	return t.Elem()
}
