package translate

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// A value of regclass or its like is held as the name of its object, so that it
// prints as one. Only the session knows the objects, so it writes the casts.

var oidType = pgdata.Type{Kind: pgdata.Int64, Declared: pgdata.OIDOid}

func (w *walker) sessionCast(v value, t pgdata.Type) value {
	if w.env == nil {
		fail(pgerr.Unsupported("a cast to %s at this place", t.SQLName()))
	}
	e, ok := w.ask(t.Builtin().Name, v)
	w.refuse(!ok, nowhere, "type "+t.SQLName())
	cast := derive("", t, v)
	cast.Expr = e
	return cast
}

// convertCatalogType is convert, where either type is a reg* type or a vector.
func (w *walker) convertCatalogType(v value, t pgdata.Type) (value, bool) {
	switch from := v.Type; {
	case t.IsReg() && from.Declared != t.Declared:
		return w.sessionCast(v, t), true
	case from.IsReg() && t.Kind.Integer():
		return w.convert(w.sessionCast(v, oidType), t), true
	case from.IsVector() && t.Kind == pgdata.List:
		return w.convert(vectorAsArray(v), t), true
	case from.IsArray() && t.IsArray() && from.Elem().Declared != t.Elem().Declared && (from.Elem().IsReg() || t.Elem().IsReg()):
		return mapList(v, func(e value) value { return w.convert(e, t.Elem()) }), true
	}
	return v, false
}

// likeReg converts a value for comparison with those of a type, if one of the
// two is a reg* type and the other an OID.
func (w *walker) likeReg(v value, t pgdata.Type) value {
	if v.Type.IsReg() && t.Kind.Integer() {
		return w.convert(v, oidType)
	}
	if v.Type.Kind.Integer() && t.IsReg() {
		return w.convert(v, t)
	}
	return v
}

// regsAsOIDs makes a reg* value comparable with a number.
func (w *walker) regsAsOIDs(l, r value) (value, value) {
	if r.Type.IsReg() {
		return l, w.likeReg(r, l.Type)
	}
	return w.likeReg(l, r.Type), r
}

// vectorAsArray makes an array of an int2vector or an oidvector, and leaves other values alone.
func vectorAsArray(v value) value {
	if !v.Type.IsVector() {
		return v
	}
	t := pgdata.ListOf(oidType)
	if v.Type.Declared == pgdata.OIDInt2Vector {
		t = pgdata.ListOf(pgdata.Int16.Type())
	}
	return derive(duck.Cast("regexp_extract_all("+v.SQL+`, '-?\d+')`, t), t, v)
}

// vectorSubscript reads a vector, whose first element is number 0.
func (w *walker) vectorSubscript(v value, s *pg.A_Indices) value {
	next := func(node *pg.Node) *pg.Node {
		if node == nil {
			return nil
		}
		return pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, []*pg.Node{pg.MakeStrNode("+")}, node, pg.MakeAConstIntNode(1, nowhere), nowhere)
	}
	return w.subscript(vectorAsArray(v), &pg.A_Indices{IsSlice: s.IsSlice, Lidx: next(s.Lidx), Uidx: next(s.Uidx)})
}

// vectorCall writes a call whose first argument is a vector.
func (w *walker) vectorCall(call *pg.FuncCall, args []value) (v value, set bool) {
	args[0] = vectorAsArray(args[0])
	v, set = w.function(call, args)
	previous := func(n value) value { return derive("("+n.SQL+" - 1)", n.Type, n) }
	switch nameOf(call.Funcname).Name {
	case "array_lower", "array_upper", "array_position":
		v = previous(v)
	case "generate_subscripts":
		v = mapList(v, previous)
	}
	return v, set
}

// expandArray is information_schema._pg_expandarray, which gives each element as
// x and its position as n.
var expandArray = one(gives(func(args []value) pgdata.Type {
	if !args[0].known() {
		return pgdata.Type{}
	}
	return pgdata.ListOf(recordOf(pgdata.Field{Name: "x", Type: args[0].Type.Elem()}, pgdata.Field{Name: "n", Type: integer.typ}))
}, `list_transform($1, lambda "x#", "n#": struct_pack(x := "x#", n := CAST("n#" AS INTEGER)))`, anyArray))

// partitionAncestors has no rows, as no table is a partition of another.
var partitionAncestors = one(is(rowsOf(parameter{typ: pgdata.Type{Kind: pgdata.Text, Declared: pgdata.OIDRegclass}}), "[]", anything))

// catalogRows translates a function of pg_catalog that takes nothing and gives
// rows of several columns. The session has it as a relation.
func (w *walker) catalogRows(r *pg.RangeFunction) (fromItem, bool) {
	call := r.Functions[0].GetList().GetItems()[0].GetFuncCall()
	if call == nil || len(call.Args) > 0 || len(r.Functions) > 1 || r.Ordinality || !nameOf(call.Funcname).system() {
		return fromItem{}, false
	}
	name := nameOf(call.Funcname).Name
	relation, ok := map[string]string{
		"pg_get_keywords":         "pg_get_keywords()",
		"pg_timezone_names":       "pg_timezone_names",
		"pg_available_extensions": "pg_available_extensions",
		"pg_show_all_settings":    "pg_settings",
	}[name]
	if !ok {
		return fromItem{}, false
	}
	item := w.relation(name, must(w.env.Relation(Name{Schema: systemSchema, Name: relation})))
	w.rename(item.sources[0], r.Alias)
	return item, true
}

// addTableOID gives a source its tableoid, which is NULL where an outer join has found no row.
func (s *source) addTableOID(oid int64) {
	if oid != 0 {
		sql := duck.Cast(fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %d END", s.columns[0].sql, oid), oidType)
		s.system = []column{{Column: pgdata.Column{Name: "tableoid", Type: oidType}, sql: sql}}
	}
}

// nameSubscript reads a character of a name, whose first is number 0.
func (w *walker) nameSubscript(v value, index *pg.Node) value {
	i := w.convert(w.expr(index), integer.typ)
	return derive(expand("CASE WHEN $2 >= 0 THEN substr($1, $2 + 1, 1) END", v, i), pgdata.Type{Kind: pgdata.Text, Declared: pgdata.OIDChar}, v, i)
}

// optionsToTable is pg_options_to_table, which splits each element of reloptions or its like.
var optionsToTable = one(is(
	rowsOf(parameter{typ: recordOf(pgdata.Field{Name: "option_name", Type: text.typ}, pgdata.Field{Name: "option_value", Type: text.typ})}),
	`list_transform($1, lambda "option#": struct_pack(option_name := split_part("option#", '=', 1),
		option_value := substr("option#", nullif(strpos("option#", '='), 0) + 1)))`, textArray))
