package bench

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// cleanSmallTable expires and sweeps a table of a few files beside the standard
// lake's, and in a lake that has nothing else.
func cleanSmallTable(b *testing.B, l *standardLake) sample {
	clean := func(dir string) (amount, float64) {
		server := testlake.Spawn(b, dir)
		defer server.Kill()
		c := server.Connect()
		c.Do(createEvents, "small")
		times := make([]time.Duration, 7)
		for i := range times {
			const loads = 5
			for range loads {
				c.Do(loadEvents, "small", 0)
			}
			times[i] = timed(func() {
				c.Want(strconv.Itoa(loads), "SELECT metastore.expire_snapshot(now(), 'small')")
				c.Want(strconv.Itoa(loads), "SELECT metastore.delete_expired_files('small')")
			})
		}
		return took(percentile(times, 50)), peakMB(server)
	}
	var s sample
	l.restore(b, halfRemoved)
	s.baseline, _ = clean(b.TempDir())
	s.work, s.peakMB = clean(l.dir)
	return s
}

// sweptFiles is the size of the sweep beside which other work is timed.
const sweptFiles = 100_000

// duringSweep compares the 99th percentiles of loads and queries during a sweep of
// every file with those of the same server before it.
func duringSweep(b *testing.B, l *standardLake) {
	var loads, queries []sample
	for b.Loop() {
		l.restore(b, onlyLoads)
		l.filesChanged = true
		server := testlake.Spawn(b, l.dir)
		c, loader, reader := server.Connect(), server.Connect(), server.Connect()
		c.Do(createEvents, "live")
		c.Do(loadEvents, "live", 0)
		c.Do("SELECT metastore.expire_snapshot(now(), 'events')")
		beside := func(work func()) (load, query amount) {
			var done atomic.Bool
			var clients sync.WaitGroup
			repeat := func(p99 *amount, c *testlake.Conn, sql string, args ...any) {
				clients.Go(func() {
					var times []time.Duration
					for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
						times = append(times, timed(func() {
							if _, err := c.Try(sql, args...); err != nil {
								b.Error(err)
							}
						}))
					}
					*p99 = took(percentile(times, 99))
				})
			}
			repeat(&load, loader, loadEvents, "live", rowsPerFile)
			repeat(&query, reader, "SELECT account FROM live WHERE id = 42")
			work()
			done.Store(true)
			clients.Wait()
			return load, query
		}
		idleLoad, idleQuery := beside(func() { time.Sleep(8 * time.Second) })
		load, query := beside(func() { c.Want(strconv.Itoa(l.files), "SELECT metastore.delete_expired_files()") })
		loads, queries = append(loads, sample{load, idleLoad, peakMB(server)}), append(queries, sample{query, idleQuery, peakMB(server)})
		server.Kill()
	}
	record(b, "load_p99_in_sweep", l.files, target{3, "idle"}, loads...)
	record(b, "query_p99_in_sweep", l.files, target{3, "idle"}, queries...)
}

// BenchmarkCycles loads, expires and sweeps again and again, and compares the most
// that the catalog and the process take in the second hundred cycles with the first.
func BenchmarkCycles(b *testing.B) {
	const cycles, partitions = 100, 20
	var catalogs, processes []sample
	for b.Loop() {
		dir := b.TempDir()
		server := testlake.Spawn(b, dir)
		c := server.Connect()
		c.Do(createEvents+" WITH (partition_by = 'account')", "events")
		// The audit trail is meant to grow, until it is this old.
		c.Do("SELECT metastore.set_option('audit_older_than', '1 second')")
		hundred := func() (catalogMB, processMB float64) {
			for range cycles {
				c.Do("INSERT INTO events (id, account) SELECT n, n %% %d FROM generate_series(1, 2000) n", partitions)
				c.Do("SELECT metastore.expire_snapshot(now())")
				c.Want(strconv.Itoa(partitions), "SELECT metastore.delete_expired_files()")
				var bytes int64
				for _, suffix := range []string{"", ".wal"} {
					if info, err := os.Stat(filepath.Join(dir, lake.CatalogFile+suffix)); err == nil {
						bytes += info.Size()
					}
				}
				catalogMB, processMB = max(catalogMB, float64(bytes)/1e6), max(processMB, memoryMB(server, "VmRSS"))
			}
			return catalogMB, processMB
		}
		catalogBefore, processBefore := hundred()
		catalog, process := hundred()
		catalogs = append(catalogs, sample{work: megabytes(catalog), baseline: megabytes(catalogBefore)})
		processes = append(processes, sample{work: megabytes(process), baseline: megabytes(processBefore)})
		server.Kill()
	}
	record(b, "catalog_size", 2*cycles, target{1.1, "first 100"}, catalogs...)
	record(b, "process_size", 2*cycles, target{1.1, "first 100"}, processes...)
}
