package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

func ofDuckLake(ratio float64) target { return target{ratio, "DuckLake"} }

// editTargets has each write mode in which rows are changed, with its targets. Zero is none.
var editTargets = []struct {
	name          string
	update, merge float64
}{
	{"copy_on_write", 10, 0},
	{"merge_on_read", 1, 1},
}

// The sizes at which the lakes are compared.
const (
	editedRows     = 2_000_000
	mergedRows     = 1_000
	peerFiles      = 2_000
	peerSnapshots  = 2_500
	commitTurns    = 5
	commitsPerTurn = 40
)

// BenchmarkDuckLake does the same in Dredge, over a socket, and in DuckLake, in process.
func BenchmarkDuckLake(b *testing.B) {
	for _, w := range commitWorkloads {
		measure(b, strconv.Itoa(w.rows)+"/"+w.name, w.rows, ofDuckLake(w.ratio), func(b *testing.B) sample {
			return w.run(b, commitTurns, commitsPerTurn)
		})
	}
	for _, mode := range editTargets {
		b.Run(mode.name, func(b *testing.B) {
			p := newEdited(b, mode.name, editedRows)
			measure(b, "one_row_"+mode.name, editedRows, ofDuckLake(mode.update), func(*testing.B) sample { return p.updateOne() })
			measure(b, "merge_"+mode.name, editedRows, ofDuckLake(mode.merge), func(*testing.B) sample { return p.merge(mergedRows) })
		})
	}
	b.Run("files", func(b *testing.B) {
		var sum, one, orphans, history []sample
		for b.Loop() {
			p := newLoaded(b, peerFiles)
			sum, one, orphans = append(sum, p.sum()), append(one, p.oneFile()), append(orphans, p.findOrphans())
			history = append(history, p.expireHistory(peerSnapshots))
			p.server.Kill()
		}
		record(b, "sum_of_files", peerFiles, ofDuckLake(1), sum...)
		record(b, "query_of_one_file", peerFiles, ofDuckLake(0.25), one...)
		record(b, "orphans_among_files", peerFiles, ofDuckLake(0.5), orphans...)
		record(b, "expire_all_history", peerSnapshots, ofDuckLake(0.1), history...)
	})
}

// TestDuckLake keeps that benchmark working.
func TestDuckLake(t *testing.T) {
	edited := newEdited(t, editTargets[len(editTargets)-1].name, 1000)
	edited.updateOne()
	edited.merge(10)
	loaded := newLoaded(t, 10)
	loaded.sum()
	loaded.oneFile()
	loaded.findOrphans()
	loaded.expireHistory(12)
	commitWorkload{send: byBatch, rows: 3, writers: 2}.run(t, 1, 1)
}

// pair is the same table, events, in both lakes.
type pair struct {
	t      testing.TB
	dir    string
	server *testlake.Process
	conn   *testlake.Conn
	peer   *duckLake
	// rows is how many the table has, with the ids from zero on, and edits how often they were changed.
	rows, edits int
}

func newPair(t testing.TB) *pair {
	p := &pair{t: t, peer: startDuckLake(t), dir: t.TempDir()}
	p.server = testlake.Spawn(t, p.dir)
	p.conn = p.server.Connect()
	p.conn.Do("CREATE TABLE events " + peerColumns + " USING parquet")
	p.peer.run("CREATE TABLE events " + peerColumns)
	return p
}

// compare gives the medians of some runs, of a statement in each lake that must give the same value.
func (p *pair) compare(runs int, value, ours, theirs string) sample {
	works, baselines := make([]time.Duration, runs), make([]time.Duration, runs)
	for i := range runs {
		baselines[i] = p.peer.want(value, theirs)
		works[i] = timed(func() { p.conn.Want(value, ours) })
	}
	return sample{took(percentile(works, 50)), took(percentile(baselines, 50)), peakMB(p.server)}
}

// change times a statement that must change some number of rows in each lake.
func (p *pair) change(rows int, sql string) sample {
	p.edits++
	baseline := p.peer.want(strconv.Itoa(rows), sql)
	work := timed(func() {
		if tag, err := p.conn.Exec(p.t.Context(), sql); err != nil || tag.RowsAffected() != int64(rows) {
			p.t.Fatalf("%.300s: %s: %v", sql, tag, err)
		}
	})
	return sample{took(work), took(baseline), peakMB(p.server)}
}

// seriesOfEvents takes an expression for the id from n, and the last n.
const seriesOfEvents = `
	SELECT id, timestamptz '2025-01-01 00:00:00+00' + id * interval '1 second' AS "at", date '2025-01-01' AS day, (id %% 1000)::integer AS account,
	       'kind ' || id %% 100 AS kind, (id %% 4000 * 0.25)::numeric(12,2) AS amount, (id * 0.5)::double precision AS score, id %% 2 = 0 AS paid
	FROM (SELECT (%s)::bigint AS id FROM generate_series(0, %d) AS series(n)) ids`

func newEdited(t testing.TB, writeMode string, rows int) *pair {
	p := newPair(t)
	p.conn.Do("SELECT metastore.set_option('write_mode', '%s')", writeMode)
	p.change(rows, "INSERT INTO events "+fmt.Sprintf(seriesOfEvents, "n", rows-1))
	p.rows = rows
	p.updateOne() // so that both are warm
	return p
}

func (p *pair) updateOne() sample {
	return p.change(1, fmt.Sprintf("UPDATE events SET account = account + 1 WHERE id = %d", p.edits*scatter%p.rows))
}

// merge updates rows all over the table with half of its source, and inserts the other half.
func (p *pair) merge(rows int) sample {
	half := rows / 2
	id := fmt.Sprintf("CASE WHEN n < %d THEN n * %d + %d ELSE n + %d END", half, p.rows/half-1, p.edits%half, p.rows-half)
	p.rows += half
	return p.change(rows, `MERGE INTO events e USING (`+fmt.Sprintf(seriesOfEvents, id, rows-1)+`) s ON e.id = s.id
		WHEN MATCHED THEN UPDATE SET account = s.account + 1
		WHEN NOT MATCHED THEN INSERT VALUES (s.id, s."at", s.day, s.account, s.kind, s.amount, s.score, s.paid)`)
}

func newLoaded(t testing.TB, files int) *pair {
	p := newPair(t)
	p.loadUpTo(files)
	return p
}

// loadUpTo adds files, each by a commit of its own.
func (p *pair) loadUpTo(files int) {
	var statements []string
	for ; p.rows < files*rowsPerFile; p.rows += rowsPerFile {
		statements = append(statements, insertValues(p.rows, rowsPerFile))
		p.conn.Do(statements[len(statements)-1])
	}
	p.peer.run(statements...)
	syncDisk(p.t)
}

func (p *pair) sum() sample {
	const sql = "SELECT sum(id) FROM events"
	return p.compare(5, strconv.Itoa(p.rows*(p.rows-1)/2), sql, sql)
}

func (p *pair) oneFile() sample {
	const sql = "SELECT account FROM events WHERE id = 42"
	return p.compare(21, "42", sql, sql)
}

// findOrphans lays one old orphan beside every tenth file.
func (p *pair) findOrphans() sample {
	orphans, old := p.rows/rowsPerFile/10, time.Now().AddDate(-1, 0, 0)
	for _, pattern := range []string{filepath.Join(p.dir, "storage", "public", "events-*"), filepath.Join(p.peer.dir, "files", "main", "events")} {
		folders, _ := filepath.Glob(pattern)
		if len(folders) != 1 {
			p.t.Fatalf("%s matches %q", pattern, folders)
		}
		for i := range orphans {
			path := filepath.Join(folders[0], fmt.Sprintf(fileName, uint32(i*scatter), i))
			testlake.Must(p.t, os.WriteFile(path, nil, 0o600))
			testlake.Must(p.t, os.Chtimes(path, old, old))
		}
	}
	return p.compare(5, strconv.Itoa(orphans), "SELECT metastore.remove_orphan_files(dry_run => true)",
		"SELECT count(*) FROM ducklake_delete_orphaned_files('lake', dry_run => true, older_than => now() - interval '1 day')")
}

// expireHistory leaves only the last of some loads readable.
func (p *pair) expireHistory(loads int) sample {
	p.loadUpTo(loads)
	// DuckLake's first snapshot is of the empty lake, which is no version of the table.
	return p.compare(1, strconv.Itoa(loads), "SELECT snapshots_expired FROM metastore.expire_history(older_than => now())",
		"SELECT count(*) - 1 FROM ducklake_expire_snapshots('lake', older_than => now())")
}
