package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

const (
	sweepSQL   = "SELECT metastore.delete_expired_files()"
	sweepsSQL  = " FROM metastore.operations WHERE kind = 'delete_expired_files'"
	queuedSQL  = "SELECT count(*) FROM pga_files_scheduled_for_deletion"
	sweptFiles = 6
)

// queueEvents loads events, and expires all but its last load. It returns the
// queued files in the order of their deletion, and their size.
func queueEvents(c *testlake.Conn) (paths []string, bytes int64) {
	c.T.Helper()
	ids := loadEvents(c, sweptFiles+1)
	c.Do("SELECT metastore.expire_snapshot(snapshot_time) FROM pga_snapshot WHERE snapshot_id = %d", ids[sweptFiles])
	paths = strings.Split(c.Do("SELECT path FROM metastore.delete_expired_files(dry_run => true)"), "\n")
	for _, path := range paths {
		info, err := os.Stat(path)
		testlake.Must(c.T, err)
		bytes += info.Size()
	}
	return paths, bytes
}

// wantSwept checks that all that queueEvents queued is gone, and is counted once.
func wantSwept(l *testlake.Lake, c *testlake.Conn, bytes int64) {
	l.T.Helper()
	wantFiles(l, 1)
	all := fmt.Sprintf("%d|%d", sweptFiles, bytes)
	c.Want(all, "SELECT sum(files_done), sum(bytes_done)"+sweepsSQL)
	c.Want(all, "SELECT count(*), sum(file_size_bytes) FROM metastore.deleted_files")
	c.Want("0", "SELECT count(*)"+sweepsSQL+" AND state <> 'completed'")
	c.Want("0|1|1", "SELECT (%s), (SELECT count(*) FROM pga_data_file), count(*) FROM pga_file_column_statistics", queuedSQL)
	c.Want("100|600|699", "SELECT count(id), min(id), max(id) FROM events")
	c.Want("100|600|699", "SELECT record_count, min_value, max_value FROM pga_table_stats JOIN pga_table_column_stats USING (table_id)")
	c.Want("0", sweepSQL)
}

func TestRunningQueryKeepsItsFiles(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	reader, admin := l.Connect(), l.Connect()
	loadEvents(admin, 4)
	// The result is far more than a socket buffers, so the query waits for its client.
	rows, err := reader.Query(t.Context(), "SELECT id, repeat('x', 200) FROM events, generate_series(1, 500)")
	if testlake.Must(t, err); !rows.Next() {
		t.Fatal(rows.Err())
	}
	admin.Want("4", "SELECT metastore.expire_snapshot(now())")
	admin.Want("0", sweepSQL)
	admin.Noticed("WARNING", "may still read it")
	wantFiles(l, 4)
	count := 1
	for rows.Next() {
		count++
	}
	if rows.Err() != nil || count != 400*500 {
		t.Fatalf("got %d rows and error %v", count, rows.Err())
	}
	admin.Want("4", sweepSQL)
	wantFiles(l, 0)
}

func TestPausedPortalKeepsItsFiles(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	reader, admin := l.Connect(), l.Connect()
	loadEvents(admin, 2)
	reader.Do("BEGIN")
	exchange(reader, "0 ... T", bound("p", "SELECT id FROM events WHERE id % 100 = 0", fetch("p", 1))...)
	admin.Want("2", "SELECT metastore.expire_snapshot(now())")
	reader.Want("0", "SELECT count(id) FROM events")
	admin.Want("held\nheld", "SELECT status FROM metastore.delete_expired_files()")
	exchange(reader, "100 <SELECT 1> T", fetch("p", 0))
	admin.Want("2", sweepSQL)
}

func TestUndeletableFileBlocksNoOther(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	paths, bytes := queueEvents(c)
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete && strings.HasSuffix(paths[1], string(call.Keys[0])) {
			return errors.New("the disk says no")
		}
		return nil
	})
	c.Want("5", sweepSQL)
	c.Noticed("WARNING", "the disk says no")
	wantFiles(l, 2)
	if message := c.Fails("58030", sweepSQL); !strings.Contains(message, "the disk says no") {
		t.Errorf("the error does not name its cause: %s", message)
	}
	c.Do("BEGIN; %s; COMMIT", sweepSQL)
	c.Noticed("WARNING", "the disk says no")
	c.Want("3|t", "SELECT attempts, last_error LIKE '%the disk says no' FROM pga_files_scheduled_for_deletion")
	l.SetHook(nil)
	c.Want("1", sweepSQL)
	wantSwept(l, c, bytes)
}

// stallSweep starts a sweep, and returns when it has deleted two files and hangs
// on the third.
func stallSweep(l *testlake.Lake, c *testlake.Conn) <-chan error {
	l.T.Helper()
	var tried atomic.Int64
	l.SetHook(func(ctx context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete && !call.After && tried.Add(1) > 2 {
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	})
	ended := inBackground(c, sweepSQL)
	testlake.Eventually(l.T, "the sweep stalls", func() bool { return tried.Load() > 2 })
	l.SetHook(nil)
	return ended
}

func TestCancelledSweepKeepsWhatItDid(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c, other := l.Connect(), l.Connect()
	_, bytes := queueEvents(c)
	ended := stallSweep(l, c)
	other.Want("inflight", "SELECT state"+sweepsSQL)
	// It holds no lock, and no second sweep takes its files.
	other.Want("0", sweepSQL)
	other.Noticed("WARNING", "is deleting it")

	cancelQuery(c, ended)
	testlake.Eventually(t, "the sweep is recorded", func() bool { return other.Do("SELECT state"+sweepsSQL) == "completed" })
	other.Want("6|2|t", "SELECT files_total, files_done, error IS NOT NULL"+sweepsSQL)
	other.Want("4", queuedSQL)
	wantFiles(l, 5)
	other.Want("4", sweepSQL)
	wantSwept(l, other, bytes)
}

func TestStoppedServerFinishesItsSweep(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	_, bytes := queueEvents(c)
	ended := stallSweep(l, c)
	l.Stop()
	if err := <-ended; err == nil {
		t.Error("an interrupted sweep reported success")
	}
	wantFiles(l, 5)
	wantSwept(l, l.Start().Connect(), bytes)
}

func TestKilledServerFinishesItsSweep(t *testing.T) {
	for steps, state := range []string{"requested", "inflight"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			for pause := 50 * time.Millisecond; !killSweep(t, steps, state, pause); pause *= 2 {
				if pause > 10*time.Second {
					t.Fatal("the sweep was never caught in this state")
				}
			}
		})
	}
}

// killSweep kills the real binary when a sweep has taken some steps after its
// request. Each step needs the writer lock, which goes to those who wait in turn, so
// a transaction that has had a pause to join the line stops the sweep there. It
// reports false if the pause was too short.
func killSweep(t *testing.T, steps int, state string, pause time.Duration) bool {
	l := testlake.New(t)
	server := testlake.Spawn(t, l.Dir)
	watcher, holder := server.Connect(), server.Connect()
	paths, bytes := queueEvents(watcher)
	last, err := os.ReadFile(paths[sweptFiles-1])
	testlake.Must(t, err)
	holder.Want("6", "BEGIN; "+sweepSQL)
	var commits []<-chan error
	for range steps + 1 {
		next := server.Connect()
		locked := inBackground(next, "BEGIN; SELECT metastore.expire_snapshot('[]')")
		time.Sleep(pause)
		commits = append(commits, inBackground(holder, "COMMIT"))
		testlake.Must(t, <-locked)
		holder = next
	}
	caught := watcher.Do("SELECT state"+sweepsSQL) == state && watcher.Int(queuedSQL) == sweptFiles
	if caught && state == "inflight" {
		testlake.Eventually(t, "the files are deleted", func() bool { return len(l.Files()) == 1 })
	}
	server.Kill()
	for _, commit := range commits {
		if err := <-commit; testlake.Code(err) != "" { // without a code, its server died first
			t.Error(err)
		}
	}
	if !caught {
		return false
	}
	// With one file back, the kill is as if it had come just before that deletion.
	testlake.Must(t, os.WriteFile(paths[sweptFiles-1], last, 0o600))

	c := testlake.Spawn(t, l.Dir).Connect()
	wantSwept(l, c, bytes)
	c.Want(map[string]string{"requested": "6", "inflight": "1"}[state], "SELECT count(*) FROM metastore.deleted_files WHERE status = 'deleted'")
	return true
}

// The version that a transaction has already made of a table must not count as
// seeing the files that its expiry removes.
func TestExpiryAfterAWriteInOneTransaction(t *testing.T) {
	for _, earlier := range []struct {
		sql          string
		queued, kept int
	}{
		{"INSERT INTO events VALUES (1000)", 1, 3},
		{"SELECT metastore.add_column('events', 'note', 'varchar')", 1, 2},
		{"SELECT metastore.expire_snapshot('[3]')", 2, 1},
	} {
		t.Run(earlier.sql, func(t *testing.T) {
			t.Parallel()
			l := testlake.Start(t)
			c := l.Connect()
			first := loadEvents(c, 3)[0]
			c.Do("BEGIN; " + earlier.sql)
			c.Want("1", "SELECT metastore.expire_snapshot('[%d]', dry_run => true)", first)
			c.Want("1", "SELECT metastore.expire_snapshot('[%d]')", first)
			c.Do("COMMIT")
			c.Want(fmt.Sprint(earlier.queued), sweepSQL)
			wantFiles(l, earlier.kept)
			c.Want("0", "SELECT count(id) FROM events WHERE id < 100")
		})
	}
}
