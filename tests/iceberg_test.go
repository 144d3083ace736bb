package tests

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

func TestPublishingAgainReplacesLostMetadata(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; SELECT metastore.publish_iceberg('t')")
	for lost := range 3 { // the manifest, the list and the root
		root := strings.TrimPrefix(c.Do("SELECT metadata_location FROM metastore.published"), "file://")
		folder, _, _ := strings.Cut(root, "metadata/")
		testlake.Must(t, os.Remove(folder+c.Do("SELECT path FROM pga_iceberg_file ORDER BY data_file_id OFFSET %d LIMIT 1", lost)))
		c.Want("1", "SELECT metastore.verify()")
		c.Do("SELECT metastore.publish_iceberg('t')")
		c.Want("0", "SELECT metastore.verify(checksums => true)")
	}
}

// Trino finds the root in metadata/ under the location, by its name, and its DROP TABLE deletes all that is there.
func TestDeletingAPublishedLocationLosesNoRow(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet WITH (partition_by = 'metadata') AS SELECT 1 AS metadata")
	root := c.Do("SELECT metadata_location FROM metastore.publish_iceberg('t')")
	content, err := os.ReadFile(strings.TrimPrefix(root, "file://"))
	testlake.Must(t, err)
	var table struct{ Location string }
	testlake.Must(t, json.Unmarshal(content, &table))
	if !regexp.MustCompile(`^` + regexp.QuoteMeta(table.Location) + `/metadata/\d+-[-0-9a-f]{36}\.metadata\.json$`).MatchString(root) {
		t.Errorf("the root of the location %s is %s", table.Location, root)
	}
	testlake.Must(t, os.RemoveAll(strings.TrimPrefix(table.Location, "file://")))
	c.Want("1", "TABLE t")
	c.Do("SELECT metastore.checkpoint()")
	c.Want("0", "SELECT metastore.verify(checksums => true)")
}

func TestAnEnginesRootIsNoOrphan(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	root := strings.TrimPrefix(c.Do("SELECT metadata_location FROM metastore.publish_iceberg('t')"), "file://")
	ours := filepath.Join(filepath.Dir(root), "9"+filepath.Base(root))
	theirs := filepath.Join(filepath.Dir(root), "00002-"+uuid.NewString()+".metadata.json")
	testlake.Must(t, errors.Join(os.WriteFile(ours, nil, 0o644), os.WriteFile(theirs, nil, 0o644)))
	l.SetClock(time.Now().Add(time.Hour))
	c.Want("1", "SELECT metastore.remove_orphan_files(older_than => '0 s', force => true)")
	_, err := os.Stat(theirs)
	testlake.Must(t, err)
}

func TestLoadedFilesSuitOtherEngines(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	source := l.Parquet("millis.parquet", "SELECT TIMESTAMP_MS '2025-01-01 00:00:00.123' AS moment")
	c.Do("SELECT metastore.add_table('t', 'default', '%[1]s'), metastore.add_files('t', '%[1]s'), metastore.publish_iceberg('t')", source)
	c.Want("2025-01-01 00:00:00.123", "TABLE t")
	micros, err := testlake.Engine(t).Int(t.Context(), "SELECT count(*) FROM parquet_schema("+
		duck.Quote(c.Do("SELECT path FROM metastore.list_files('t')"))+") WHERE converted_type = 'TIMESTAMP_MICROS'")
	if micros != 1 {
		t.Errorf("the loaded file has %d columns in microseconds: %v", micros, err)
	}

	l.Parquet("mixed/a.parquet", "SELECT 1 AS n")
	l.Parquet("mixed/b.parquet", "SELECT 2 AS n", "COMPRESSION brotli")
	c.Do("CREATE TABLE mixed (n int) USING parquet; SELECT metastore.add_files('mixed', '%s/mixed')", l.Root)
	c.Fails("0A000", "SELECT metastore.publish_iceberg('mixed')")
}
