package bench

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

// workload is one timed statement, on a server that has just started.
type workload struct {
	name     string
	history  history
	baseline baseline
	// before is run first, and is not timed.
	before string
	sql    string
	// warm has sql run many times, and takes the median.
	warm bool
	// count is what sql must return, and rows what the table must hold afterwards.
	count, rows int
}

func workloads(l *standardLake) []workload {
	expireHalf := fmt.Sprintf("SELECT metastore.expire_snapshot(%s)", l.loadedAt(l.half()))
	newerHalf := (l.files - l.half()) * rowsPerFile
	return []workload{
		{name: "expire_half", baseline: walk(), sql: expireHalf, count: l.half(), rows: newerHalf},
		// Here the expiry must also take the rows out, and recount the statistics.
		{name: "expire_current_half", history: onlyLoads, baseline: walk(), sql: expireHalf, count: l.half(), rows: newerHalf},
		{
			name: "expire_one", baseline: walk(),
			sql:   fmt.Sprintf("SELECT metastore.expire_snapshot('[%d]')", l.snapshot(l.half())),
			count: 1, rows: newerHalf - rowsPerFile,
		},
		{
			name: "history_half", baseline: walk(),
			sql:   fmt.Sprintf("SELECT metastore.expire_history(older_than => %s)", l.loadedAt(l.half()+1)),
			count: l.half(), rows: newerHalf,
		},
		{
			name: "history_one", baseline: walk(),
			sql:   fmt.Sprintf("SELECT metastore.expire_history(versions => '[%d]')", l.snapshot(l.half()-1)),
			count: 1, rows: newerHalf,
		},
		{
			name: "find_orphans", baseline: walk(),
			sql: "SELECT metastore.remove_orphan_files(dry_run => true)", count: l.files / 10, rows: newerHalf,
		},
		{
			name: "one_file_query", history: onlyLoads, baseline: walk(), warm: true,
			sql: "SELECT account FROM events WHERE id = 42", count: 42, rows: l.files * rowsPerFile,
		},
		{
			name: "compact_half", baseline: walk(),
			sql: "SELECT metastore.merge_adjacent_files('events')", count: l.files - l.half(), rows: newerHalf,
		},
		{
			name: "add_files", baseline: plainCopy(),
			sql:   fmt.Sprintf("SELECT metastore.add_files('events', %s)", duck.Quote(l.incoming)),
			count: l.files * rowsPerFile, rows: newerHalf + l.files*rowsPerFile,
		},
		{
			name: "sweep_half", baseline: unlink(), before: expireHalf,
			sql: "SELECT metastore.delete_expired_files()", count: l.half(), rows: newerHalf,
		},
	}
}

func BenchmarkLake(b *testing.B) {
	l := newStandardLake(b, *files)
	for _, w := range workloads(l) {
		b.Run(w.name, func(b *testing.B) {
			var total measurement
			for range b.N {
				m := w.measure(b, l)
				total = measurement{total.work + m.work, total.baseline + m.baseline, max(total.peakMB, m.peakMB)}
			}
			b.ReportMetric(0, "ns/op") // it would include making the lake
			b.ReportMetric(total.work.Seconds()/float64(b.N), "s/op")
			b.ReportMetric(total.baseline.Seconds()/float64(b.N), "s/"+w.baseline.name)
			b.ReportMetric(float64(total.work)/float64(total.baseline), "x-"+w.baseline.name)
			if total.peakMB > 0 {
				b.ReportMetric(total.peakMB, "peak-MB")
			}
		})
	}
}

// TestWorkloads keeps the benchmark working as the catalog changes.
func TestWorkloads(t *testing.T) {
	l := newStandardLake(t, 20)
	for _, w := range workloads(l) {
		t.Run(w.name, func(t *testing.T) {
			w.measure(t, l)
		})
	}
}

type measurement struct {
	work, baseline time.Duration
	peakMB         float64
}

func (w workload) measure(t testing.TB, l *standardLake) (m measurement) {
	t.Helper()
	l.restoreCatalog(t, w.history)
	l.restoreFiles(t)
	m.baseline = w.baseline.time(t, l)
	server := testlake.Spawn(t, l.dir)
	defer server.Kill()
	c := server.Connect()
	if w.before != "" {
		c.Do(w.before)
	}
	runs := 1
	if w.warm {
		runs = 21
	}
	m.work = median(runs, func() { c.Want(strconv.Itoa(w.count), w.sql) })
	m.peakMB = peakMB(server.Process.Pid)
	c.Want(strconv.Itoa(w.rows), "SELECT record_count FROM pga_table_stats")
	return m
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMB returns the most memory that a process has had resident, or zero on a
// system without /proc. Its rusage will not do, as that starts from its parent's.
func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB * 1024 / 1e6
}
