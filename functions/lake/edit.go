package lake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
)

// Edit is the rows that a statement takes from a table, and those that it gives it.
// Each field is a staged table, a parenthesised query of such tables, or empty for
// no rows. No row of the table is named twice.
type Edit struct {
	// Deleted names rows that go, by the hidden columns of a scan.
	Deleted string
	// Updated names rows in the same way, and has the table's columns for the rows
	// that take their places and their origins.
	Updated string
	// Inserted has the table's columns for new rows.
	Inserted string
}

// EditRows is how DELETE, UPDATE and MERGE change a table, in its write_mode. In either,
// a file that loses all its rows is just dropped.
func (tx *Tx) EditRows(ctx context.Context, t *catalog.Table, e Edit) error {
	remove := tx.copyOnWrite
	if mode, _ := tx.Definitions().Option(catalog.WriteMode, t); mode == MergeOnRead {
		remove = tx.mergeOnRead
	}
	return tx.edit(ctx, t, e, remove)
}

// DeleteRows removes the rows that a staged table names by FileColumn and RowColumn.
// It rewrites their files, whatever the table's write_mode.
func (tx *Tx) DeleteRows(ctx context.Context, t *catalog.Table, matched string) error {
	return tx.edit(ctx, t, Edit{Deleted: matched}, tx.copyOnWrite)
}

// UpdateRows is the same for rows that take the values of the staged table's other columns.
func (tx *Tx) UpdateRows(ctx context.Context, t *catalog.Table, matched string) error {
	return tx.edit(ctx, t, Edit{Updated: matched}, tx.copyOnWrite)
}

func (tx *Tx) edit(ctx context.Context, t *catalog.Table, e Edit, remove func(context.Context, *catalog.Table, Edit) error) error {
	if e.Updated != "" {
		// New rows are checked in their files, but these may go among rows that need no check.
		if err := tx.checkRows(ctx, tx.Conn(), t, e.Updated); err != nil {
			return err
		}
	}
	if e.Deleted != "" || e.Updated != "" {
		if err := remove(ctx, t, e); err != nil {
			return err
		}
	}
	if e.Inserted == "" {
		return nil
	}
	_, err := tx.Append(ctx, t, "FROM "+e.Inserted)
	return err
}

func (e Edit) kind() string {
	if e.Updated == "" {
		return catalog.Deleted
	}
	return catalog.Updated
}

// copyOnWrite rewrites the files that hold a row which goes.
func (tx *Tx) copyOnWrite(ctx context.Context, t *catalog.Table, e Edit) error {
	all, losses, err := tx.touched(ctx, t, e)
	if err != nil {
		return err
	}
	surviving := slices.DeleteFunc(slices.Clone(all), func(f catalog.File) bool { return losses[f.ID].deleted == f.Live() })
	patched, rest, err := tx.patchEdited(ctx, t, e, surviving, losses)
	if err != nil {
		return err
	}
	rewritten, err := tx.rewriteEdited(ctx, t, e, rest)
	if err != nil {
		return err
	}
	return tx.Rewrite(ctx, t, catalog.Rewrite{Kind: e.kind(), Ended: all, Added: slices.Concat(patched, rewritten)})
}

func (tx *Tx) rewriteEdited(ctx context.Context, t *catalog.Table, e Edit, files []catalog.File) ([]catalog.NewFile, error) {
	return tx.rewrite(ctx, t, files, func(scan string) rows { return rows{query: e.appliedTo(t, scan), apart: FileColumn} })
}

// loss counts the rows that go from a file.
type loss struct{ deleted, updated int64 }

// touched returns the files that hold a row which goes, and what each loses.
func (tx *Tx) touched(ctx context.Context, t *catalog.Table, e Edit) (files []catalog.File, losses map[catalog.FileID]loss, err error) {
	var going []string
	if e.Deleted != "" {
		going = append(going, "SELECT "+FileColumn+", true FROM "+e.Deleted)
	}
	if e.Updated != "" {
		going = append(going, "SELECT "+FileColumn+", false FROM "+e.Updated)
	}
	losses = map[catalog.FileID]loss{}
	query := "SELECT file, count(*) FILTER (deleted), count(*) FILTER (NOT deleted) FROM (" + strings.Join(going, " UNION ALL ") + ") AS going(file, deleted) GROUP BY file"
	err = tx.Conn().Each(ctx, query, func(r duck.Row) error {
		losses[catalog.FileID(r.Int(0))] = loss{deleted: r.Int(1), updated: r.Int(2)}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	files, err = tx.asNamed(ctx, t, slices.Sorted(maps.Keys(losses)))
	return files, losses, err
}

// asNamed returns some files as they were when a scan named their rows. Rewrite refuses them
// if they have lost rows since, which would otherwise be deleted twice.
func (tx *Tx) asNamed(ctx context.Context, t *catalog.Table, sorted []catalog.FileID) ([]catalog.File, error) {
	files := make([]catalog.File, len(sorted))
	for _, f := range tx.lease.named[t.ID] {
		if i, ok := slices.BinarySearch(sorted, f.ID); ok {
			files[i] = f
		}
	}
	delete(tx.lease.named, t.ID)
	if !slices.ContainsFunc(files, func(f catalog.File) bool { return f.ID == 0 }) {
		return files, nil
	}
	// The caller has taken the lease.
	files, err := tx.FilesOf(ctx, t, sorted)
	if err == nil && len(files) < len(sorted) {
		err = ErrRunAgain
	}
	return files, err
}

// appliedTo returns a query for what becomes of the rows of a scan.
func (e Edit) appliedTo(t *catalog.Table, scan string) string {
	place := "USING (" + FileColumn + ", " + RowColumn + ")"
	from := scan + " s"
	if e.Deleted != "" {
		from += " ANTI JOIN " + e.Deleted + " d " + place
	}
	if e.Updated == "" {
		return "SELECT s.* FROM " + from
	}
	columns := duck.Join(t.Columns, func(c catalog.Column) string {
		return fmt.Sprintf("CASE WHEN u.%[1]s IS NULL THEN s.%[2]s ELSE u.%[2]s END AS %[2]s", RowColumn, duck.Ident(c.Name))
	})
	return fmt.Sprintf("SELECT %s, s.%s, s.%s FROM %s LEFT JOIN %s u %s", columns, OriginColumn, FileColumn, from, e.Updated, place)
}
