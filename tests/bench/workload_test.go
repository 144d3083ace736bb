package bench

import (
	"fmt"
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
	// runs, if set, has sql run that often, and takes the median.
	runs int
	// count is what sql must return, and rows what the table must hold afterwards.
	count, rows int
	// changesFiles says that the lake's files must be put back after it.
	changesFiles bool
}

func (l *standardLake) expireHalf() string {
	return fmt.Sprintf("SELECT metastore.expire_snapshot(%s, 'events')", l.loadedAt(l.half()))
}

// upkeep is the workloads that run on a lake of any size.
func upkeep(l *standardLake) []workload {
	newerHalf := (l.files - l.half()) * rowsPerFile
	return []workload{
		{name: "expire_half", baseline: walk(0.5), sql: l.expireHalf(), count: l.half(), rows: newerHalf},
		// Here the expiry must also take the rows out, and recount the statistics.
		{name: "expire_current_half", history: onlyLoads, baseline: walk(0.5), sql: l.expireHalf(), count: l.half(), rows: newerHalf},
		{
			name: "expire_rows_half", history: onlyLoads, baseline: walk(0.5), count: l.half(), rows: newerHalf,
			sql: fmt.Sprintf("SELECT metastore.expire_rows('events', 'at', %s)", l.loadedAt(l.half()*rowsPerFile)),
		},
		{
			name: "expire_one", baseline: walk(0.25),
			sql:   fmt.Sprintf("SELECT metastore.expire_snapshot('[%d]')", l.snapshot(l.half())),
			count: 1, rows: newerHalf - rowsPerFile,
		},
		{
			name: "history_half", baseline: walk(0.5),
			sql:   fmt.Sprintf("SELECT metastore.expire_history(older_than => %s)", l.loadedAt(l.half()+1)),
			count: l.half(), rows: newerHalf,
		},
		{
			name: "history_one", baseline: walk(0.25),
			sql:   fmt.Sprintf("SELECT metastore.expire_history(versions => '[%d]')", l.snapshot(l.half()-1)),
			count: 1, rows: newerHalf,
		},
		{
			name: "find_orphans", baseline: walk(0.5),
			sql: "SELECT metastore.remove_orphan_files(dry_run => true)", count: l.files / 10, rows: newerHalf,
		},
		{
			name: "sweep_half", baseline: unlink(1.2), before: l.expireHalf(), changesFiles: true,
			sql: "SELECT metastore.delete_expired_files()", count: l.half(), rows: newerHalf,
		},
	}
}

// everydayFiles is the size of lake for which everyday's targets are set.
const everydayFiles = 10_000

// everyday is the workloads that read or load rows.
func everyday(l *standardLake) []workload {
	all, newerHalf := l.files*rowsPerFile, (l.files-l.half())*rowsPerFile
	return []workload{
		{
			name: "count", history: onlyLoads, baseline: within(1500 * time.Microsecond), runs: 201,
			sql: "SELECT count(*) FROM events", count: all, rows: all,
		},
		{
			name: "one_file_query", history: onlyLoads, baseline: within(5 * time.Millisecond), runs: 201,
			sql: "SELECT account FROM events WHERE id = 42", count: 42, rows: all,
		},
		{
			name: "sum_every_file", history: onlyLoads, baseline: bareSum(1.1), runs: 3,
			sql: "SELECT sum(account) FROM events", count: all * (rowsPerFile - 1) / 2, rows: all,
		},
		{
			name: "compact_half", baseline: within(2 * time.Second), changesFiles: true,
			sql: "SELECT metastore.merge_adjacent_files('events')", count: l.files - l.half(), rows: newerHalf,
		},
		{
			name: "add_files", baseline: plainCopy(3), changesFiles: true,
			sql:   fmt.Sprintf("SELECT metastore.add_files('events', %s)", duck.Quote(l.incoming)),
			count: all, rows: newerHalf + all,
		},
	}
}

func BenchmarkLake(b *testing.B) {
	eachLake(b, func(b *testing.B, l *standardLake) {
		workloads := upkeep(l)
		if l.files == everydayFiles {
			workloads = append(workloads, everyday(l)...)
		}
		for _, w := range workloads {
			measure(b, w.name, l.files, w.baseline.target, func(b *testing.B) sample { return w.run(b, l) })
		}
		measure(b, "clean_small_table", l.files, target{1.5, "empty lake"}, func(b *testing.B) sample { return cleanSmallTable(b, l) })
		if l.files == sweptFiles {
			b.Run("during_sweep", func(b *testing.B) { duringSweep(b, l) })
		}
	})
}

// TestWorkloads keeps the benchmark working as the catalog changes.
func TestWorkloads(t *testing.T) {
	l := newStandardLake(t, 20)
	for _, w := range append(upkeep(l), everyday(l)...) {
		w.runs = min(w.runs, 2)
		t.Run(w.name, func(t *testing.T) { w.run(t, l) })
	}
}

func (w workload) run(t testing.TB, l *standardLake) (s sample) {
	t.Helper()
	l.restore(t, w.history)
	s.baseline = took(w.baseline.time(t, l))
	server := testlake.Spawn(t, l.dir)
	defer server.Kill()
	c := server.Connect()
	if l.filesChanged = w.changesFiles; w.before != "" {
		c.Do(w.before)
	}
	s.work = took(median(max(w.runs, 1), func() { c.Want(strconv.Itoa(w.count), w.sql) }))
	s.peakMB = peakMB(server)
	c.Want(strconv.Itoa(w.rows), "SELECT record_count FROM pga_table_stats")
	return s
}
