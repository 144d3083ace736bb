package translate

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
)

// A record is a row that a statement makes. It is held as a struct of a Parquet
// file is, and sent like one if its fields have names. But that is json to clients, while a record is not: a JSON
// operator on one is a mistake, which must not pass for a missing key.

// recordMark is the Declared of a record's type, inside the walk only.
const recordMark = pgdata.OIDJSON

func recordOf(fields ...pgdata.Field) pgdata.Type {
	return pgdata.Type{Kind: pgdata.Struct, Declared: recordMark, Fields: fields}
}

// isRecord also holds for a record whose fields are not known, and for an array of records.
func isRecord(t pgdata.Type) bool {
	if t.Kind == pgdata.List {
		return isRecord(t.Elem())
	}
	return (t.Declared == recordMark || t.Declared == pgdata.OIDRecord) && (t.Kind == pgdata.Struct || t.Kind == pgdata.Null)
}

// unmarked returns a type as it is outside the walk.
func unmarked(t pgdata.Type) pgdata.Type {
	if t.Declared == recordMark && (isRecord(t) || isMatrix(t)) {
		t.Declared = 0
	}
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].Type = unmarked(t.Fields[i].Type)
	}
	return t
}

// record packs values into a struct.
func record(fields []output) value {
	v := derive("", recordOf())
	parts, sure := make([]string, len(fields)), true
	for i, name := range engineNames(columnsOf(fields)) {
		f := fields[i]
		parts[i] = name + " := " + f.SQL
		sure = sure && f.known()
		if f.name == unnamed {
			v.Type.Declared = pgdata.OIDRecord
		}
		f.name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
		v.Type.Fields = append(v.Type.Fields, pgdata.Field{Name: f.name, Type: f.Type})
		v.traits |= f.traits
	}
	v.SQL = "struct_pack(" + strings.Join(parts, ", ") + ")"
	if !sure {
		v.Type = pgdata.Type{Declared: recordMark}
	}
	return v
}

func (w *walker) row(r *pg.RowExpr) value {
	w.refuse(len(r.Args) == 0, r.Location, "an empty row")
	fields := w.members(r)
	for i := range fields {
		fields[i] = output{name: "f" + strconv.Itoa(i+1), value: w.resolve(fields[i].value)}
	}
	row := record(fields)
	if row.known() {
		row.Type.Declared = pgdata.OIDRecord
	}
	return row
}

// members translates those of a row constructor.
func (w *walker) members(r *pg.RowExpr) (fields []output) {
	for _, arg := range r.Args {
		if ref := arg.GetColumnRef(); isStar(ref.GetFields()) {
			fields = append(fields, w.star(ref)...)
		} else {
			fields = append(fields, output{value: w.expr(arg)})
		}
	}
	return fields
}
