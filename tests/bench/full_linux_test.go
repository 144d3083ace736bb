package bench

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

var fullDiskFiles = flag.Int("full-disk-files", 3000, "the number of files that are expired and swept on a full disk")

func TestSweepOnAFullDisk(t *testing.T) {
	t.Parallel()
	testlake.OnSmallDisk(t, max(48<<20, int64(*fullDiskFiles)*6144), func(disk *testlake.Disk) {
		l, dir := newStandardLake(t, *fullDiskFiles), filepath.Join(disk.Dir, "data")
		l.restore(t, onlyLoads)
		testlake.Must(t, os.CopyFS(dir, os.DirFS(l.dir)))
		c, awaitReserve := sweepFull(t, disk, dir, l.files)
		awaitReserve()
		disk.Fill()
		c.Want(strconv.Itoa(l.files/10), "SELECT metastore.remove_orphan_files(older_than => now(), force => true)")
		awaitReserve()
	})
}

// The sweep frees nothing on the catalog's disk, as with S3, so its whole journal
// has to come out of the reserve.
func TestSweepBesideAFullDisk(t *testing.T) {
	t.Parallel()
	testlake.OnSmallDisk(t, max(48<<20, int64(*fullDiskFiles)*2560), func(disk *testlake.Disk) {
		l, dir := newStandardLake(t, *fullDiskFiles), filepath.Join(disk.Dir, "data")
		l.restore(t, onlyLoads)
		catalog, err := os.ReadFile(filepath.Join(l.dir, lake.CatalogFile))
		testlake.Must(t, err)
		testlake.Must(t, os.MkdirAll(filepath.Join(dir, "storage"), 0o700))
		testlake.Must(t, os.WriteFile(filepath.Join(dir, lake.CatalogFile), catalog, 0o600))
		testlake.Must(t, syscall.Mount(filepath.Join(l.dir, "storage"), filepath.Join(dir, "storage"), "", syscall.MS_BIND, ""))
		_, awaitReserve := sweepFull(t, disk, dir, l.files)
		disk.Empty()
		awaitReserve()
	})
}

// sweepFull starts a server on a full disk, and expires and sweeps all the files.
func sweepFull(t *testing.T, disk *testlake.Disk, dir string, files int) (c *testlake.Conn, awaitReserve func()) {
	testlake.Spawn(t, dir).Kill()
	reserve := filepath.Join(dir, "reserve")
	whole := testlake.Allocated(reserve)
	disk.Fill()
	c = testlake.Spawn(t, dir).Connect()
	for _, sql := range []string{
		"SELECT metastore.expire_snapshot(now(), 'events')",
		"SELECT count(DISTINCT path) FROM metastore.delete_expired_files() WHERE status = 'deleted'",
	} {
		disk.Fill()
		took := timed(func() { c.Want(strconv.Itoa(files), sql) })
		t.Logf("%s took %v, and left %d of the reserve's %d bytes", sql, took.Round(time.Millisecond), testlake.Allocated(reserve), whole)
	}
	c.Want("0|0", "SELECT count(*), metastore.verify() FROM pga_data_file")
	parts := c.Int("SELECT count(*) FROM pga_operation WHERE kind = 'delete_expired_files'")
	t.Logf("the sweep had %d parts", parts)
	if parts < 2 {
		t.Error("that is too few")
	}
	return c, func() {
		testlake.Eventually(t, "the reserve is whole", func() bool { return whole > 0 && testlake.Allocated(reserve) == whole })
	}
}
