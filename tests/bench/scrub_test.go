package bench

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// BenchmarkScrub times the longest wait of another connection's queries during a scrub:
// of the standard lakes' catalogs, and of one with a keyed heap table.
func BenchmarkScrub(b *testing.B) {
	goal := target{0, "copy"}
	eachLake(b, func(b *testing.B, l *standardLake) {
		l.filesChanged = false // a scrub reads no data file
		measure(b, "scrub_pause", l.files, goal, func(b *testing.B) sample {
			l.restore(b, onlyLoads)
			return scrubPause(b, l.dir)
		})
	})
	const rows = 1_000_000
	dir := b.TempDir()
	server := testlake.Spawn(b, dir)
	server.Connect().Do(`
		CREATE TABLE people (id int PRIMARY KEY, email text);
		INSERT INTO people SELECT i, md5(i::text) || '@example.com' FROM generate_series(1, %d) i`, rows)
	server.Kill()
	measure(b, "scrub_pause_heap", rows, goal, func(b *testing.B) sample { return scrubPause(b, dir) })
}

func scrubPause(b *testing.B, dir string) sample {
	b.Helper()
	server := testlake.Spawn(b, dir)
	defer server.Kill()
	c, other := server.Connect(), server.Connect()
	var done atomic.Bool
	var longest time.Duration
	asked := make(chan error)
	go func() {
		var err error
		for err == nil && !done.Load() {
			longest = max(longest, timed(func() { _, err = other.Try("SELECT count(*) FROM pga_catalog") }))
			time.Sleep(time.Millisecond)
		}
		asked <- err
	}()
	c.Do("SELECT metastore.scrub()")
	done.Store(true)
	testlake.Must(b, <-asked)
	copied := timed(func() {
		content, err := os.ReadFile(filepath.Join(dir, lake.CatalogFile))
		testlake.Must(b, err)
		b.Logf("the catalog has %d MB", len(content)>>20)
		file, err := os.Create(filepath.Join(b.TempDir(), "copy"))
		testlake.Must(b, err)
		_, err = file.Write(content)
		testlake.Must(b, errors.Join(err, file.Sync(), file.Close()))
	})
	return sample{took(longest), took(copied), peakMB(server)}
}
