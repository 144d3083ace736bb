package iceberg

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
)

const formatVersion = 2

// writer writes the metadata of one version, which is Iceberg's one snapshot and
// has the same id.
type writer struct {
	table   *catalog.Table
	store   *lake.Store
	version catalog.SnapshotID
	now     time.Time
	add     lake.AddMetadata

	schema    *schema
	specs     *specs
	mapping   iceberg.NameMapping
	manifests []iceberg.ManifestFile
}

// root is what Iceberg calls a table's metadata. iceberg-go has it in its package
// table, which would bring in a whole query engine and the code that deletes files.
type root struct {
	FormatVersion      int                     `json:"format-version"`
	UUID               string                  `json:"table-uuid"`
	Location           string                  `json:"location"`
	LastSequenceNumber catalog.SnapshotID      `json:"last-sequence-number"`
	LastUpdated        int64                   `json:"last-updated-ms"`
	LastColumnID       int                     `json:"last-column-id"`
	CurrentSchemaID    int                     `json:"current-schema-id"`
	Schemas            []*iceberg.Schema       `json:"schemas"`
	DefaultSpecID      int                     `json:"default-spec-id"`
	Specs              []iceberg.PartitionSpec `json:"partition-specs"`
	LastPartitionID    int                     `json:"last-partition-id"`
	DefaultSortOrderID int                     `json:"default-sort-order-id"`
	SortOrders         json.RawMessage         `json:"sort-orders"`
	Properties         map[string]string       `json:"properties"`
	CurrentSnapshotID  catalog.SnapshotID      `json:"current-snapshot-id"`
	Snapshots          []snapshot              `json:"snapshots"`
}

type snapshot struct {
	ID             catalog.SnapshotID `json:"snapshot-id"`
	SequenceNumber catalog.SnapshotID `json:"sequence-number"`
	Timestamp      int64              `json:"timestamp-ms"`
	ManifestList   string             `json:"manifest-list"`
	Summary        map[string]string  `json:"summary"`
	SchemaID       int                `json:"schema-id"`
}

func (w *writer) addRoot(manifestList string, files []catalog.File) (path string, err error) {
	mapping, err := json.Marshal(w.mapping)
	if err != nil {
		return "", err
	}
	var rows int64
	for _, m := range w.manifests {
		rows += m.AddedRows()
	}
	total, current := catalog.TallyOf(files), w.specs.of(w.table.Partitioning.ID)
	content, err := json.MarshalIndent(root{
		FormatVersion: formatVersion, UUID: w.table.UUID, Location: w.location(),
		LastSequenceNumber: w.version, LastUpdated: w.now.UnixMilli(),
		LastColumnID: w.schema.iceberg.HighestFieldID(), Schemas: []*iceberg.Schema{w.schema.iceberg},
		DefaultSpecID: current.ID(), Specs: w.specs.all, LastPartitionID: w.specs.lastFieldID(),
		SortOrders: json.RawMessage(`[{"order-id": 0, "fields": []}]`),
		// The files are Dredge's, and gc.enabled tells an engine never to delete one.
		Properties:        map[string]string{"schema.name-mapping.default": string(mapping), "gc.enabled": "false"},
		CurrentSnapshotID: w.version,
		Snapshots: []snapshot{{
			ID: w.version, SequenceNumber: w.version, Timestamp: w.now.UnixMilli(), ManifestList: w.uri(manifestList),
			Summary: map[string]string{
				"operation": "append", "total-records": fmt.Sprint(rows), "total-data-files": fmt.Sprint(total.Files),
				"total-files-size": fmt.Sprint(total.Bytes), "total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
			},
		}},
	}, "", "  ")
	if err != nil {
		return "", err
	}
	return w.add(".metadata.json", content)
}
