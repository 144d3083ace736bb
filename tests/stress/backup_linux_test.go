package stress

import (
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

func TestFullDiskStopsTheBackupButNotTheSweep(t *testing.T) {
	parallelUnlessShort(t)
	testlake.OnSmallDisk(t, smallDisk, func(disk *testlake.Disk) {
		c := testlake.Spawn(t, disk.Dir+"/data").Connect()
		c.Do("CREATE TABLE bulk (s text) USING parquet;" + loadBulk)
		c.Do("SELECT metastore.set_option('backup_to', '%s/backups'), metastore.set_option('backup_every', '1 hour')", disk.Dir)
		disk.Fill()
		c.Do("SELECT metastore.expire_snapshot(now())")
		c.Want("1", "SELECT metastore.delete_expired_files()")
		c.Noticed("WARNING", "could not renew the scheduled backup")
		if kept, _ := filepath.Glob(disk.Dir + "/backups/backup-*"); len(kept) != 1 {
			t.Errorf("the backups are %q", kept)
		}
	})
}

func TestFullDiskUnderABackupFailsNoOtherCommit(t *testing.T) {
	parallelUnlessShort(t)
	testlake.OnSmallDisk(t, smallDisk, func(disk *testlake.Disk) {
		p := testlake.Spawn(t, t.TempDir())
		c, other := p.Connect(), p.Connect()
		c.Do("CREATE TABLE h AS SELECT md5(g::text) AS s FROM generate_series(1, 150000) g")
		// The disk fills during the copy, while it is finished, and after it.
		for _, stage := range []string{"catalog.duckdb.draft", "catalog.duckdb", "never"} {
			var done atomic.Bool
			reach := func(file string) {
				testlake.Eventually(t, "the backup has "+file, func() bool {
					found, _ := filepath.Glob(disk.Dir + "/.dredge-*/" + file)
					return len(found) > 0 || done.Load()
				})
			}
			go func() {
				defer done.Store(true)
				if _, err := c.Try("SELECT metastore.backup('%s/%s')", disk.Dir, stage); err != nil && testlake.Code(err) != "53100" {
					t.Error(err)
				}
			}()
			reach("catalog.duckdb.draft")
			other.Do("BEGIN; INSERT INTO h VALUES ('')")
			reach(stage)
			disk.Fill()
			reach("never")
			disk.Fill()
			other.Do("COMMIT")
			disk.Empty()
		}
		c.Want("150003", "SELECT count(*) FROM h")
	})
}
