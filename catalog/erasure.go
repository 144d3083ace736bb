package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// ErasureID identifies what one erasure did to one table.
type ErasureID int64

// Erasure is the record of that.
type Erasure struct {
	// ID is zero for a new one, and else that of the deferred one which it carries out.
	ID ErasureID
	// Object is a lake table, live or dropped, or a heap table.
	Object Object
	// Reference is the user's ticket, and Column what erase_subject searched.
	Reference, Column string
	Rows              int64
	// Deferred says that a legal hold keeps it from changing the table. Idle says that it found nothing to change.
	Deferred, Idle bool
	// Obstacle is what has deferred it, if that is not a legal hold.
	Obstacle string
}

// AsTable returns a lake table, or as much of a heap table as a name and a legal hold go by.
func (d *Definitions) AsTable(o Object) *Table {
	if r := o.Relation; r != nil {
		return &Table{ID: r.ID, Schema: r.Schema, SchemaName: d.schemaNames[r.Schema], Name: r.Name, Columns: r.Heap.Columns}
	}
	return o.Table
}

// ColumnsEverNamed returns the columns that have or had a name, each as it last was.
func (t *Table) ColumnsEverNamed(name string) (columns []Column) {
	last, named := map[ID]columnRow{}, []ID{}
	for _, row := range t.history {
		if known, ok := last[row.ID]; !ok || row.begin > known.begin {
			last[row.ID] = row
		}
		if row.Name == name && !slices.Contains(named, row.ID) {
			named = append(named, row.ID)
		}
	}
	for _, id := range named {
		columns = append(columns, last[id].Column)
	}
	if c, ok := t.Column(name); ok && len(columns) == 0 {
		return []Column{c} // a heap table has no history
	}
	return columns
}

// PastFiles returns a table's data files that hold rows which are no longer current: those
// that history or the current version keeps, and those that are queued, which may be gone at any moment.
func (tx *Tx) PastFiles(ctx context.Context, t *Table) (history, queued []File, err error) {
	if err := tx.ViewFiles(ctx, t); err != nil {
		return nil, nil, err
	}
	const past = "(end_snapshot IS NOT NULL OR deleted_count > 0) AND file_format = 'parquet' AND data_file_id %s (SELECT data_file_id FROM pga_files_scheduled_for_deletion)"
	if history, err = tx.files(ctx, t, fmt.Sprintf(past, "NOT IN")); err != nil {
		return nil, nil, err
	}
	queued, err = tx.files(ctx, t, fmt.Sprintf(past, "IN"))
	return history, queued, err
}

// DeferredErasures returns, by table, the erasures that wait for a call to be repeated.
func (tx *Tx) DeferredErasures(ctx context.Context, reference, column string) (map[ID]ErasureID, error) {
	deferred := map[ID]ErasureID{}
	clauses := fmt.Sprintf("WHERE deferred AND reference = %s AND coalesce(column_name, '') = %s", duck.Quote(reference), duck.Quote(column))
	return deferred, pga.Each(ctx, tx.conn, clauses, func(r pga.Erasure) error {
		deferred[ID(r.Table)] = ErasureID(r.ID)
		return nil
	})
}

// NextErasure returns the id that the next new erasure gets. The writer lock must be held.
func (tx *Tx) NextErasure(ctx context.Context) (ErasureID, error) {
	last, err := tx.conn.Int(ctx, "SELECT max(erasure_id) FROM pga_erasure")
	return ErasureID(last + 1), err
}

// RecordErasure records an erasure whose rows have left the table, and returns its id.
func (tx *Tx) RecordErasure(ctx context.Context, e Erasure) (_ ErasureID, err error) {
	t := tx.view.defs.AsTable(e.Object)
	row := pga.Erasure{
		Reference: e.Reference, Table: int64(t.ID), TableName: t.String(), Column: e.Column, Rows: e.Rows, Role: tx.Author,
		Requested: tx.catalog.Now(), Deferred: e.Deferred, Obstacle: e.Obstacle, Commit: int64(tx.write.commit + 1), Storage: int64(t.Storage), Folder: t.Path,
	}
	if e.ID == 0 {
		e.ID, err = tx.NextErasure(ctx)
	} else {
		err = tx.takeOver(ctx, e.ID, &row)
	}
	if err != nil {
		return 0, err
	}
	row.ID = int64(e.ID)
	if !e.Deferred && !e.Idle {
		versions, err := tx.Versions(ctx, []*Table{t}, Current)
		if err != nil {
			return 0, err
		}
		row.Snapshot = int64(versions[t.ID].Snapshot)
	}
	if !e.Deferred {
		if !e.Idle {
			tx.write.erased = slices.Concat(tx.write.erased, tx.view.defs.withReach(t.ID))
		}
		if err := tx.noteCopies(ctx, e.ID, t.ID); err != nil {
			return 0, err
		}
	}
	return e.ID, insert(ctx, tx, row)
}

// takeOver removes a deferred erasure, and gives its request to the row that replaces it.
func (tx *Tx) takeOver(ctx context.Context, id ErasureID, row *pga.Erasure) error {
	err := pga.Each(ctx, tx.conn, fmt.Sprint("WHERE erasure_id = ", id), func(first pga.Erasure) error {
		row.Role, row.Requested = first.Role, first.Requested
		return nil
	})
	if err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM pga_erasure WHERE erasure_id = %d", id)
}

// LastErasure returns the first version of a table that is free of every erasure
// made on it, or zero if it has had none. No older version may be made current again.
func (tx *Tx) LastErasure(ctx context.Context, t *Table) (SnapshotID, error) {
	first, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT max(snapshot_id) FROM %s WHERE table_id = %d", erasedBefore, t.ID))
	return SnapshotID(first), err
}

// erasedBefore has versions of tables before which erased rows may be seen. An erasure
// from before they were recorded shows only in the files that it left queued.
const erasedBefore = `(
	SELECT table_id, snapshot_id FROM pga_erasure
	UNION ALL
	SELECT table_id, end_snapshot FROM pga_data_file
	WHERE data_file_id IN (SELECT data_file_id FROM pga_files_scheduled_for_deletion WHERE erased))`
