package catalog

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/duck"
)

// Schema is a namespace for tables.
type Schema struct {
	ID   ID
	Name string
}

const selectSchemas = `
	SELECT schema_id, arg_max(schema_name, begin_snapshot), bool_or(end_snapshot IS NULL)
	FROM pga_schema GROUP BY schema_id ORDER BY schema_id`

func (d *Definitions) readSchema(r duck.Row) error {
	s := &Schema{ID(r.Int(0)), r.Text(1)}
	d.schemaNames[s.ID] = s.Name
	if r.Bool(2) {
		d.Schemas = append(d.Schemas, s)
	}
	return nil
}

// Schema returns the live schema with an id, or nil.
func (d *Definitions) Schema(id ID) *Schema {
	return find(d.Schemas, func(s *Schema) bool { return s.ID == id })
}

// SchemaNamed returns the live schema with a name, or nil.
func (d *Definitions) SchemaNamed(name string) *Schema {
	return find(d.Schemas, func(s *Schema) bool { return s.Name == name })
}

// AddSchema records a schema.
func (tx *Tx) AddSchema(ctx context.Context, s *Schema) error {
	tx.record("created_schema", s.Name)
	return tx.define(ctx, "INSERT INTO pga_schema VALUES (%d, uuid(), %d, NULL, %s)", s.ID, tx.Snapshot(), duck.Quote(s.Name))
}

// RemoveSchema ends a schema. Its options stay for as long as its dropped
// tables do, so that dropping it lifts no legal hold.
func (tx *Tx) RemoveSchema(ctx context.Context, s *Schema) error {
	tx.record("dropped_schema", fmt.Sprint(s.ID))
	return tx.define(ctx, "UPDATE pga_schema SET end_snapshot = %d WHERE schema_id = %d AND end_snapshot IS NULL",
		tx.Snapshot(), s.ID)
}
