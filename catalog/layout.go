package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/dredge/dredge/duck"
)

// Layout says where a table's columns are in a file. Files that share a layout
// have the same Parquet schema, and are read in one scan.
type Layout struct {
	// Fields are the file's columns, in the file's order.
	Fields []Field `json:"fields"`
	// Absent lists columns that the table had and the file lacked, which are NULL.
	// Any other column is younger than the file, and has its initial value.
	Absent []ID `json:"absent,omitempty"`
	// Foreign says that another program wrote the file.
	Foreign bool `json:"foreign,omitempty"`
	// Quirk names what would make an engine that reads by field id misread the file.
	Quirk string `json:"quirk,omitempty"`

	id, table ID
	text      string
}

// Field is a column of a file.
type Field struct {
	// Column is the table's column, OriginField, or zero for a field to ignore.
	Column ID     `json:"column"`
	Name   string `json:"name"`
	Type   string `json:"type"`
}

// OriginField stands for the hidden column that holds each row's origin.
const OriginField ID = -1

const selectLayouts = "SELECT layout_id, table_id, layout FROM pga_layout"

func (d *Definitions) readLayout(r duck.Row) error {
	l := &Layout{id: ID(r.Int(0)), table: ID(r.Int(1)), text: r.Text(2)}
	if err := json.Unmarshal([]byte(l.text), l); err != nil {
		return damaged("layout %d: %v", l.id, err)
	}
	d.layouts[l.id] = l
	return nil
}

// layoutID returns the id of a table's layout, which it records if it is new.
func (tx *Tx) layoutID(ctx context.Context, t *Table, l *Layout) (ID, error) {
	text, err := json.Marshal(l)
	if err != nil {
		return 0, err
	}
	for id, known := range tx.view.defs.layouts {
		if known.table == t.ID && known.text == string(text) {
			return id, nil
		}
	}
	id := tx.catalog.NewID()
	return id, tx.define(ctx, "INSERT INTO pga_layout VALUES (%d, %d, %s)", id, t.ID, duck.Quote(string(text)))
}

// Index returns the position of the field that holds a column, or -1.
func (l *Layout) Index(column ID) int {
	return slices.IndexFunc(l.Fields, func(f Field) bool { return f.Column == column })
}
