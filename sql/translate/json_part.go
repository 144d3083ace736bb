package translate

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// This file takes documents apart and edits them. The engine's own functions rewrite
// numbers and white space, so pgfunc does the work.

// style is the last argument of the functions of pgfunc that give parts of a document.
func style(document, result parameter) string {
	var s pgfunc.Style
	if isJSONB(document.typ) {
		s += pgfunc.AsJSONB
	}
	if result.typ.Kind == pgdata.Text {
		s += pgfunc.AsText
	}
	return duck.Quote(string(s))
}

func pathText(arg string) string { return digitsOf("to_json(" + arg + ")") }

// jsonKey and jsonPath are JSON pointers, in which no key of a user's has a meaning of its own.
const (
	jsonKey  = `'/' || replace(replace($2, '~', '~0'), '/', '~1')`
	jsonPath = `array_to_string(list_transform($2, lambda "key#": '/' || replace(replace("key#", '~', '~0'), '/', '~1')), '')`
)

// extracting returns the forms of an operator that gives a part of a document. A check
// constraint must make do with the engine's function, and the pointer.
func extracting(name pgfunc.Name, key parameter, step, pointer string, asText bool) (forms []form) {
	for _, document := range []parameter{jsonbType, jsonType} {
		result, engine := document, "json_extract"
		if asText {
			result, engine = text, "json_extract_string"
		}
		f := is(result, duck.Call(name, digitsOf("$1"), step, style(document, result)), document, key)
		if !isJSONB(document.typ) {
			f.stored = engine + "($1, " + pointer + ")"
		}
		forms = append(forms, f)
	}
	return forms
}

func byKeyOrIndex(asText bool) []form {
	return append(extracting(pgfunc.JSONMember, text, "$2", jsonKey, asText), extracting(pgfunc.JSONElement, bigint, digitsOf("$2"), "$2", asText)...)
}

func byPath(asText bool) []form {
	return extracting(pgfunc.JSONPath, textArray, pathText("$2"), jsonPath, asText)
}

// looseJSONB is jsonbType, for a function that also takes a struct, a map or json.
var looseJSONB = parameter{jsonbType.typ, jsonType.accepts, converted}

func elementsOf(document, result parameter) []form {
	return one(is(rowsOf(result), textsIn(duck.Call(pgfunc.JSONElements, digitsOf("$1"), style(document, result))), document))
}

func memberList(document, result parameter) string {
	return "from_json(" + duck.Call(pgfunc.JSONMembers, digitsOf("$1"), style(document, result)) + `, '[{"key":"VARCHAR","value":"VARCHAR"}]')`
}

// membersOf makes the form of json_each or one of its kin.
func membersOf(document, result parameter) []form {
	row := recordOf(pgdata.Field{Name: "key", Type: text.typ}, pgdata.Field{Name: "value", Type: result.typ})
	return one(is(rowsOf(parameter{typ: row}), memberList(document, result), document))
}

// rewriting is a form of a function that gives a changed copy of a jsonb.
func rewriting(name pgfunc.Name, params []parameter, args ...string) form {
	return is(jsonbType, duck.Call(name, append([]string{digitsOf("$1")}, args...)...), append([]parameter{jsonbType}, params...)...)
}

// putting returns the forms of jsonb_set or jsonb_insert, whose last argument is optional.
func putting(name pgfunc.Name, otherwise string) []form {
	return []form{
		rewriting(name, []parameter{textArray, jsonbType}, pathText("$2"), digitsOf("$3"), otherwise),
		rewriting(name, []parameter{textArray, jsonbType, boolean}, pathText("$2"), digitsOf("$3"), digitsOf("$4")),
	}
}

var removals = []form{
	rewriting(pgfunc.JSONBWithoutKeys, []parameter{text}, pathText("CASE WHEN $2 IS NOT NULL THEN [$2] END")),
	rewriting(pgfunc.JSONBWithoutIndex, []parameter{integer}, digitsOf("$2")),
	rewriting(pgfunc.JSONBWithoutKeys, []parameter{textArray}, pathText("$2")),
}

var objectsOfArrays = []form{
	is(jsonType, duck.Call(pgfunc.JSONObject, pathText("$1")), textArray),
	is(jsonType, duck.Call(pgfunc.JSONObject, pathText("$1"), pathText("$2")), textArray, textArray),
}

// records translates json_to_record or one of its kin, with its column definitions: to a list for each column.
func (w *walker) records(call *pg.FuncCall, definitions []*pg.Node) (lists []value, columns []pgdata.Column) {
	defer w.ascend(w.descend())
	w.list, w.barred = nil, "the arguments of a function in FROM"
	name := nameOf(call.Funcname)
	family, verb, _ := strings.Cut(name.Name, "_")
	verb, isSet := strings.CutSuffix(verb, "set")
	w.refuse(!name.system() || family != "json" && family != "jsonb" || verb != "to_record", call.Location, "a column definition list for "+name.dotted())
	document := map[string]parameter{"json": jsonType, "jsonb": looseJSONB}[family]
	rows := one(is(rowsOf(document), "["+checked("OBJECT")+"]", document))
	if isSet {
		rows = elementsOf(document, document)
	}
	args := w.positional(call)
	documents := w.apply(w.form(call, rows, args), args)
	w.refuse(documents.traits&hasVolatile != 0, call.Location, "a volatile argument of "+name.Name)
	for _, node := range definitions {
		def := node.GetColumnDef()
		t := must(Type(def.TypeName))
		columns = append(columns, pgdata.Column{Name: def.Colname, Type: t})
		lists = append(lists, mapList(documents, func(row value) value {
			row = derive(expand(checked("OBJECT"), row), document.typ)
			return w.fromJSON(w.operator("->", row, w.constant(def.Colname, text.typ), nowhere), t)
		}))
	}
	return lists, columns
}

// fromJSON reads a part of a document as a value of a type.
func (w *walker) fromJSON(v value, t pgdata.Type) value {
	v = derive(expand("CASE WHEN json_type($1) <> 'NULL' THEN $1 END", v), v.Type)
	plain := w.operator("#>>", v, w.constant("{}", textArray.typ), nowhere)
	switch t.Kind {
	case pgdata.JSON:
		return w.convert(v, t)
	case pgdata.List:
		array := derive(expand(unless("json_type($1) <> 'ARRAY'", pgerr.InvalidTextRepresentation, "expected JSON array", "$1"), v), v.Type)
		w.refuse(!t.IsArray(), nowhere, "a nested column in a column definition list")
		return mapList(w.apply(elementsOf(jsonType, jsonType)[0], []value{array}), func(e value) value { return w.fromJSON(e, t.Elem()) })
	}
	return w.assign(w.convert(plain, unbounded(t)), pgdata.Column{Type: t})
}
