package lake

import (
	"fmt"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// A column's Parquet field id is its own id. Engines that read by id also want one
// for every part of a nested type, so each column has a block of them, far above.
const (
	originFieldID  = firstPartID - 1
	firstPartID    = 1 << 30
	partsPerColumn = 1 << 10
	partBlocks     = 1 << 19
)

// Field is a column, or a part of one, with its Parquet field id.
type Field struct {
	ID    int32
	Name  string
	Type  pgdata.Type
	Parts []Field
}

// ownIDKey is how the engine is told the id of a field that has parts.
const ownIDKey = "__duckdb_field_id"

// Fields numbers some columns and their parts. It is not ok in the rare case that
// it cannot give every part an id of its own.
func Fields(columns []catalog.Column) (fields []Field, ok bool) {
	ok = true
	taken := map[int32]bool{}
	for _, c := range columns {
		id, next := int32(c.ID), int32(firstPartID+c.ID%partBlocks*partsPerColumn)
		if c.ID == catalog.OriginField {
			id = originFieldID
		}
		var number func(id int32, name string, t pgdata.Type) Field
		number = func(id int32, name string, t pgdata.Type) Field {
			ok = ok && !taken[id] && foldCase(name) != ownIDKey
			taken[id] = true
			f := Field{ID: id, Name: name, Type: t}
			for i, part := range t.Fields {
				switch next++; t.Kind {
				case pgdata.List:
					part.Name = "element"
				case pgdata.Map:
					part.Name = [...]string{"key", "value"}[i]
				}
				f.Parts = append(f.Parts, number(next-1, part.Name, part.Type))
			}
			return f
		}
		fields = append(fields, number(id, c.Name, c.Type))
	}
	return fields, ok
}

// fieldIDs returns the engine's option that numbers fields, with or without their parts.
func fieldIDs(fields []Field, parts bool) string {
	items := make([]string, len(fields))
	for i, f := range fields {
		if items[i] = fmt.Sprintf("%s: %d", duck.Ident(f.Name), f.ID); parts && f.Parts != nil {
			items[i] = fmt.Sprintf("%s: {%s: %d, %s}", duck.Ident(f.Name), ownIDKey, f.ID, fieldIDs(f.Parts, true))
		}
	}
	return strings.Join(items, ", ")
}
