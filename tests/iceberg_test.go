package tests

import (
	"os"
	"strings"
	"testing"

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
