package iceberg

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/partition"
	"github.com/dredge/dredge/pgdata"
)

// addManifests writes a manifest for each spec that some files have.
func (w *writer) addManifests(files []catalog.Described) error {
	bySpec := map[int][]catalog.Described{}
	for _, f := range files {
		id := w.specs.of(f.Partitioning).ID()
		bySpec[id] = append(bySpec[id], f)
	}
	for _, id := range slices.Sorted(maps.Keys(bySpec)) {
		if err := w.addManifest(w.specs.all[id], bySpec[id]); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) addManifest(spec iceberg.PartitionSpec, files []catalog.Described) error {
	var content bytes.Buffer
	snapshot := int64(w.version)
	out, err := iceberg.NewManifestWriter(formatVersion, &content, spec, w.schema.iceberg, snapshot)
	if err != nil {
		return err
	}
	for _, f := range files {
		file, err := w.dataFile(spec, f)
		if err != nil {
			return err
		}
		// The sequence numbers are inherited from the list.
		if err := out.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshot, nil, nil, file)); err != nil {
			return err
		}
	}
	if err := out.Close(); err != nil {
		return err
	}
	path, err := w.add(".avro", content.Bytes())
	if err != nil {
		return err
	}
	manifest, err := out.ToManifestFile(w.uri(path), int64(content.Len()))
	if err != nil {
		return err
	}
	w.manifests = append(w.manifests, withEmptyBounds(manifest))
	return nil
}

// withEmptyBounds mends a manifest's summary of its partitions. iceberg-go writes the
// bound "" as none, from which engines conclude that every value is NULL, and read no row.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, s := range summaries {
		for _, bound := range []*[]byte{s.LowerBound, s.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(formatVersion, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		AddedFiles(m.AddedDataFiles()).AddedRows(m.AddedRows()).Partitions(summaries).Build()
}

func (w *writer) dataFile(spec iceberg.PartitionSpec, f catalog.Described) (iceberg.DataFile, error) {
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for i, c := range w.table.Columns {
		id, s := int(c.ID), f.Stats[i]
		if c.Type.Nested() {
			continue
		}
		if err := checkRange(c, s); err != nil {
			return nil, err
		}
		sizes[id], values[id], nulls[id] = s.Size, s.Values+s.Nulls, s.Nulls
		if c.Type.Kind.Float() && !s.NaN {
			nans[id] = 0
		}
		// The number of NaNs is not known, and without it an engine would trust bounds that
		// leave them out. Iceberg's Java library compares UUIDs as signed, against its own rule.
		if s.Min == nil || s.NaN || c.Type.Kind == pgdata.UUID {
			continue
		}
		low, lowErr := bound(c.Type, *s.Min, -1)
		high, highErr := bound(c.Type, *s.Max, 1)
		if err := errors.Join(lowErr, highErr); err != nil {
			return nil, err
		}
		lower[id], upper[id] = low, high
	}
	its, err := w.specs.values(f)
	if err != nil {
		return nil, err
	}
	file, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, w.uri(f.Path), iceberg.ParquetFile, its, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	return file.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(lower).UpperBoundValues(upper).Build(), nil
}

// checkRange fails if a file holds a value that Iceberg's type lacks.
func checkRange(c catalog.Column, s catalog.ColumnStats) error {
	switch {
	case s.Min == nil || c.Type.Kind == pgdata.Text:
	case isInfinite(*s.Min) || isInfinite(*s.Max):
		return refuseColumn("column %q holds infinity, which Iceberg's dates and times lack", c.Name)
	case c.Type.Kind == pgdata.Time && *s.Max == fmt.Sprint((24*time.Hour).Microseconds()):
		return refuseColumn("column %q holds the time 24:00, which Iceberg lacks", c.Name)
	}
	return nil
}

func isInfinite(bound string) bool { return bound == "infinity" || bound == "-infinity" }

// bound returns a value of catalog.Described in Iceberg's binary form for single
// values. The sign says which zero a float stands for: -1 in a lower bound, else 1.
func bound(t pgdata.Type, text string, sign float64) ([]byte, error) {
	value, err := partition.Literal(partition.TypeOf(t), text)
	if err != nil {
		return nil, err
	}
	if x, ok := value.(iceberg.Float32Literal); ok && x == 0 {
		value = iceberg.Float32Literal(math.Copysign(0, sign))
	} else if x, ok := value.(iceberg.Float64Literal); ok && x == 0 {
		value = iceberg.Float64Literal(math.Copysign(0, sign))
	}
	return value.MarshalBinary()
}

func (w *writer) addManifestList() (path string, err error) {
	var content bytes.Buffer
	version := int64(w.version)
	if err := iceberg.WriteManifestList(formatVersion, &content, version, nil, &version, 0, w.manifests); err != nil {
		return "", err
	}
	return w.add(".avro", content.Bytes())
}
