package iceberg

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
)

// schema is a table's columns and partition, as Iceberg knows them.
type schema struct {
	table     *catalog.Table
	fields    []lake.Field // one for each column
	partition []partitionField
}

type partitionField struct {
	SourceID  catalog.ID `json:"source-id"`
	FieldID   int32      `json:"field-id"`
	Name      string     `json:"name"`
	Transform string     `json:"transform"`

	key       int // its position in the table's partition
	valueType pgdata.Type
}

const firstPartitionID = 1000

func newSchema(t *catalog.Table) (*schema, error) {
	fields, ok := lake.Fields(t.Columns)
	if !ok {
		return nil, refuseColumn("the parts of its nested columns cannot all be given a field id")
	}
	for _, c := range t.Columns {
		if !representable(c.Type) {
			return nil, refuseColumn("column %q is of type %s, which Iceberg lacks", c.Name, c.Type)
		}
	}
	s := &schema{table: t, fields: fields, partition: []partitionField{}}
	for key, id := range t.Partition {
		c := t.Columns[slices.IndexFunc(t.Columns, func(c catalog.Column) bool { return c.ID == id })]
		// Engines take a partition's value for the column's, which would lose the sign of
		// a zero, and they disagree on how to write a UUID. Bounds prune those as well.
		if !c.Type.Kind.Float() && c.Type.Kind != pgdata.UUID {
			s.partition = append(s.partition, partitionField{id, firstPartitionID + int32(len(s.partition)), c.Name, "identity", key, c.Type})
		}
	}
	return s, nil
}

// primitive returns Iceberg's name for a type without parts, or "" if it has none.
func primitive(t pgdata.Type) string {
	switch t.Kind {
	case pgdata.Bool:
		return "boolean"
	case pgdata.Int8, pgdata.Int16, pgdata.Int32:
		return "int"
	case pgdata.Int64:
		return "long"
	case pgdata.Float32:
		return "float"
	case pgdata.Float64:
		return "double"
	case pgdata.Decimal:
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	case pgdata.Date:
		return "date"
	case pgdata.Time:
		return "time"
	case pgdata.Timestamp, pgdata.TimestampS, pgdata.TimestampMS:
		return "timestamp"
	case pgdata.TimestampTZ:
		return "timestamptz"
	case pgdata.Text, pgdata.JSON:
		return "string"
	case pgdata.Blob:
		return "binary"
	case pgdata.UUID:
		return "uuid"
	}
	return ""
}

func representable(t pgdata.Type) bool {
	if !t.Nested() {
		return primitive(t) != ""
	}
	return !slices.ContainsFunc(t.Fields, func(part pgdata.Field) bool { return !representable(part.Type) })
}

// promotes reports whether an engine reads values of one type as another.
func promotes(from, to pgdata.Type) bool {
	switch was, is := primitive(from), primitive(to); {
	case from.Nested():
		return from.Kind == to.Kind && slices.EqualFunc(from.Fields, to.Fields, func(a, b pgdata.Field) bool { return promotes(a.Type, b.Type) })
	case from.Kind == pgdata.Decimal && to.Kind == pgdata.Decimal:
		return from.Scale == to.Scale
	default:
		return was == is || was == "int" && is == "long" || was == "float" && is == "double"
	}
}

// lastID returns the highest field id.
func lastID(fields []lake.Field) (last int32) {
	for _, f := range fields {
		last = max(last, f.ID, lastID(f.Parts))
	}
	return last
}

type structField struct {
	ID       int32     `json:"id"`
	Name     string    `json:"name"`
	Required bool      `json:"required"`
	Type     fieldType `json:"type"`
}

func structFields(fields []lake.Field) []structField {
	members := make([]structField, len(fields))
	for i, f := range fields {
		members[i] = structField{ID: f.ID, Name: f.Name, Type: fieldType(f)}
	}
	return members
}

func (s *schema) MarshalJSON() ([]byte, error) {
	fields := structFields(s.fields)
	for i, c := range s.table.Columns {
		fields[i].Required = c.NotNull
	}
	list, err := json.Marshal(fields)
	return fmt.Appendf(nil, `{"type":"struct","schema-id":0,"fields":%s}`, list), err
}

// fieldType marshals as a field's type.
type fieldType lake.Field

func (f fieldType) MarshalJSON() (_ []byte, err error) {
	if f.Type.Kind == pgdata.Struct {
		list, err := json.Marshal(structFields(f.Parts))
		return fmt.Appendf(nil, `{"type":"struct","fields":%s}`, list), err
	}
	parts := make([][]byte, len(f.Parts))
	for i, part := range f.Parts {
		if parts[i], err = json.Marshal(fieldType(part)); err != nil {
			return nil, err
		}
	}
	switch f.Type.Kind {
	case pgdata.List:
		return fmt.Appendf(nil, `{"type":"list","element-id":%d,"element":%s,"element-required":false}`, f.Parts[0].ID, parts[0]), nil
	case pgdata.Map:
		return fmt.Appendf(nil, `{"type":"map","key-id":%d,"key":%s,"value-id":%d,"value":%s,"value-required":false}`,
			f.Parts[0].ID, parts[0], f.Parts[1].ID, parts[1]), nil
	}
	return json.Marshal(primitive(f.Type))
}
