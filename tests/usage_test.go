package tests

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

func TestUsageAddsUpToWhatIsStored(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	l, c := onS3(t, server)
	bucket := server.Open(t, "a b+c")
	check := func(after string) {
		t.Helper()
		shown := c.Do("SELECT sum(files), sum(bytes) FROM metastore.usage")
		var files, bytes int64
		testlake.Must(t, filepath.WalkDir(l.Root, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				files++
				bytes += info.Size()
			}
			return err
		}))
		for entry, err := range bucket.List(t.Context(), "") {
			testlake.Must(t, err)
			if entry.Info != nil {
				files++
				bytes += entry.Info.Size
			}
		}
		if stored := fmt.Sprintf("%d|%d", files, bytes); shown != stored {
			t.Fatalf("after %s, %s is stored, but the view has %s:\n%s", after, stored, shown, c.Do("TABLE metastore.usage"))
		}
	}
	for _, sql := range []string{
		fmt.Sprintf("SELECT metastore.add_storage('other', '%s/other')", l.Root),
		"CREATE TABLE near USING parquet WITH (partition_by = 'n') AS SELECT n FROM generate_series(1, 3) n",
		"CREATE TABLE beside USING parquet WITH (storage = 'other') AS TABLE near",
		"CREATE TABLE far USING parquet WITH (storage = 's3') AS TABLE near; CREATE TABLE heap AS TABLE near",
		"SELECT sum(n) FROM far",
		"SELECT metastore.publish_iceberg('near')",
		"DELETE FROM near WHERE n = 1; DELETE FROM far WHERE n = 1; DROP TABLE beside",
		"CREATE TABLE beside (n int) USING parquet",
		"SELECT metastore.publish_iceberg('near'), metastore.expire_history(table_name => 'far', retain_last => 1)",
	} {
		c.Do(sql)
		check(sql)
	}
	c.Want("cache|live\ncatalog|live\ndropped_table|history\nmetadata|live\nmetadata|queued\ntable|history\ntable|live\ntable|queued",
		"SELECT DISTINCT kind, state FROM metastore.usage WHERE files > 0 ORDER BY 1, 2")
	c.Do("SELECT sum(n) FROM far")
	c = l.Start().Connect()
	check("a restart")
	c.Do("SELECT metastore.expire_history(retain_last => 1), metastore.delete_expired_files()")
	check("a sweep")
}
