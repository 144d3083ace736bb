package tests

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

func TestBackupBesideOtherTransactions(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE h (n int)")
	var done atomic.Bool
	var others sync.WaitGroup
	defer others.Wait()
	defer done.Store(true)
	for _, work := range []string{"TABLE h", "INSERT INTO h VALUES (1)"} {
		other := l.Connect()
		others.Go(func() {
			for !done.Load() {
				if _, err := other.Try("BEGIN ISOLATION LEVEL REPEATABLE READ; %s; SELECT pg_sleep(0.03); COMMIT", work); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range 3 {
		if size := c.Int("SELECT metastore.backup('%s/backup-%d')", l.Root, i); size == 0 {
			t.Error("the backup is empty")
		}
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, writer, backup := l.Connect(), l.Connect(), l.Root+"/it's a backup.csv"
	c.Do("CREATE TABLE t (n int) USING parquet; CREATE TABLE h (id serial PRIMARY KEY, n int CHECK (n > 0)); CREATE VIEW v AS TABLE t")
	const both = "INSERT INTO t VALUES (1); INSERT INTO h (n) VALUES (1)"
	c.Do(both)
	var writing sync.WaitGroup
	writing.Go(func() {
		for range 10 {
			if _, err := writer.Try(both); err != nil {
				t.Error(err)
			}
		}
	})
	size := c.Int("SELECT metastore.backup($$%s$$)", backup)
	writing.Wait()
	c.Do(both)
	if info, err := os.Stat(backup); err != nil || info.Size() != size || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup of %d bytes is %v, %v", size, info, err)
	}
	c.Fails("58P02", "SELECT metastore.backup($$%s$$)", backup)
	c.Fails("25001", "SELECT 1; SELECT metastore.backup('%s/other')", l.Root)
	if _, err := c.Try("SELECT metastore.backup('%s/catalog.duckdb.new')", l.Dir); err == nil {
		t.Error("a backup was written into the data folder")
	}

	l.Stop()
	testlake.Must(t, os.Rename(backup, filepath.Join(l.Dir, lake.CatalogFile)))
	c = l.Start().Connect()
	c.Do(both)
	c.Want("t", "SELECT (SELECT count(n) FROM v) = count(*) FROM h")
	c.Fails("23505", "INSERT INTO h VALUES (1, 1)")
	wantSound(c)
	wantNewerFilesKept(t, l, c)
}

// wantNewerFilesKept checks a catalog that does not know the newest files.
func wantNewerFilesKept(t *testing.T, l *testlake.Lake, c *testlake.Conn) {
	t.Helper()
	age(t, l)
	before := len(l.Files())
	c.Do("SELECT metastore.set_option('orphan_older_than', '1 day')")
	c.Fails("55000", "SELECT metastore.remove_orphan_files()")
	c.Fails("55000", "SELECT metastore.checkpoint()")
	c.Want("0", "SELECT metastore.delete_expired_files()")
	if len(l.Files()) != before {
		t.Fatal("a restored catalog deleted files that it does not know")
	}
	if c.Int("SELECT metastore.remove_orphan_files(force => true)") == 0 {
		t.Error("there were no newer files")
	}
	c.Want("0", "SELECT metastore.remove_orphan_files()")
}

func TestCatalogFilePutBackIsKnownToBeOld(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	l.Connect().Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	l.Stop()
	path := filepath.Join(l.Dir, lake.CatalogFile)
	old, err := os.ReadFile(path)
	testlake.Must(t, err)
	l.Start().Connect().Do("INSERT INTO t VALUES (2)")
	l.Stop()
	testlake.Must(t, os.WriteFile(path, old, 0o600))
	// Commits of its own, and a restart, must not hide it.
	l.Start().Connect().Do("CREATE ROLE a")
	wantNewerFilesKept(t, l, l.Start().Connect())
}

func TestDamagedCatalogIsNeverReplaced(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	l.Connect().Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	l.Stop()
	path := filepath.Join(l.Dir, lake.CatalogFile)
	good, err := os.ReadFile(path)
	testlake.Must(t, err)
	scrambled := slices.Concat(good[:16<<10], bytes.Repeat([]byte{0xA5}, len(good)-16<<10))
	for name, content := range map[string][]byte{"missing": nil, "empty": {}, "text": []byte("a,b\n1,2\n"), "cut short": good[:len(good)/2], "scrambled": scrambled} {
		if testlake.Must(t, os.RemoveAll(path)); content != nil {
			testlake.Must(t, os.WriteFile(path, content, 0o600))
		}
		if err := l.TryStart(); err == nil || !strings.Contains(err.Error(), lake.CatalogFile) {
			t.Fatalf("%s: the start gave %v", name, err)
		}
		if now, _ := os.ReadFile(path); !bytes.Equal(now, content) {
			t.Errorf("%s: the file was changed", name)
		}
	}
	testlake.Must(t, os.WriteFile(path, good, 0o600))
	l.Start().Connect().Want("1", "TABLE t")
}
