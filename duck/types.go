package duck

import (
	"fmt"
	"slices"
	"strings"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

type engineType struct {
	id   bindings.Type
	name string
}

var engineTypes = [...]engineType{
	pgdata.Null:        {bindings.TypeSQLNull, "VARCHAR"},
	pgdata.Bool:        {bindings.TypeBoolean, "BOOLEAN"},
	pgdata.Int8:        {bindings.TypeTinyInt, "TINYINT"},
	pgdata.Int16:       {bindings.TypeSmallInt, "SMALLINT"},
	pgdata.Int32:       {bindings.TypeInteger, "INTEGER"},
	pgdata.Int64:       {bindings.TypeBigInt, "BIGINT"},
	pgdata.Int128:      {bindings.TypeHugeInt, "HUGEINT"},
	pgdata.Uint8:       {bindings.TypeUTinyInt, "UTINYINT"},
	pgdata.Uint16:      {bindings.TypeUSmallInt, "USMALLINT"},
	pgdata.Uint32:      {bindings.TypeUInteger, "UINTEGER"},
	pgdata.Uint64:      {bindings.TypeUBigInt, "UBIGINT"},
	pgdata.Float32:     {bindings.TypeFloat, "FLOAT"},
	pgdata.Float64:     {bindings.TypeDouble, "DOUBLE"},
	pgdata.Decimal:     {bindings.TypeDecimal, "DECIMAL"},
	pgdata.Date:        {bindings.TypeDate, "DATE"},
	pgdata.Time:        {bindings.TypeTime, "TIME"},
	pgdata.TimeTZ:      {bindings.TypeTimeTZ, "TIMETZ"},
	pgdata.Timestamp:   {bindings.TypeTimestamp, "TIMESTAMP"},
	pgdata.TimestampTZ: {bindings.TypeTimestampTZ, "TIMESTAMPTZ"},
	pgdata.TimestampS:  {bindings.TypeTimestampS, "TIMESTAMP_S"},
	pgdata.TimestampMS: {bindings.TypeTimestampMS, "TIMESTAMP_MS"},
	pgdata.TimestampNS: {bindings.TypeTimestampNS, "TIMESTAMP_NS"},
	pgdata.Interval:    {bindings.TypeInterval, "INTERVAL"},
	pgdata.Text:        {bindings.TypeVarchar, "VARCHAR"},
	pgdata.Blob:        {bindings.TypeBlob, "BLOB"},
	pgdata.JSON:        {bindings.TypeVarchar, "JSON"},
	pgdata.UUID:        {bindings.TypeUUID, "UUID"},
	pgdata.List:        {bindings.TypeList, "LIST"},
	pgdata.Struct:      {bindings.TypeStruct, "STRUCT"},
	pgdata.Map:         {bindings.TypeMap, "MAP"},
}

// TypeName returns a type as DuckDB's SQL writes it.
func TypeName(t pgdata.Type) string {
	switch t.Kind {
	case pgdata.Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case pgdata.List:
		return TypeName(t.Elem()) + "[]"
	case pgdata.Struct, pgdata.Map:
		parts := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			parts[i] = TypeName(f.Type)
			if t.Kind == pgdata.Struct {
				parts[i] = Ident(f.Name) + " " + parts[i]
			}
		}
		return engineTypes[t.Kind].name + "(" + strings.Join(parts, ", ") + ")"
	}
	return engineTypes[t.Kind].name
}

func readColumns(n bindings.IdxT, at func(bindings.IdxT) (string, bindings.LogicalType)) ([]pgdata.Column, error) {
	columns := make([]pgdata.Column, n)
	for i := range n {
		name, logical := at(i)
		t, ok := takeType(logical)
		if !ok {
			return nil, pgerr.Unsupported("the type of column %q", name).WithHint("Cast it to text.")
		}
		columns[i] = pgdata.Column{Name: name, Type: t}
	}
	return columns, nil
}

// takeType converts an engine type and frees it.
func takeType(logical bindings.LogicalType) (t pgdata.Type, ok bool) {
	if logical.Ptr == nil {
		return t, true
	}
	defer bindings.DestroyLogicalType(&logical)
	id := bindings.GetTypeId(logical)
	if id == bindings.TypeInvalid || id == bindings.TypeAny {
		return t, true
	}
	kind := slices.IndexFunc(engineTypes[:], func(e engineType) bool { return e.id == id })
	if kind < 0 {
		return t, false
	}
	t.Kind, ok = pgdata.Kind(kind), true
	add := func(name string, child bindings.LogicalType) {
		field, known := takeType(child)
		t.Fields, ok = append(t.Fields, pgdata.Field{Name: name, Type: field}), ok && known
	}
	switch t.Kind {
	case pgdata.Text:
		if bindings.LogicalTypeGetAlias(logical) == "JSON" {
			t.Kind = pgdata.JSON
		}
	case pgdata.Decimal:
		t.Precision, t.Scale = bindings.DecimalWidth(logical), bindings.DecimalScale(logical)
	case pgdata.List:
		add("", bindings.ListTypeChildType(logical))
	case pgdata.Map:
		add("", bindings.MapTypeKeyType(logical))
		add("", bindings.MapTypeValueType(logical))
	case pgdata.Struct:
		for i := range bindings.StructTypeChildCount(logical) {
			add(bindings.StructTypeChildName(logical, i), bindings.StructTypeChildType(logical, i))
		}
	}
	return t, ok
}
