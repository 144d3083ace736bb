package tests

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

func TestSchedulerSurvivesRestartsAndRecordsFailures(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	runs := func(want string) {
		t.Helper()
		testlake.Eventually(t, "the scheduler has made the runs "+want, func() bool {
			return c.Do(`SELECT count(*), count(error), (SELECT count(*) FROM pga_schedule WHERE last_run = now())
				FROM metastore.operations WHERE kind = 'checkpoint' AND role_name = 'scheduler'`) == want+"|1"
		})
	}
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("UPDATE t SET n = 2")
	l.Advance(time.Minute)
	c.Do("SELECT metastore.set_option(name, value) FROM (VALUES ('retain_last', '1'), ('delete_older_than', '30 minutes'), ('checkpoint_every', '1 hour')) o(name, value)")
	runs("1|0")

	c = l.Start().Connect()
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete {
			return errors.New("injected")
		}
		return nil
	})
	time.Sleep(600 * time.Millisecond) // time enough for a run that is not due
	runs("1|0")
	l.Advance(time.Hour)
	runs("2|1")
	l.SetHook(nil)
	l.Advance(time.Hour)
	runs("3|1")
	if files := l.Files(); len(files) != 1 {
		t.Errorf("got %v, want only the current file", files)
	}
}

func TestLargeWritesSplitAndStaySplit(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("SELECT metastore.set_option('target_file_size', '200kB')")
	for _, with := range []string{"", "WITH (partition_by = 'k')"} {
		c.Do("DROP TABLE IF EXISTS t; CREATE TABLE t (n int, k int, s text) USING parquet %s", with)
		for i := range 3 {
			c.Do("INSERT INTO t SELECT n, n %% 2, md5(n::text) FROM generate_series(%d, %d) n", i*30_000, i*30_000+29_999)
		}
		c.Do("SELECT metastore.merge_adjacent_files('t')")
		c.Want("0", "SELECT metastore.merge_adjacent_files('t')")
		c.Want("t|t|90000", "SELECT count(*) > 5, max(file_size_bytes) < 400000, sum(record_count) FROM metastore.list_files('t')")
	}
	wantSound(c)
}

func TestVerifyFindsDamage(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
	files := l.Files()
	content, err := os.ReadFile(files[0])
	testlake.Must(t, err)
	content[10]++
	testlake.Must(t, errors.Join(os.WriteFile(files[0], content, 0o644), os.Truncate(files[1], 10)))
	conn, err := l.Server.Lake.Catalog.Connect()
	testlake.Must(t, err)
	defer conn.Close()
	testlake.Must(t, conn.Do("UPDATE pga_table_stats SET record_count = 7; UPDATE pga_table_column_stats SET max_value = '1'"))

	c.Want("wrong_statistics\nwrong_statistics\nwrong_size", "SELECT problem FROM metastore.verify()")
	c.Do("ANALYZE")
	c.Want("wrong_checksum\nwrong_size", "SELECT problem FROM metastore.verify('t', checksums => true)")
}

func TestProgressShowsWhileASweepRuns(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	sweeper, watcher := l.Connect(), l.Connect()
	sweeper.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	sweeper.Do("SELECT metastore.expire_snapshot(now())")
	var seen string
	l.SetHook(func(_ context.Context, call faulty.Call) (err error) {
		if call.Op == faulty.Delete && !call.After {
			seen, err = watcher.Try("SELECT state, files_done, files_total FROM metastore.operations WHERE kind = 'delete_expired_files'")
			time.Sleep(3500 * time.Millisecond) // longer than the time between notices
		}
		return err
	})
	sweeper.Want("1", "SELECT metastore.delete_expired_files()")
	sweeper.Noticed("NOTICE", "0 of 1 file deleted")
	if seen != "inflight|0|1" {
		t.Errorf("a second connection saw %q", seen)
	}
}
