package tests

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/storage/s3"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

const fourFilesOnS3 = "CREATE TABLE t USING parquet WITH (storage = 's3', partition_by = 'k') AS SELECT n % 4 AS k, n FROM generate_series(1, 100) n"

// scanCounter returns a function that scans those files, and checks how many it downloads.
func scanCounter(server *s3test.Server) func(c *testlake.Conn, want int64) {
	var downloads atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".parquet") {
			downloads.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	return func(c *testlake.Conn, want int64) {
		c.T.Helper()
		c.Want("5050", "SELECT sum(n) FROM t")
		if got := downloads.Swap(0); got != want {
			c.T.Errorf("the scan downloaded %d files, want %d", got, want)
		}
	}
}

func wantCopies(t *testing.T, pattern string, want int) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) != want {
		t.Fatalf("the cache holds %q (%v), want %d files", paths, err, want)
	}
	return paths
}

func TestCacheSurvivesAKill(t *testing.T) {
	t.Parallel()
	server, l := s3test.Fake(t), testlake.New(t)
	scan, copies := scanCounter(server), filepath.Join(l.Dir, "cache", "*")
	p := testlake.Spawn(t, l.Dir)
	c := p.Connect()
	c.Do(addS3, "s3", "a", server.URL)
	c.Do("%s", fourFilesOnS3)
	scan(c, 4)
	c.Do("CREATE TABLE u (n int) USING parquet WITH (storage = 's3')")
	c.Do("BEGIN; INSERT INTO u VALUES (1); TABLE u")
	wantCopies(t, copies, 5)
	scan(c, 1) // which was for u
	p.Kill()
	l.Write("data/cache/"+s3.FetchedPrefix+"1", "half a download")

	c = l.Start().Connect()
	paths := wantCopies(t, copies, 4)
	scan(c, 0)

	// What a power cut can leave.
	l.Stop()
	content, err := os.ReadFile(paths[0])
	testlake.Must(t, err)
	clear(content[4:40])
	testlake.Must(t, errors.Join(os.WriteFile(paths[0], content, 0o600), os.Truncate(paths[1], 10)))
	c = l.Start().Connect()
	scan(c, 2)
	wantCopies(t, copies, 4)

	testlake.Must(t, os.RemoveAll(filepath.Dir(copies)))
	scan(c, 4)

	l.Config.Lake.CacheSize = int64(len(content)) * 5 / 2
	c = l.Start().Connect()
	wantCopies(t, copies, 2)
	c.Want("4", "SELECT metastore.expire_snapshot(now()); SELECT metastore.delete_expired_files()")
	wantCopies(t, copies, 0)
}

func TestCacheInTmpURIFollowsTheCatalog(t *testing.T) {
	t.Parallel()
	server, l := s3test.Fake(t), testlake.Start(t)
	scan, copies := scanCounter(server), filepath.Join(l.Root, "tmp", "*", "*")
	c, backup := l.Connect(), filepath.Join(l.Root, "backup")
	c.Do("SELECT metastore.add_storage('s3', 's3://lake', endpoint => '%s', path_style => true, tmp_uri => '%s/tmp')", server.URL, l.Root)
	c.Do("SELECT metastore.backup('%s')", backup)
	c.Do("%s", fourFilesOnS3)
	scan(c, 4)
	scan(l.Start().Connect(), 0)
	wantCopies(t, copies, 4)
	l.Stop()
	testlake.Must(t, os.Rename(backup, filepath.Join(l.Dir, lake.CatalogFile)))
	l.Start()
	wantCopies(t, copies, 0)
}
