package lake

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
)

// RewriteWhere writes the rows of some current files that meet a condition to
// new files, keeping their origins. The condition may use the hidden columns.
func (tx *Tx) RewriteWhere(ctx context.Context, t *catalog.Table, ids []catalog.FileID, keep string) ([]catalog.NewFile, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	files, err := tx.FilesOf(ctx, t, ids)
	if err != nil {
		return nil, err
	}
	return tx.rewrite(ctx, t, files, func(scan string) rows {
		return rows{query: fmt.Sprintf("SELECT * FROM %s WHERE %s", scan, keep), apart: FileColumn, frees: true}
	})
}

// CountWhere counts the rows that RewriteWhere would write.
func (tx *Tx) CountWhere(ctx context.Context, t *catalog.Table, ids []catalog.FileID, keep string) (int64, error) {
	defer tx.InnerLease()()
	files, err := tx.FilesOf(ctx, t, ids)
	if err != nil {
		return 0, err
	}
	scan, err := tx.scanFiles(ctx, Version{t, catalog.Current}, files, true)
	if err != nil {
		return 0, err
	}
	return tx.Conn().Int(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE %s", scan, keep))
}

// rewrite writes new files from a scan of some current ones.
func (tx *Tx) rewrite(ctx context.Context, t *catalog.Table, files []catalog.File, from func(scan string) rows) (written []catalog.NewFile, err error) {
	defer tx.InnerLease()()
	// The transaction's own rows have no origin yet, and so stay in files that are new.
	isOwn := func(i int) bool { return files[i].Origin == catalog.Current }
	for _, group := range groupBy(len(files), isOwn) {
		scan, err := tx.scanFiles(ctx, Version{t, catalog.Current}, pick(files, group), true)
		if err != nil {
			return nil, err
		}
		source := from(scan)
		source.origins = !isOwn(group[0])
		if len(group) == 1 {
			source.apart = "" // to divide rows, the engine first gathers them in memory
		}
		more, err := tx.write(ctx, t, source)
		if err != nil {
			return nil, err
		}
		written = append(written, more...)
	}
	return written, nil
}

// Truncate removes every row without reading any, and returns their number.
func (tx *Tx) Truncate(ctx context.Context, t *catalog.Table) (count int64, err error) {
	files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{})
	if err != nil {
		return 0, err
	}
	if err := tx.CheckNewest(t); err != nil {
		return 0, err
	}
	for _, f := range files {
		count += f.Live()
	}
	return count, tx.Rewrite(ctx, t, catalog.Rewrite{Kind: catalog.Deleted, Ended: files})
}

// Merge is some small files of a table, to be merged within their partitions.
type Merge struct {
	Table    *catalog.Table
	Files    []catalog.File
	FileSize int64
	// Merged is the files that took their place.
	Merged []catalog.NewFile
}

// Merge writes the new files of some merges, and puts them in the place of the old.
func (tx *Tx) Merge(ctx context.Context, merges []Merge) (err error) {
	for i, m := range merges {
		merges[i].Merged, err = tx.rewrite(ctx, m.Table, m.Files, func(scan string) rows { return rows{query: "FROM " + scan, fileSize: m.FileSize} })
		if err != nil {
			return err
		}
	}
	for _, m := range merges {
		if err := tx.Rewrite(ctx, m.Table, catalog.Rewrite{Kind: catalog.Compacted, Ended: m.Files, Added: m.Merged}); err != nil {
			return err
		}
	}
	return nil
}
