package tests

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

const (
	scheduleBackups = "SELECT metastore.set_option('backup_to', '%s'), metastore.set_option('backup_every', '1 hour')"
	queueAFile      = "TRUNCATE t; INSERT INTO t VALUES (1); SELECT metastore.expire_history(retain_last => 1)"
	sweepNow        = "SELECT metastore.delete_expired_files()"
)

// backedUp starts a lake with a table, a stopped clock, and a first hourly backup in a folder.
func backedUp(t *testing.T) (l *testlake.Lake, c *testlake.Conn, place string) {
	t.Helper()
	l = testlake.NewFaulty(t)
	l.Config.HTTP = "127.0.0.1:0"
	l.SetClock(time.Unix(1_000_000, 0))
	c, place = l.Start().Connect(), l.Root+"/back ups"
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do(scheduleBackups, place)
	return l, c, place
}

// backupsIn returns the paths of the backups in a folder, the oldest first.
func backupsIn(t *testing.T, place string) []string {
	t.Helper()
	paths, err := filepath.Glob(place + "/backup-0*.duckdb")
	testlake.Must(t, err)
	return paths
}

func backupNumbers(t *testing.T, place string) string {
	t.Helper()
	var numbers []string
	for _, path := range backupsIn(t, place) {
		numbers = append(numbers, strings.TrimLeft(strings.Split(filepath.Base(path), "-")[1], "0"))
	}
	return strings.Join(numbers, " ")
}

func wantBackups(t *testing.T, place, numbers string) {
	t.Helper()
	if got := backupNumbers(t, place); got != numbers {
		t.Fatalf("the backups are %q, want %q", got, numbers)
	}
}

func awaitBackups(t *testing.T, place, numbers string) {
	t.Helper()
	testlake.Eventually(t, "the backups are "+numbers, func() bool { return backupNumbers(t, place) == numbers })
}

func awaitFailedBackup(c *testlake.Conn, cause string) {
	c.T.Helper()
	testlake.Eventually(c.T, "a backup has failed with "+cause, func() bool {
		return c.Int("SELECT count(*) FROM metastore.operations WHERE kind = 'backup' AND error LIKE '%%%s%%'", cause) > 0
	})
}

func TestScheduledBackupsRemoveOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	l, c, place := backedUp(t)
	first := filepath.Base(backupsIn(t, place)[0])
	if info, err := os.Stat(place + "/" + first); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup is %v, %v", info, err)
	}
	foreign := []string{l.Write("back ups/notes.txt", ""), l.Write("back ups/kept/"+first, ""), l.Write("back ups/"+first+".bak", "")}
	killed := l.Write("back ups/.dredge-tmp/dredge-write-1/catalog.duckdb", "half")
	c.Do("SELECT metastore.backup('%s/monday.duckdb')", place)
	for _, numbers := range []string{"1 2", "2 3"} {
		l.Advance(time.Hour)
		awaitBackups(t, place, numbers)
	}
	l.Advance(-day)
	awaitBackups(t, place, "3 4")

	c = l.Start().Connect()
	foreign = append(foreign, place+"/monday.duckdb", l.Write("back ups/backup-90000000-19700101T000000Z-"+uuid.NewString()+"-00000000.duckdb", ""))
	c.Do("SELECT metastore.set_option('backup_retain', '1')")
	wantBackups(t, place, "5")
	for _, path := range foreign {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	if _, err := os.Stat(killed); err == nil {
		t.Error("what a killed backup left is still there")
	}
}

func TestSweepRenewsABackupThatNeedsItsFiles(t *testing.T) {
	t.Parallel()
	l, c, place := backedUp(t)
	var atDeletion atomic.Value
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete && strings.HasSuffix(string(call.Keys[0]), ".parquet") {
			atDeletion.Store(backupNumbers(t, place))
		}
		return nil
	})
	sweep := func(backups string) {
		t.Helper()
		c.Want("1", sweepNow)
		if got := atDeletion.Load(); got != backups {
			t.Fatalf("the file went when the backups were %q, want %q", got, backups)
		}
	}
	c.Do(queueAFile)
	sweep("1 2")

	c.Do(queueAFile)
	l.Advance(time.Hour)
	awaitBackups(t, place, "2 3")
	c.Do("CREATE TABLE other USING parquet AS SELECT 1 AS n")
	sweep("2 3")

	c.Do("SELECT metastore.create_tag('kept', 't');" + queueAFile)
	l.Advance(time.Hour)
	awaitBackups(t, place, "3 4")
	c.Do("SELECT metastore.drop_tag('kept')")
	sweep("4 5")

	c.Do(queueAFile)
	c = l.Start().Connect()
	sweep("5 6")
}

func TestFailingBackupOnlyWarnsAndIsSeen(t *testing.T) {
	t.Parallel()
	l, c, place := backedUp(t)
	c.Do("SELECT metastore.set_option('backup_retain', '1')")
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Put && strings.HasPrefix(string(call.Keys[0]), "backup-") {
			return syscall.ENOSPC
		}
		return nil
	})
	l.Advance(time.Hour)
	awaitFailedBackup(c, "no space")
	c.Do(queueAFile)
	c.Want("1", sweepNow)
	c.Noticed("WARNING", "could not renew the scheduled backup")
	wantBackups(t, place, "1")
	_, metrics := get(t, "http://"+l.Server.HTTPAddr().String()+"/metrics")
	if !strings.Contains(metrics, "dredge_last_backup_timestamp_seconds 1e+06\n") || !strings.Contains(metrics, `dredge_failed_runs_total{kind="backup"}`) ||
		strings.Contains(metrics, `dredge_failed_runs_total{kind="backup"} 0`) {
		t.Errorf("the metrics hide the failure:\n%s", metrics)
	}
	l.SetHook(nil)
	l.Advance(time.Minute)
	awaitBackups(t, place, "2")

	// As if its volume were not mounted.
	testlake.Must(t, errors.Join(os.RemoveAll(place), os.Mkdir(place, 0o700)))
	l.Advance(time.Hour)
	awaitFailedBackup(c, "no marker")
	c.Do("SELECT metastore.adopt_backups()")
	wantBackups(t, place, "1")
}

func TestStalledBucketHoldsUpNoSweepAndNoWriter(t *testing.T) {
	t.Parallel()
	server, l := s3test.Fake(t), testlake.Start(t)
	c, writer := l.Connect(), l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("SELECT metastore.set_option('backup_endpoint', '%s'), metastore.set_option('backup_path_style', 'on')", server.URL)
	c.Do(scheduleBackups, "s3://lake/backups")
	var stalled atomic.Bool
	server.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		stalled.Store(true)
		<-r.Context().Done()
	})
	c.Do(queueAFile)
	swept := make(chan string)
	go func() {
		count, _ := c.Try(sweepNow)
		swept <- count
	}()
	testlake.Eventually(t, "the backup stalls", stalled.Load)
	writer.Do("SET lock_timeout = '5s'; CREATE TABLE other (n int)")
	if count := <-swept; count != "1" {
		t.Fatalf("the sweep deleted %q files", count)
	}
	c.Noticed("WARNING", "taking too long")
	c.Do("SELECT metastore.set_option('backup_to', '%s/backups')", l.Root)
	wantBackups(t, l.Root+"/backups", "1")
}

func TestSweepsDoNotEachWaitForASlowFailure(t *testing.T) {
	t.Parallel()
	l, c, _ := backedUp(t)
	var attempts atomic.Int64
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op != faulty.Read || call.Keys[0] != ".dredge-backups" {
			return nil
		}
		attempts.Add(1)
		time.Sleep(time.Second)
		return errors.New("no answer")
	})
	for range 2 {
		c.Do(queueAFile)
		c.Want("1", sweepNow)
		c.Noticed("WARNING", "no answer")
	}
	if attempts.Load() != 1 {
		t.Errorf("there were %d attempts", attempts.Load())
	}
}

func TestBackupWaitsForNoTransaction(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	// Large enough that the engine would checkpoint the copy as it commits.
	c.Do("CREATE TABLE h (n int PRIMARY KEY, s text); INSERT INTO h SELECT n, repeat(md5(n::text), 5) FROM generate_series(1, 150000) n")
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		if _, err := c.Try("SELECT metastore.backup('%s/backup')", l.Root); err != nil {
			t.Error(err)
		}
	}()
	testlake.Eventually(t, "the copy has begun", func() bool {
		drafts, _ := filepath.Glob(l.Root + "/.dredge-*/*.draft")
		return len(drafts) > 0 || done.Load()
	})
	open := []*testlake.Conn{l.Connect(), l.Connect()}
	for i, other := range open {
		other.Do("BEGIN; INSERT INTO h VALUES (%d)", -i)
	}
	testlake.Eventually(t, "the backup has ended", done.Load)
	for _, other := range open {
		other.Do("COMMIT")
	}
	c = restored(t, l.Root+"/backup").Connect()
	c.Want("150000|1", "SELECT count(*), min(n) FROM h")
	c.Fails("23505", "INSERT INTO h VALUES (77777)")
}

func TestOnlyOneDataFolderOwnsTheBackups(t *testing.T) {
	t.Parallel()
	l, _, place := backedUp(t)
	stranger := testlake.Start(t).Connect()
	stranger.Do(scheduleBackups, place)
	stranger.Noticed("WARNING", "backups of another catalog")
	stranger.Fails("55000", "SELECT metastore.adopt_backups()")
	stranger.Fails("22023", "SELECT metastore.add_storage('s', '%s')", place)

	l.Stop()
	staging := testlake.New(t)
	testlake.Must(t, os.CopyFS(staging.Dir, os.DirFS(l.Dir)))
	copied := staging.Start().Connect()
	awaitFailedBackup(copied, "a copy of this catalog")
	wantBackups(t, place, "1")
	copied.Fails("25001", "SELECT 1; SELECT metastore.adopt_backups()")
	copied.Do("SELECT metastore.adopt_backups()")
	awaitFailedBackup(l.Start().Connect(), "a copy of this catalog")
	wantBackups(t, place, "1 2")
}

func TestBadBackupOptions(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	l, c := onS3(t, server)
	c.Do("CREATE TABLE t (n int) USING parquet; CREATE ROLE a LOGIN PASSWORD 'secret'; SELECT metastore.add_storage('s', '%s/s')", l.Root)
	testlake.Must(t, os.Symlink(l.Dir, l.Root+"/link"))
	c.Fails("55000", "SELECT metastore.adopt_backups()")
	for _, place := range []string{"", "relative", l.Dir, l.Dir + "/b", l.Root, l.Root + "/s/b", l.Root + "/link/b", l.Root + "/a?b", "s3://lake", "s3://lake/a b+c/b", "s3://u:p@lake"} {
		c.Fails("22023", "SELECT metastore.set_option('backup_to', '%s')", place)
	}
	for _, args := range []string{
		"'backup_retain', '0'", "'backup_every', '1 ms'", "'backup_every', '1 day', table_name => 't'", "'backup_retain', '3', schema_name => 'public'",
		"'backup_endpoint', 'http://user:secret@127.0.0.1:1'", "'backup_region', ''", "'unconfirmed_restore', 'x'",
	} {
		c.Fails("22023", "SELECT metastore.set_option(%s)", args)
	}
	c.Fails("0A000", "SELECT metastore.set_option('backup_to', 'gs://b')")
	c.Do("SELECT metastore.set_option('backup_to', 's3://lake/b')")
	c.Noticed("NOTICE", "until both")
	c.Fails("22023", "SELECT metastore.add_storage('x', 's3://lake/b/x', endpoint => '%s', path_style => true)", server.URL)

	other := testlake.Start(t)
	c.Do(scheduleBackups, other.Dir+"/storage/b")
	c.Noticed("WARNING", "overlaps")

	c.Fails("42501", "SELECT metastore.backup('s3://lake/a b+c/public/copy')")
	c.Fails("42602", "SELECT metastore.backup('s3://lake/b/')")
	c.Fails("22023", "SELECT metastore.backup('%s/copy', region => 'x')", l.Root)
	for _, call := range []string{"backup('s3://lake/x')", "adopt_backups()", "confirm_restore(true)"} {
		l.ConnectAs("a").Fails("42501", "SELECT metastore.%s", call)
	}
}
