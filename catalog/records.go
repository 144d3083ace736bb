package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
)

// Records returns some recorded files with their statistics and partitions, as they
// were given to the catalog. It leaves out their Origins.
func (tx *Tx) Records(ctx context.Context, t *Table, files []File) ([]NewFile, error) {
	reader, err := tx.reader(ctx)
	if err != nil {
		return nil, err
	}
	records, byID := make([]NewFile, len(files)), map[FileID]*NewFile{}
	for i, f := range files {
		records[i] = NewFile{File: f, Stats: make([]ColumnStats, len(t.Columns))}
		byID[f.ID] = &records[i]
	}
	ids, found := idsOf(files), 0
	theirs := fmt.Sprintf("WHERE data_file_id BETWEEN %d AND %d AND %s", slices.Min(ids), slices.Max(ids), inFiles(ids))
	err = pga.Each(ctx, reader.conn, theirs, func(r pga.FileColumnStats) error {
		if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == ID(r.Column) }); i >= 0 {
			byID[FileID(r.File)].Stats[i] = ColumnStats{Size: r.Size, Values: r.Values, Nulls: r.Nulls, NaN: r.NaN, Min: r.Min, Max: r.Max}
			found++
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case found != len(files)*len(t.Columns): // the view has moved since they were listed
		return nil, ErrConflict
	}
	return records, pga.Each(ctx, reader.conn, theirs+" ORDER BY partition_key_index", func(r pga.PartitionValue) error {
		f := byID[FileID(r.File)]
		f.Partitioning, f.Partition = ID(r.Partitioning), append(f.Partition, r.Value)
		return nil
	})
}

// InCurrentPartitioning reports whether the rows of one of Records are all in one of the partitions of now.
func (t *Table) InCurrentPartitioning(f NewFile) bool {
	return len(t.Partitioning.Keys)+len(f.Partition) == 0 || f.Partitioning == t.Partitioning.ID
}
