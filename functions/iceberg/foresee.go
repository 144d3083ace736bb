package iceberg

import (
	"context"
	"errors"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/functions/lake"
)

// Rehearse is Publish within a rehearsal, for a table that is published. It touches no
// file, and takes the new metadata to be as large as the old.
func Rehearse(ctx context.Context, tx *lake.Tx, t *catalog.Table) (_ catalog.Publication, wouldWrite bool, _ error) {
	versions, err := tx.Versions(ctx, []*catalog.Table{t}, catalog.Current)
	if err != nil {
		return catalog.Publication{}, false, err
	}
	p, err := tx.Publication(ctx, t)
	if err != nil || p.Version == versions[t.ID].Snapshot {
		return p, false, err
	}
	files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{})
	if err != nil {
		return p, false, err
	}
	const rootAndList = 2
	metadata := make([]catalog.File, rootAndList+(len(files)+manifestFiles-1)/manifestFiles)
	metadata[0].Size = catalog.TallyOf(p.Files).Bytes
	s, err := newSchema(t)
	if err == nil {
		_, err = s.checkFiles(slices.DeleteFunc(files, func(f catalog.File) bool { return f.Path == catalog.Unwritten }))
	}
	if cause, ok := errors.AsType[unfaithful](err); ok {
		return p, false, cause.explain(t)
	} else if err != nil {
		return p, false, err
	}
	p = catalog.Publication{Version: versions[t.ID].Snapshot, Path: catalog.Unwritten, Files: metadata}
	return p, true, tx.Publish(ctx, t, p)
}
