package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/dredge/dredge/duck"
)

// Table is a lake table.
type Table struct {
	ID         ID
	UUID       string
	Schema     ID
	SchemaName string
	Name       string
	Storage    ID
	// Path is the table's folder in its storage. It stays when the table is renamed.
	Path    string
	Columns []Column
	// Partition lists the columns by which its files are partitioned.
	Partition []ID
	// Dropped is the snapshot that dropped it, or zero.
	Dropped SnapshotID

	history []columnRow
}

// String returns schema.table, quoted where it must be, so that passing it to a
// function names this table and no other.
func (t *Table) String() string { return QuoteName(t.SchemaName) + "." + QuoteName(t.Name) }

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// QuoteName puts a name in double quotes, unless it is plain.
func QuoteName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return duck.Ident(name)
}

// quoteNameSQL is QuoteName for a column.
func quoteNameSQL(column string) string {
	return fmt.Sprintf(`if(regexp_matches(%[1]s, '%[2]s'), %[1]s, '"' || replace(%[1]s, '"', '""') || '"')`, column, plainName)
}

const selectTables = `
	SELECT table_id, table_uuid::TEXT, schema_id, table_name, storage_id, path, end_snapshot
	FROM pga_table ORDER BY table_id, begin_snapshot DESC, end_snapshot DESC NULLS FIRST`

func (d *Definitions) readTable(r duck.Row) error {
	id, schema := ID(r.Int(0)), ID(r.Int(2))
	if d.tables[id] != nil {
		return nil // an earlier name
	}
	t := &Table{
		ID: id, UUID: r.Text(1), Schema: schema, SchemaName: d.schemaNames[schema], Name: r.Text(3),
		Storage: ID(r.Int(4)), Path: r.Text(5), Dropped: SnapshotID(r.Int(6)),
	}
	d.Tables, d.tables[id] = append(d.Tables, t), t
	if t.Dropped == 0 {
		d.names[qualifiedName{schema, t.Name}] = id
	}
	return nil
}

const selectPartitionColumns = "SELECT table_id, column_id FROM pga_partition_column ORDER BY partition_key_index"

func (d *Definitions) readPartitionColumn(r duck.Row) error {
	t := d.tables[ID(r.Int(0))]
	if t == nil {
		return damaged("pga_partition_column refers to the unknown table %d", r.Int(0))
	}
	t.Partition = append(t.Partition, ID(r.Int(1)))
	return nil
}

// Table returns the live or dropped table with an id, or nil.
func (d *Definitions) Table(id ID) *Table { return d.tables[id] }

// LastDropped returns the table last dropped under a name, or nil.
func (d *Definitions) LastDropped(schema, name string) *Table {
	var last *Table
	for _, t := range d.Tables {
		if t.Dropped != 0 && t.SchemaName == schema && t.Name == name && (last == nil || t.Dropped >= last.Dropped) {
			last = t
		}
	}
	return last
}

// CreateTable records a new, empty table.
func (tx *Tx) CreateTable(ctx context.Context, t *Table) error {
	tx.record("created_table", t.String())
	if err := tx.newVersion(ctx, t, appendOnly); err != nil {
		return err
	}
	if err := tx.insertColumns(ctx, t, t.Columns, 1); err != nil {
		return err
	}
	if len(t.Partition) > 0 {
		err := tx.exec(ctx, `
			INSERT INTO pga_partition_info VALUES (%[1]d, %[2]d, NULL, %[3]d);
			INSERT INTO pga_partition_column
			SELECT %[1]d, id, %[3]d, position - 1 FROM unnest(%[4]s) WITH ORDINALITY c(id, position)`,
			tx.catalog.NewID(), tx.Snapshot(), t.ID, duck.Ints(t.Partition))
		if err != nil {
			return err
		}
	}
	return tx.define(ctx, `
		INSERT INTO pga_table VALUES (%[1]d, %[2]s, %[3]d, NULL, %[4]d, %[5]s, %[6]s, %[7]d);
		INSERT INTO pga_table_stats VALUES (%[1]d, 0, 0, 0);
		INSERT INTO pga_table_column_stats
		SELECT table_id, column_id, false, false, NULL, NULL, 0 FROM pga_column WHERE table_id = %[1]d`,
		t.ID, duck.Quote(t.UUID), tx.Snapshot(), t.Schema, duck.Quote(t.Name), duck.Quote(t.Path), t.Storage)
}

// RenameTable gives a table another name or schema.
func (tx *Tx) RenameTable(ctx context.Context, t *Table, schema ID, name string) error {
	if err := tx.alter(ctx, t); err != nil {
		return err
	}
	return tx.define(ctx, `
		UPDATE pga_table SET end_snapshot = %[2]d WHERE table_id = %[1]d AND end_snapshot IS NULL;
		DELETE FROM pga_table WHERE table_id = %[1]d AND begin_snapshot = end_snapshot;
		INSERT INTO pga_table VALUES (%[1]d, %[3]s, %[2]d, NULL, %[4]d, %[5]s, %[6]s, %[7]d)`,
		t.ID, tx.Snapshot(), duck.Quote(t.UUID), schema, duck.Quote(name), duck.Quote(t.Path), t.Storage)
}

// DropTable commits a table's empty last version.
func (tx *Tx) DropTable(ctx context.Context, t *Table) error {
	tx.record("dropped_table", fmt.Sprint(t.ID))
	if err := tx.endFiles(ctx, t, "true"); err != nil {
		return err
	}
	if err := tx.Recount(ctx, t); err != nil {
		return err
	}
	return tx.define(ctx, `
		UPDATE pga_table SET end_snapshot = %[2]d WHERE table_id = %[1]d AND end_snapshot IS NULL;
		UPDATE pga_partition_info SET end_snapshot = %[2]d WHERE table_id = %[1]d`,
		t.ID, tx.Snapshot())
}

func (tx *Tx) alter(ctx context.Context, t *Table) error {
	tx.record("altered_table", fmt.Sprint(t.ID))
	return tx.newVersion(ctx, t, rewrite)
}

// inTables returns a condition on table_id.
func inTables(tables []*Table) string {
	if len(tables) == 0 {
		return "table_id IN (NULL)"
	}
	return "table_id IN (" + duck.Join(tables, func(t *Table) string { return fmt.Sprint(t.ID) }) + ")"
}

// tablesIn returns the tables whose ids a query gives.
func (tx *Tx) tablesIn(ctx context.Context, query string) ([]*Table, error) {
	tables, err := duck.Collect(ctx, tx.conn, query, func(r duck.Row) *Table { return tx.view.defs.Table(ID(r.Int(0))) })
	return slices.DeleteFunc(tables, func(t *Table) bool { return t == nil }), err
}
