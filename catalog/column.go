package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// Column is a column of a table.
type Column struct {
	ID      ID
	Name    string
	Type    pgdata.Type
	NotNull bool
	// Default is an expression in PostgreSQL's SQL, or empty.
	Default string
	// Initial is the value in rows that are older than the column, as BoundText
	// writes it. Nil is NULL.
	Initial *string
}

type columnRow struct {
	Column
	begin, end SnapshotID
}

func (d *Definitions) readColumn(r pga.Column) error {
	t := d.tables[ID(r.Table)]
	columnType, err := d.parseType(r.Type)
	if t == nil || err != nil {
		return damaged("column %d has no table, or an unknown type", r.ID)
	}
	declaredAs(&columnType, pgdata.OID(r.Declared), int32(r.MaxLength))
	c := Column{ID(r.ID), r.Name, columnType, !r.NullsAllowed, r.Default, r.Initial}
	t.history = append(t.history, columnRow{c, SnapshotID(r.Begin), SnapshotID(r.End)})
	if r.End == 0 {
		t.Columns = append(t.Columns, c)
	}
	return nil
}

// parseType remembers what it has parsed, since a few types serve most columns,
// and every DDL statement reads them all again.
func (d *Definitions) parseType(name string) (t pgdata.Type, err error) {
	t, ok := d.types[name]
	if !ok {
		if t, err = pgdata.ParseType(name); err == nil && !t.Nested() {
			d.types[name] = t
		}
	}
	return t, err
}

// declaredPart returns the part of a type that says how it was declared.
func declaredPart(t *pgdata.Type) *pgdata.Type {
	if t.IsArray() {
		return &t.Fields[0].Type
	}
	return t
}

// ColumnsAt returns the columns that the table had at a snapshot.
func (t *Table) ColumnsAt(snapshot SnapshotID) []Column {
	if snapshot == Current {
		return t.Columns
	}
	var columns []Column
	for _, row := range t.history {
		if row.begin <= snapshot && (row.end == 0 || snapshot < row.end) {
			columns = append(columns, row.Column)
		}
	}
	return columns
}

// Column returns the column with a name.
func (t *Table) Column(name string) (Column, bool) {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i], true
	}
	return Column{}, false
}

// Shape returns the names and types of columns.
func Shape(columns []Column) []pgdata.Column {
	shape := make([]pgdata.Column, len(columns))
	for i, c := range columns {
		shape[i] = pgdata.Column{Name: c.Name, Type: c.Type}
	}
	return shape
}

func (tx *Tx) insertColumns(ctx context.Context, t *Table, columns []Column, firstOrder int64) error {
	rows := make([]pga.Column, len(columns))
	for i, c := range columns {
		declared := declaredPart(&c.Type)
		rows[i] = pga.Column{
			ID: int64(c.ID), Begin: int64(tx.Snapshot()), Table: int64(t.ID), Order: firstOrder + int64(i), Name: c.Name, Type: c.Type.String(),
			Initial: c.Initial, Default: c.Default, NullsAllowed: !c.NotNull, Declared: int64(declaredOID(c.Type)), MaxLength: int64(declared.Length),
		}
	}
	return insert(ctx, tx, rows...)
}

// AddColumn adds a column at the end. Every file gets statistics for it, so
// that pruning and recounts need not know that the file lacks it.
func (tx *Tx) AddColumn(ctx context.Context, t *Table, c Column) error {
	if err := tx.alter(ctx, t); err != nil {
		return err
	}
	last, err := tx.conn.Int(ctx, fmt.Sprintf(
		"SELECT max(column_order) FROM pga_column WHERE table_id = %d AND end_snapshot IS NULL", t.ID))
	if err != nil {
		return err
	}
	if err := tx.insertColumns(ctx, t, []Column{c}, last+1); err != nil {
		return err
	}
	stats := constantStats(c)
	err = tx.define(ctx, `
		INSERT INTO pga_file_column_statistics (
			data_file_id, table_id, column_id, column_size, value_count, null_count, min_value, max_value, contains_nan)
		SELECT data_file_id, table_id, %d, 0, record_count * %d, record_count * %d, %s, %s, %t
		FROM pga_data_file WHERE table_id = %d`,
		c.ID, stats.Values, stats.Nulls, duck.QuoteOptional(stats.Min), duck.QuoteOptional(stats.Max), stats.NaN, t.ID)
	if err != nil {
		return err
	}
	return tx.Recount(ctx, tx.view.defs.Table(t.ID))
}

// endColumn ends a column's row. A row that began in this snapshot is no part
// of any version, and goes.
const endColumn = `
	UPDATE pga_column SET end_snapshot = %[2]d WHERE column_id = %[1]d AND end_snapshot IS NULL;
	DELETE FROM pga_column WHERE column_id = %[1]d AND begin_snapshot = end_snapshot;`

// ChangeColumn replaces the column that has c's id.
func (tx *Tx) ChangeColumn(ctx context.Context, t *Table, c Column) error {
	if err := tx.followRetireBy(ctx, t, append(withoutColumn(t.Columns, c.ID), c)); err != nil {
		return err
	}
	if err := tx.alter(ctx, t); err != nil {
		return err
	}
	order, err := tx.conn.Int(ctx, fmt.Sprintf(
		"SELECT column_order FROM pga_column WHERE column_id = %d AND end_snapshot IS NULL", c.ID))
	if err != nil {
		return err
	}
	if err := tx.exec(ctx, endColumn, c.ID, tx.Snapshot()); err != nil {
		return err
	}
	if err := tx.insertColumns(ctx, t, []Column{c}, order); err != nil {
		return err
	}
	old := t.Columns[slices.IndexFunc(t.Columns, func(old Column) bool { return old.ID == c.ID })]
	if err := tx.define(ctx, "%s", widenBounds(t, c.ID, old.Type, c.Type)); err != nil {
		return err
	}
	return tx.Recount(ctx, tx.view.defs.Table(t.ID))
}

func withoutColumn(columns []Column, id ID) []Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return c.ID == id })
}

// DropColumn ends a column. It leaves a gap in column_order until the next sweep.
func (tx *Tx) DropColumn(ctx context.Context, t *Table, c Column) error {
	if err := tx.followRetireBy(ctx, t, withoutColumn(t.Columns, c.ID)); err != nil {
		return err
	}
	if err := tx.alter(ctx, t); err != nil {
		return err
	}
	tx.write.stats[t.ID] = nil
	return tx.define(ctx, endColumn+`
		DELETE FROM pga_table_column_stats WHERE column_id = %[1]d;
		DELETE FROM pga_comment WHERE object_id = %[1]d;`+dropChecks(t, c.ID), c.ID, tx.Snapshot())
}

// renumberColumns closes the gaps in column_order.
func (tx *Tx) renumberColumns(ctx context.Context, tables []*Table) error {
	return tx.exec(ctx, `
		UPDATE pga_column c SET column_order = n.position
		FROM (SELECT column_id, row_number() OVER (PARTITION BY table_id ORDER BY column_id) AS position
		      FROM pga_column WHERE %s AND end_snapshot IS NULL) n
		WHERE c.column_id = n.column_id AND c.end_snapshot IS NULL AND c.column_order <> n.position`,
		inTables(tables))
}
