package translate

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// jsonbType is JSON that is held in one canonical form, so that its text can be compared.
var jsonbType = parameter{pgdata.Type{Kind: pgdata.JSON, Declared: pgdata.OIDJSONB}, isJSONB, converted}

func isJSONB(t pgdata.Type) bool { return t.Declared == pgdata.OIDJSONB }

func canonical(sql string) string { return duck.Call(pgfunc.JSONB, duck.Cast(sql, text.typ)) }

func ofDocuments(name pgfunc.Name, left, right string) string {
	return duck.Call(name, duck.Cast(left, text.typ), duck.Cast(right, text.typ))
}

// asJSONB returns the forms of a jsonb function, given those of its twin for json.
func asJSONB(forms ...form) []form {
	twins := make([]form, len(forms))
	for i, f := range forms {
		twins[i] = f
		twins[i].write = func(w *walker, args []value) value { return w.convert(w.apply(f, args), jsonbType.typ) }
	}
	return twins
}

// jsonText writes a value as to_json does, as text.
func (w *walker) jsonText(v value) value {
	template, operand := "CAST(to_json($1) AS VARCHAR)", v
	switch t := v.Type; {
	case t.Kind == pgdata.JSON:
		template = "CAST($1 AS VARCHAR)"
	case t.Kind == pgdata.Decimal:
		template, operand = "$1", w.output(v)
	case t.Kind.Float():
		template, operand = `regexp_replace($1, '^(NaN|-?Infinity)$', '"\1"')`, w.output(v)
	case familyOf(t) == instants:
		template, operand = `('"' || regexp_replace(regexp_replace($1, ' (\d\d:)', 'T\1'), '(T.*[+-]\d\d)$', '\1:00') || '"')`, w.output(v)
	case t.Kind == pgdata.Interval, t.Kind == pgdata.Blob, t.IsReg():
		operand = w.output(v)
	case t.Kind == pgdata.List:
		template, operand = joinJSON("[", ",", "]"), mapList(v, w.jsonMember)
	case t.Kind == pgdata.Struct:
		return derive(share([]value{v}, func(row []value) string {
			members := make([]string, len(t.Fields))
			for i, f := range t.Fields {
				members[i] = duck.Quote(string(must(json.Marshal(f.Name)))+":") + " || " + w.jsonMember(w.field(row[0], f.Name)).SQL
			}
			return "CASE WHEN " + row[0].SQL + " IS NOT NULL THEN '{' || concat_ws(',', " + strings.Join(members, ", ") + ") || '}' END"
		}), text.typ, v)
	}
	return derive(expand(template, operand), text.typ, v)
}

// joinJSON is a template that joins a list of JSON texts.
func joinJSON(opening, comma, closing string) string {
	return "('" + opening + "' || array_to_string($1, '" + comma + "') || '" + closing + "')"
}

func (w *walker) jsonMember(v value) value {
	return derive("coalesce("+w.jsonText(v).SQL+", 'null')", text.typ, v)
}

func (w *walker) jsonPair(key, member value) value {
	if key.Type.Nested() || key.Type.Kind == pgdata.JSON {
		w.failf(nowhere, pgerr.InvalidParameterValue, "key value must be scalar, not array, composite, or json")
	}
	raise := duck.Raise(pgerr.InvalidParameterValue, "'a key of a JSON object must not be null'")
	return derive("(coalesce("+w.jsonText(w.convert(key, text.typ)).SQL+", "+raise+") || ' : ' || "+w.jsonMember(member).SQL+")", text.typ, key, member)
}

func toJSON(w *walker, args []value) value {
	return derive(duck.Cast(w.jsonText(args[0]).SQL, jsonType.typ), jsonType.typ, args...)
}

// toLines is array_to_json or row_to_json with the argument that asks for line feeds.
func toLines(w *walker, args []value) value {
	pretty, _ := w.constantText(args[1], "the second argument of array_to_json or row_to_json")
	lines, _ := pgdata.ParseBool(pretty)
	w.refuse(lines, nowhere, "JSON with line feeds")
	return toJSON(w, args[:1])
}

func enclose(opening string, members []value, closing string) value {
	return derive(duck.Cast("'"+opening+"' || concat_ws(', ', "+commas(members)+") || '"+closing+"'", jsonType.typ), jsonType.typ, members...)
}

func buildArray(w *walker, args []value) value {
	members := make([]value, len(args))
	for i, a := range args {
		members[i] = w.jsonMember(a)
	}
	return enclose("[", members, "]")
}

func buildObject(w *walker, args []value) value {
	if len(args)%2 != 0 {
		w.failf(nowhere, pgerr.InvalidParameterValue, "argument list must have even number of elements")
	}
	members := make([]value, len(args)/2)
	for i := range members {
		members[i] = w.jsonPair(args[2*i], args[2*i+1])
	}
	return enclose("{", members, "}")
}

// gathering makes the form of an aggregate that collects its arguments, and then writes them as one document.
func gathering(result parameter, params ...parameter) []form {
	return one(form{params: params, sql: "array_agg", write: func(w *walker, all []value) value {
		template, member := joinJSON("[", ", ", "]"), w.jsonMember
		if elementType(all[0].Type).Nested() {
			template = joinJSON("[", ", \n ", "]")
		}
		if len(params) == 2 {
			template, member = joinJSON("{ ", ", ", " }"), func(pair value) value { return w.jsonPair(w.field(pair, "f1"), w.field(pair, "f2")) }
		}
		return w.convert(derive(expand(template, mapList(all[0], member)), text.typ, all...), result.typ)
	}})
}

// checked is a template for a document that must be an object or an array.
func checked(kind string) string {
	return "CASE WHEN json_type($1) <> '" + kind + "' THEN " +
		duck.Raise(pgerr.InvalidParameterValue, "'the JSON value is not an "+strings.ToLower(kind)+"'") + " ELSE $1 END"
}

// pairOf packs the arguments of an aggregate into one.
func pairOf(args []value) value {
	fields := make([]output, len(args))
	for i, a := range args {
		fields[i] = output{name: "f" + strconv.Itoa(i+1), value: a}
	}
	return record(fields)
}
