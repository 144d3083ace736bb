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
	p, w, err := plan(ctx, tx, t)
	if err != nil || w.repeats(p) {
		return p, false, err
	}
	files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{})
	if err != nil {
		return p, false, err
	}
	err = w.prepare(slices.DeleteFunc(slices.Clone(files), func(f catalog.File) bool { return f.Path == catalog.Unwritten }))
	if cause, ok := errors.AsType[unfaithful](err); ok {
		return p, false, cause.explain(t)
	} else if err != nil {
		return p, false, err
	}
	manifests, err := w.countManifests(ctx, tx, files)
	if err != nil {
		return p, false, err
	}
	const rootAndList = 2
	metadata := make([]catalog.File, rootAndList+manifests)
	metadata[0].Size = catalog.TallyOf(p.Files).Bytes
	p = catalog.Publication{Version: w.version, Path: catalog.Unwritten, Files: metadata}
	return p, true, tx.Publish(ctx, t, p)
}

// countManifests takes a file that is not yet written to have the table's partitioning.
func (w *writer) countManifests(ctx context.Context, tx *lake.Tx, files []catalog.File) (int, error) {
	partitionings, err := tx.FilePartitionings(ctx, w.table)
	manifests := map[[2]int]bool{}
	for i, f := range files {
		partitioning := partitionings[f.ID]
		if f.Path == catalog.Unwritten {
			partitioning = w.table.Partitioning.ID
		}
		manifests[[2]int{i / manifestFiles, w.specs.of(partitioning).ID()}] = true
	}
	return len(manifests), err
}
