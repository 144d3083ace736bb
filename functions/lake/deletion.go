package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
)

// The values of the option write_mode.
const (
	CopyOnWrite = "copy_on_write"
	MergeOnRead = "merge_on_read"
)

// mergeOnRead records where the rows are that go, and writes only those that take their
// places. A file that the transaction has yet to record is rewritten all the same.
func (tx *Tx) mergeOnRead(ctx context.Context, t *catalog.Table, e Edit) error {
	all, losses, err := tx.touched(ctx, t, e)
	if err != nil {
		return err
	}
	change := catalog.Rewrite{Kind: e.kind()}
	var recorded, own []catalog.File
	for _, f := range all {
		loss := losses[f.ID]
		if f.Recorded() {
			recorded = append(recorded, f)
		} else if loss.deleted < f.Rows {
			own = append(own, f)
		}
		if f.Recorded() && loss.deleted+loss.updated < f.Live() {
			change.Thinned = append(change.Thinned, f)
		} else {
			change.Ended = append(change.Ended, f)
		}
	}
	if change.Deletions, err = tx.deletionsOf(ctx, e, change.Thinned); err != nil {
		return err
	}
	if change.Added, err = tx.rewriteEdited(ctx, t, e, own); err != nil {
		return err
	}
	if slices.ContainsFunc(recorded, func(f catalog.File) bool { return losses[f.ID].updated > 0 }) {
		updated, err := tx.write(ctx, t, rows{query: "FROM " + e.Updated + " WHERE " + ofFiles(recorded), origins: true})
		if err != nil {
			return err
		}
		change.Added = append(change.Added, updated...)
	}
	return tx.Rewrite(ctx, t, change)
}

// ofFiles returns a condition on FileColumn.
func ofFiles(files []catalog.File) string {
	ids := make([]catalog.FileID, len(files))
	for i, f := range files {
		ids[i] = f.ID
	}
	return FileColumn + " IN (SELECT unnest(" + duck.Ints(ids) + "))"
}

// going returns a parenthesised query for some hidden columns of each row that an edit takes from some files.
func (e Edit) going(files []catalog.File, columns ...string) string {
	var going []string
	for _, relation := range []string{e.Deleted, e.Updated} {
		if relation != "" {
			going = append(going, fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(columns, ", "), relation, ofFiles(files)))
		}
	}
	return "(" + strings.Join(going, " UNION ALL ") + ")"
}

// deletionsOf returns the rows that an edit takes from some files.
func (tx *Tx) deletionsOf(ctx context.Context, e Edit, files []catalog.File) ([]catalog.Deletion, error) {
	if len(files) == 0 {
		return nil, nil
	}
	query := "SELECT file, origin, list_sort(list(place)) FROM " + e.going(files, FileColumn, OriginColumn, RowColumn) +
		" AS going(file, origin, place) GROUP BY file, origin"
	return duck.Collect(ctx, tx.Conn(), query, func(r duck.Row) catalog.Deletion {
		return catalog.NewDeletion(catalog.FileID(r.Int(0)), catalog.SnapshotID(r.Int(1)), r.Ints(2))
	})
}

// undeleted returns a condition for a scan of some files, and adds what that needs to the lease.
func (tx *Tx) undeleted(ctx context.Context, v Version, files []catalog.File) (string, error) {
	deleted, err := tx.DeletedRows(ctx, v.Table, v.At, files)
	if err != nil {
		return "", err
	}
	condition, release := duck.Skip(deleted)
	tx.lease.fetched = append(tx.lease.fetched, release)
	return condition, nil
}

// Unfolded returns a table's current files that have deletions.
func (tx *Tx) Unfolded(ctx context.Context, t *catalog.Table) ([]catalog.File, error) {
	files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{})
	return slices.DeleteFunc(files, func(f catalog.File) bool { return !f.HasDeletions() }), err
}

// Fold rewrites those files without their deleted rows. The statement must have begun with BeginRewrite.
func (tx *Tx) Fold(ctx context.Context, t *catalog.Table) error {
	files, err := tx.Unfolded(ctx, t)
	if err != nil || len(files) == 0 {
		return err
	}
	return tx.Merge(ctx, []Merge{{Table: t, Files: files}})
}
