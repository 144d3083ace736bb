package lake

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/catalog"
)

// RewriteWhere writes the rows of some current files that meet a condition to
// new files, keeping their origins. The condition may use the hidden columns.
func (tx *Tx) RewriteWhere(ctx context.Context, t *catalog.Table, ids []catalog.FileID, keep string) ([]catalog.NewFile, error) {
	return tx.rewrite(ctx, t, ids, func(scan string) rows {
		return rows{query: fmt.Sprintf("SELECT * FROM %s WHERE %s", scan, keep), apart: FileColumn}
	})
}

// rewrite writes new files from a scan of some current ones.
func (tx *Tx) rewrite(ctx context.Context, t *catalog.Table, ids []catalog.FileID, from func(scan string) rows) ([]catalog.NewFile, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	files, err := tx.FilesOf(ctx, t, ids)
	if err != nil {
		return nil, err
	}
	scan, err := tx.scanFiles(ctx, Version{t, catalog.Current}, files, true)
	if err != nil {
		return nil, err
	}
	source := from(scan)
	source.origins = true
	return tx.write(ctx, t, source)
}
