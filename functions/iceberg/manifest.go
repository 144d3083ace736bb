package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
)

// The schemas of a manifest and of the list of them. Iceberg knows fields by their
// ids, and the optional ones that Dredge has nothing for are left out.
const (
	entrySchema = `{"type": "record", "name": "manifest_entry", "fields": [
		{"field-id": 0, "name": "status", "type": "int"},
		{"field-id": 1, "name": "snapshot_id", "type": ["null", "long"]},
		{"field-id": 3, "name": "sequence_number", "type": ["null", "long"]},
		{"field-id": 4, "name": "file_sequence_number", "type": ["null", "long"]},
		{"field-id": 2, "name": "data_file", "type": {"type": "record", "name": "r2", "fields": [
			{"field-id": 134, "name": "content", "type": "int"},
			{"field-id": 100, "name": "file_path", "type": "string"},
			{"field-id": 101, "name": "file_format", "type": "string"},
			{"field-id": 102, "name": "partition", "type": {"type": "record", "name": "r102", "fields": [%s]}},
			{"field-id": 103, "name": "record_count", "type": "long"},
			{"field-id": 104, "name": "file_size_in_bytes", "type": "long"},
			%s]}}]}`
	metricSchema = `{"field-id": %d, "name": %q, "type": ["null", {"type": "array", "logicalType": "map", "items":
		{"type": "record", "name": "k%[3]d_v%[4]d", "fields": [
			{"field-id": %[3]d, "name": "key", "type": "int"}, {"field-id": %[4]d, "name": "value", "type": %[5]q}]}}]}`
	listSchema = `{"type": "record", "name": "manifest_file", "fields": [
		{"field-id": 500, "name": "manifest_path", "type": "string"},
		{"field-id": 501, "name": "manifest_length", "type": "long"},
		{"field-id": 502, "name": "partition_spec_id", "type": "int"},
		{"field-id": 517, "name": "content", "type": "int"},
		{"field-id": 515, "name": "sequence_number", "type": "long"},
		{"field-id": 516, "name": "min_sequence_number", "type": "long"},
		{"field-id": 503, "name": "added_snapshot_id", "type": "long"},
		{"field-id": 504, "name": "added_files_count", "type": "int"},
		{"field-id": 505, "name": "existing_files_count", "type": "int"},
		{"field-id": 506, "name": "deleted_files_count", "type": "int"},
		{"field-id": 512, "name": "added_rows_count", "type": "long"},
		{"field-id": 513, "name": "existing_rows_count", "type": "long"},
		{"field-id": 514, "name": "deleted_rows_count", "type": "long"}]}`
)

const (
	statusAdded = 1
	contentData = 0
	// The branches of a union with null.
	absent, present = 0, 1
)

// metric is a map, in a file's entry, from some of its columns to a value.
type metric struct {
	name      string
	id, keyID int // its values have the id after that of its keys
	valueType string
	has       func(pgdata.Type, catalog.ColumnStats) bool
	write     func(*avro, pgdata.Type, catalog.ColumnStats) error
}

func metrics() []metric {
	flat := func(t pgdata.Type, _ catalog.ColumnStats) bool { return !t.Nested() }
	withoutNaN := func(t pgdata.Type, s catalog.ColumnStats) bool { return t.Kind.Float() && !s.NaN }
	// The number of NaNs is not known, and without it an engine would trust bounds that leave them out.
	bounded := func(_ pgdata.Type, s catalog.ColumnStats) bool { return s.Min != nil && !s.NaN }
	count := func(name string, id, keyID int, has func(pgdata.Type, catalog.ColumnStats) bool, of func(catalog.ColumnStats) int64) metric {
		return metric{name, id, keyID, "long", has, func(w *avro, _ pgdata.Type, s catalog.ColumnStats) error {
			w.long(of(s))
			return nil
		}}
	}
	limit := func(name string, id, keyID int, sign float64, of func(catalog.ColumnStats) *string) metric {
		return metric{name, id, keyID, "bytes", bounded, func(w *avro, t pgdata.Type, s catalog.ColumnStats) error {
			value, err := bound(t, *of(s), sign)
			w.bytes(value)
			return err
		}}
	}
	return []metric{
		count("column_sizes", 108, 117, flat, func(s catalog.ColumnStats) int64 { return s.Size }),
		count("value_counts", 109, 119, flat, func(s catalog.ColumnStats) int64 { return s.Values + s.Nulls }),
		count("null_value_counts", 110, 121, flat, func(s catalog.ColumnStats) int64 { return s.Nulls }),
		count("nan_value_counts", 137, 138, withoutNaN, func(catalog.ColumnStats) int64 { return 0 }),
		limit("lower_bounds", 125, 126, -1, func(s catalog.ColumnStats) *string { return s.Min }),
		limit("upper_bounds", 128, 129, 1, func(s catalog.ColumnStats) *string { return s.Max }),
	}
}

// manifest is a written manifest.
type manifest struct {
	path              string
	size, files, rows int64
}

func (w *writer) addManifest(files []catalog.Described) error {
	tableSchema, schemaErr := json.Marshal(w.schema)
	spec, specErr := json.Marshal(w.schema.partition)
	if err := errors.Join(schemaErr, specErr); err != nil {
		return err
	}
	var partitionFields, metricFields []string
	for _, p := range w.schema.partition {
		// A column's own name need not be one that Avro allows.
		partitionFields = append(partitionFields, fmt.Sprintf(`{"field-id": %d, "name": "p%[1]d", "type": ["null", %s]}`, p.FieldID, p.avroType()))
	}
	all := metrics()
	for _, m := range all {
		metricFields = append(metricFields, fmt.Sprintf(metricSchema, m.id, m.name, m.keyID, m.keyID+1, m.valueType))
	}
	written := manifest{files: int64(len(files))}
	var entries avro
	for _, f := range files {
		written.rows += f.Rows
		if err := w.writeEntry(&entries, f, all); err != nil {
			return err
		}
	}
	content, err := container(map[string]string{
		"avro.schema":    fmt.Sprintf(entrySchema, strings.Join(partitionFields, ","), strings.Join(metricFields, ",")),
		"format-version": fmt.Sprint(formatVersion), "content": "data",
		"schema": string(tableSchema), "schema-id": "0", "partition-spec": string(spec), "partition-spec-id": "0",
	}, len(files), entries)
	if err != nil {
		return err
	}
	written.size = int64(len(content))
	written.path, err = w.add(".avro", content)
	w.manifests = append(w.manifests, written)
	return err
}

func (w *writer) writeEntry(out *avro, f catalog.Described, metrics []metric) error {
	for i, c := range w.table.Columns {
		switch s := f.Stats[i]; {
		case s.Min == nil || c.Type.Kind == pgdata.Text:
		case *s.Min == "-infinity" || *s.Max == "infinity":
			return refuseColumn("column %q holds infinity, which Iceberg's dates and times lack", c.Name)
		case c.Type.Kind == pgdata.Time && *s.Max == fmt.Sprint((24*time.Hour).Microseconds()):
			return refuseColumn("column %q holds the time 24:00, which Iceberg lacks", c.Name)
		}
	}
	out.long(statusAdded)
	for range 3 { // the snapshot and the sequence numbers are inherited from the list
		out.long(absent)
	}
	out.long(contentData)
	out.bytes([]byte(w.uri(f.Path)))
	out.bytes([]byte("PARQUET"))
	for _, p := range w.schema.partition {
		value := f.Partition[p.key]
		if value == nil {
			out.long(absent)
			continue
		}
		out.long(present)
		if err := p.writeValue(out, *value); err != nil {
			return err
		}
	}
	out.long(f.Rows)
	out.long(f.Size)
	for _, m := range metrics {
		out.long(present)
		for i, c := range w.table.Columns {
			if !m.has(c.Type, f.Stats[i]) {
				continue
			}
			out.long(1) // an array is blocks of items, and then an empty block
			out.long(int64(c.ID))
			if err := m.write(out, c.Type, f.Stats[i]); err != nil {
				return err
			}
		}
		out.long(0)
	}
	return nil
}

func (w *writer) addManifestList() (path string, err error) {
	version := int64(w.version)
	var list avro
	for _, m := range w.manifests {
		list.bytes([]byte(w.uri(m.path)))
		for _, n := range []int64{m.size, 0, contentData, version, version, version, m.files, 0, 0, m.rows, 0, 0} {
			list.long(n)
		}
	}
	content, err := container(map[string]string{
		"avro.schema": listSchema, "format-version": fmt.Sprint(formatVersion), "snapshot-id": fmt.Sprint(version), "sequence-number": fmt.Sprint(version),
	}, len(w.manifests), list)
	if err != nil {
		return "", err
	}
	return w.add(".avro", content)
}
