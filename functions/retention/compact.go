package retention

import (
	"cmp"
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Compact is merge_adjacent_files. A zero fileSize means each table's own.
//
// All the small files of a partition go through one write, which leaves at most
// one small file, so that a second run finds nothing to do.
func Compact(ctx context.Context, tx *lake.Tx, scope Scope, fileSize int64) ([]lake.Merge, error) {
	if !scope.DryRun {
		if err := tx.BeginWrite(ctx); err != nil {
			return nil, err
		}
	}
	tables, err := scope.tables(ctx, tx)
	if err == nil && scope.Table == nil {
		tables, err = scope.unheld(tx, tables)
	}
	if err != nil {
		return nil, err
	}
	var merges []lake.Merge
	var total catalog.Tally
	for _, t := range tables {
		m := lake.Merge{Table: t, FileSize: cmp.Or(fileSize, tx.TargetFileSize(t))}
		// A file that is nearly full is not worth writing again.
		if m.Files, err = tx.SmallFiles(ctx, t, m.FileSize-m.FileSize/4); err != nil {
			return nil, err
		}
		if len(m.Files) > 0 {
			merges, total = append(merges, m), total.Plus(catalog.TallyOf(m.Files))
		}
	}
	if len(merges) == 0 {
		tx.Notify(pgerr.Notice("nothing to merge: no partition has two small files"))
		return nil, nil
	}
	if !scope.DryRun {
		began := tx.Lake.Catalog.Now()
		if err := tx.Merge(ctx, merges); err != nil {
			return nil, err
		}
		if _, err := tx.RecordOperation(ctx, catalog.Operation{Kind: scope.Kind, Began: began, Done: total}); err != nil {
			return nil, err
		}
	}
	tx.Notify(pgerr.Notice("%s %s; the old files stay until history expires", scope.tense("merged", "would merge"), amount(total)))
	return merges, nil
}
