package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

var everyFault = flag.Bool("every-fault", false, "fail every storage call in every way, and not just a sample")

// fault is a way to fail a storage call. Each call is seen twice, so each way is
// tried both in its place and after its success.
type fault struct {
	// diskFull is ENOSPC for a plain error, lasting fails every later call too,
	// and inTransaction puts the statement between BEGIN and COMMIT.
	diskFull, lasting, inTransaction bool
}

// faults returns the ways in which to fail the kth call.
func faults(random *rand.Rand, k int) (all []fault) {
	for _, i := range random.Perm(8) {
		all = append(all, fault{i&1 != 0, i&2 != 0, i&4 != 0})
	}
	switch {
	case *everyFault:
		return all
	case k%3 != 1 || testing.Short() && k != 4:
		return nil
	}
	return all[:1]
}

// job is a statement to fail.
type job struct {
	name, sql string
	deletes   bool
}

func TestEveryStorageCallFails(t *testing.T) {
	t.Parallel()
	fixture := faultFixture(t)
	for _, j := range []job{
		{"load", "INSERT INTO t VALUES (7, 0), (8, 9)", false},
		{"add_files", "SELECT metastore.add_files('t', '" + fixture.Parquet("in.parquet", "SELECT 7 AS id, 9 AS part") + "')", false},
		{"compaction", "SELECT metastore.merge_adjacent_files()", false},
		{"sweep", "SELECT path, status FROM metastore.delete_expired_files()", true},
		{"orphans", "SELECT path, status FROM metastore.remove_orphan_files('t')", true},
	} {
		t.Run(j.name, func(t *testing.T) {
			t.Parallel()
			clean := newTrial(t, fixture, j)
			start := clean.state()
			calls, _ := clean.run(0, fault{})
			end := clean.state()
			if clean.lake.Stop(); clean.err != nil || slices.Equal(start.files, end.files) {
				t.Fatalf("without a fault it changed no file, and gave the error %v", clean.err)
			}
			random := rand.New(rand.NewPCG(1, uint64(calls)))
			for k := 1; k <= calls; k++ {
				for _, f := range faults(random, k) {
					t.Run(fmt.Sprintf("%d/%+v", k, f), func(t *testing.T) { newTrial(t, fixture, j).try(k, f, start, end) })
				}
			}
		})
	}
}

// faultFixture returns a stopped lake with small files, history, a queue and orphans.
func faultFixture(t *testing.T) *testlake.Lake {
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (id int, part int) USING parquet WITH (partition_by = 'part'); INSERT INTO t VALUES (1, 0)")
	c.Do("INSERT INTO t VALUES (2, 0)")
	c.Do("INSERT INTO t VALUES (3, 0), (4, 1)")
	c.Want("2", "SELECT metastore.expire_snapshot('[3]')")
	folder := filepath.Join("data", "storage", c.Do("SELECT path FROM pga_table"))
	for _, name := range []string{"part=0/dredge-%s1.parquet", "dredge-%s2.parquet", "notes-%s"} {
		l.Write(filepath.Join(folder, fmt.Sprintf(name, "00000000-0000-7000-8000-00000000000")), "stray")
	}
	l.Stop()
	return l
}

// trial is one run of a job, on its own copy of the fixture.
type trial struct {
	*testing.T
	job
	lake *testlake.Lake
	conn *testlake.Conn

	rows   string
	err    error
	warned bool
}

func newTrial(t *testing.T, fixture *testlake.Lake, j job) *trial {
	l := testlake.NewFaulty(t)
	testlake.Must(t, os.CopyFS(l.Dir, os.DirFS(fixture.Dir)))
	l.Advance(48 * time.Hour) // which makes the strays old
	return &trial{T: t, job: j, lake: l, conn: l.Start().Connect()}
}

// run runs the job with a fault at the kth call, and returns the number of calls
// and the one that failed.
func (t *trial) run(k int, f fault) (calls int, failed faulty.Call) {
	var mu sync.Mutex
	t.lake.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Entry {
			return nil // a listing fails by whole folders
		}
		mu.Lock()
		defer mu.Unlock()
		if calls++; calls == k {
			failed = call
		}
		switch {
		case calls < k || calls > k && !f.lasting:
			return nil
		case f.diskFull:
			return syscall.ENOSPC
		}
		return errors.New("the disk says no")
	})
	defer t.lake.SetHook(nil)
	if f.inTransaction {
		t.conn.Do("BEGIN")
	}
	t.rows, t.err = t.conn.Try(t.sql)
	notices := t.conn.Notices
	if f.inTransaction {
		t.conn.Do("COMMIT")
		notices = append(notices, t.conn.Notices...)
	}
	t.warned = slices.ContainsFunc(notices, func(n *pgconn.Notice) bool { return n.Severity == "WARNING" })
	return calls, failed
}

// state is what a job may change.
type state struct {
	// tables is the rows of each readable version, and the statistics.
	tables string
	// files and deleted are the names of those on disk, and in the audit trail.
	files, deleted []string
}

func baseNames(paths []string) []string {
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return slices.Sorted(slices.Values(paths))
}

func (t *trial) state() state {
	t.conn.Want("", "SELECT * FROM metastore.verify(checksums => true)")
	var versions []string
	for id := range strings.FieldsSeq(t.conn.Do("SELECT snapshot_id FROM pga_table_version WHERE expired_at IS NULL")) {
		versions = append(versions, fmt.Sprintf("SELECT %[1]s, id FROM metastore.table_at('t', %[1]s)", id))
	}
	return state{
		tables:  t.conn.Do("%s UNION ALL SELECT 0, record_count FROM pga_table_stats ORDER BY 1, 2", strings.Join(versions, " UNION ALL ")),
		files:   baseNames(t.lake.Files()),
		deleted: baseNames(strings.Fields(t.conn.Do("SELECT path FROM metastore.deleted_files"))),
	}
}

func (t *trial) try(k int, f fault, start, end state) {
	calls, failed := t.run(k, f)
	if t.Logf("%+v gave %q and the error %v", failed, t.rows, t.err); calls < k {
		t.Fatalf("there were only %d calls", calls)
	}
	t.checkError(f, failed)
	after := t.state()
	if after.tables != start.tables {
		t.Fatalf("the versions were %q, and are %q", start.tables, after.tables)
	}
	if t.deletes {
		t.checkReport(failed, start, after, end)
	} else {
		t.checkRolledBack(f, start, after)
	}

	t.conn.Do(t.sql)
	final := t.state()
	if final.tables != end.tables || len(final.files) != len(end.files) || t.deletes && !slices.Equal(final.files, end.files) {
		t.Errorf("a retry left %q, and a clean run %q", final, end)
	}
	// An orphan that went with an error is not found again, and so is never counted.
	uncounted := t.name == "orphans" && failed.Op == faulty.Delete && failed.After
	if t.deletes && !uncounted && !slices.Equal(final.deleted, end.deleted) {
		t.Errorf("the audit trail has %q, want %q", final.deleted, end.deleted)
	}
	t.conn.Want(fmt.Sprint(len(final.deleted), "|0"), `
		SELECT coalesce(sum(files_done) FILTER (WHERE kind IN ('delete_expired_files', 'remove_orphan_files')), 0),
		       count(*) FILTER (WHERE state <> 'completed') FROM metastore.operations`)
}

// checkError checks that the client heard of the fault, and in the right way.
func (t *trial) checkError(f fault, failed faulty.Call) {
	if t.err == nil {
		// An empty folder that stays is only logged.
		if !t.deletes || !t.warned && failed.Op != faulty.Prune {
			t.Fatal("the fault was not reported")
		}
		return
	}
	want := "58030"
	if f.diskFull && t.conn.Int("SELECT count(*) FROM metastore.operations WHERE error IS NOT NULL") == 0 {
		want = "53100"
	}
	if testlake.Code(t.err) != want {
		t.Errorf("got %v, want SQLSTATE %s", t.err, want)
	}
}

// checkRolledBack checks that a failed write left no file, or if its storage
// stayed broken, only orphans.
func (t *trial) checkRolledBack(f fault, start, after state) {
	if f.lasting {
		t.conn.Do("SELECT metastore.remove_orphan_files(retain_pattern => 'dredge-00000000-*')")
		after = t.state()
	}
	if !slices.Equal(after.files, start.files) {
		t.Errorf("the files were %q, and are %q", start.files, after.files)
	}
}

// checkReport compares what a deleting call and the audit trail say with the disk.
func (t *trial) checkReport(failed faulty.Call, start, after, end state) {
	for _, name := range start.files {
		gone, recorded := !slices.Contains(after.files, name), slices.Contains(after.deleted, name)
		lostAnswer := failed.Op == faulty.Delete && failed.After && failed.Keys[0].Base() == name
		switch {
		case gone && slices.Contains(end.files, name):
			t.Errorf("%s was deleted, which a clean run keeps", name)
		case recorded != (gone && !lostAnswer):
			t.Errorf("%s is gone: %t; is recorded as deleted: %t", name, gone, recorded)
		case recorded != strings.Contains(t.rows, name+"|deleted") && !strings.Contains(t.rows, name+"|pending"):
			t.Errorf("%s is recorded as deleted: %t, but the call gave %q", name, recorded, t.rows)
		}
	}
}
