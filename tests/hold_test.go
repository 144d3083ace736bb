package tests

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

func TestHoldCannotBeEscaped(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE USER owner PASSWORD '%s'; CREATE SCHEMA held AUTHORIZATION owner; CREATE SCHEMA free AUTHORIZATION owner", testlake.Password)
	owner := l.ConnectAs("owner")
	owner.Do("CREATE TABLE held.t USING parquet AS SELECT 1 AS n")
	rows := c.Int("SELECT operation_id FROM metastore.expire_snapshot(now(), keep_history => true)")
	history := c.Int("SELECT operation_id FROM metastore.expire_history(retain_last => 1)")
	c.Do("SELECT metastore.set_option('gc_enabled', 'false', 'held')")
	owner.Fails("55000", "ALTER TABLE held.t SET SCHEMA free")
	owner.Fails("55000", "SELECT metastore.rename_table('held.t', 'free.t')")
	// Undoing the second expires nothing, and undoing the first would.
	c.Want("1", "SELECT metastore.undo_expire(%d)", history)
	c.Fails("55000", "SELECT metastore.undo_expire(%d)", rows)
	c.Do("SELECT metastore.reset_option('gc_enabled', 'held'), metastore.undo_expire(%d)", rows)
	owner.Do("ALTER TABLE held.t SET SCHEMA free")
}

func TestNewHoldStopsARunningSweep(t *testing.T) {
	t.Parallel()
	for _, hold := range []string{
		"SELECT metastore.set_option('gc_enabled', 'false', table_name => 't')",
		"SELECT metastore.set_option('gc_enabled', 'false', 'held'); ALTER TABLE t SET SCHEMA held",
	} {
		l := testlake.StartFaulty(t)
		sweeper, admin := l.Connect(), l.Connect()
		admin.Do("CREATE SCHEMA held; CREATE TABLE t USING parquet WITH (partition_by = 'n') AS SELECT generate_series(1, 5) AS n")
		admin.Do("CREATE TABLE u USING parquet AS TABLE t")
		admin.Do("SELECT metastore.expire_snapshot(now())")
		var deletions atomic.Int64
		reached := make(chan struct{})
		l.SetHook(func(ctx context.Context, call faulty.Call) error {
			if call.Op == faulty.Delete && !call.After && deletions.Add(1) == 3 {
				close(reached)
				<-ctx.Done()
			}
			return nil
		})
		swept := background(sweeper, "SELECT metastore.delete_expired_files()")
		<-reached
		admin.Do(hold)
		if code := <-swept; code != "" {
			t.Fatalf("the sweep failed with %s", code)
		}
		wantFiles(l, 3) // of t, while those of u still go
		admin.Want("3", "SELECT count(*) FROM pga_files_scheduled_for_deletion")
	}
}

// The server's memory knows nothing of these tags and holds.
func TestSweepBelievesTheCatalogsRows(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("SELECT metastore.expire_snapshot(now())")
	for _, row := range []string{
		"pga_tag SELECT 'x', table_id, 1, now(), NULL FROM pga_table", "pga_option VALUES ('gc_enabled', 'false', 0, NULL)",
		"pga_option SELECT 'gc_enabled', 'false', schema_id, NULL FROM pga_table", "pga_option SELECT 'gc_enabled', 'false', table_id, NULL FROM pga_table",
	} {
		tamper(l, "DELETE FROM pga_tag; DELETE FROM pga_option; INSERT INTO %s", row)
		c.Want("held", "SELECT status FROM metastore.delete_expired_files()")
	}
	wantFiles(l, 1)
}

func TestVersionThatHasLostRowsIsAnError(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; SELECT metastore.create_tag('first')")
	c.Do("INSERT INTO t VALUES (2)")
	c.Do("SELECT metastore.expire_history(retain_last => 1)")
	tamper(l, "DELETE FROM pga_data_file WHERE begin_snapshot = 1")
	c = l.Start().Connect()
	c.Do("ANALYZE")
	for _, from := range []string{"t", "t WHERE n > 0", "metastore.table_at('t', tag => 'first')", "metastore.table_at('t', 2) WHERE n = 2"} {
		c.Fails("XX001", "SELECT * FROM "+from)
		c.Fails("XX001", "SELECT count(*) FROM "+from)
	}
	c.Want("lost_rows\nlost_rows", "SELECT problem FROM metastore.verify()")
}

func TestNextSweepTakesUpOneWhoseJournalFailed(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	_, bytes := queueEvents(c)
	var mend func()
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete && mend == nil {
			mend = sabotage(l, "pga_file_origin")
		}
		return nil
	})
	if _, err := c.Try(sweepSQL); err == nil {
		t.Fatal("the sweep did not fail")
	}
	mend()
	c.Want("inflight", "SELECT state FROM metastore.operations WHERE kind = 'delete_expired_files'")
	c.Want(c.Do("SELECT metastore.delete_expired_files(dry_run => true)"), sweepSQL)
	wantSwept(l, c, bytes)
}

// While a step is at a storage, another connection takes the writer lock.
func TestUpkeepHoldsNoLockWhileItUsesFiles(t *testing.T) {
	t.Parallel()
	for _, call := range []string{
		"checkpoint()", "merge_adjacent_files()", "expire_snapshot('[2]')", "erase_rows('t', 'n = 1')", "publish_iceberg('t')",
		"remove_orphan_files()", "verify(checksums => true)",
	} {
		l := testlake.StartFaulty(t)
		c, other := l.Connect(), l.Connect()
		c.Do("CREATE TABLE t (n int) USING parquet; CREATE TABLE log (n int) USING parquet")
		c.Do("INSERT INTO t VALUES (1), (2)")
		l.Advance(48 * time.Hour)
		c.Do("INSERT INTO t VALUES (3)")
		c.Do("SELECT metastore.merge_adjacent_files(), metastore.publish_iceberg('t')")
		c.Do("INSERT INTO t VALUES (4)")
		c.Do(`SELECT metastore.set_option(name, value) FROM (VALUES ('retire_older_than', '1 day'), ('auto_compact', 'true'),
			('retain_last', '1'), ('delete_older_than', '1 day'), ('orphan_older_than', '1 day')) o(name, value)`)
		other.Do("SET lock_timeout = '5s'")
		var mu sync.Mutex
		calls := 0
		l.SetHook(func(_ context.Context, use faulty.Call) error {
			mu.Lock()
			defer mu.Unlock()
			calls++
			if _, err := other.Try("BEGIN; LOCK log; ROLLBACK"); err != nil {
				t.Errorf("%s, at %s: %v", call, use.Op, err)
			}
			return nil
		})
		c.Do("SELECT metastore." + call)
		l.SetHook(nil)
		if calls == 0 {
			t.Errorf("%s used no file", call)
		}
		wantSound(c)
	}
}

// Its retirement and its compaction are two versions, and must count as one.
func TestCheckpointKeepsAsMuchHistoryAsOneChangeWould(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	l.Advance(48 * time.Hour)
	c.Do("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
	c.Do("SELECT metastore.set_option('retire_older_than', '1 day'), metastore.set_option('auto_compact', 'true'), metastore.set_option('retain_last', '2')")
	c.Do("SELECT metastore.checkpoint()")
	c.Want("", "SELECT * FROM metastore.checkpoint()")
	c.Want("3", "SELECT count(*) FROM metastore.table_at('t', 2)")
	c.Want("2", "SELECT count(*) FROM metastore.history WHERE NOT expired")
}

func TestCursorHoldsOnlyItsTables(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, reader := l.Connect(), l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE TABLE u USING parquet AS TABLE t")
	reader.Do("BEGIN; DECLARE c CURSOR FOR TABLE t")
	c.Do("SELECT metastore.expire_snapshot(now())")
	c.Want("public.t|held\npublic.u|deleted", "SELECT table_name, status FROM metastore.delete_expired_files() ORDER BY 1")
	reader.Want("1", "FETCH ALL FROM c")
}
