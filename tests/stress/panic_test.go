package stress

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

func panicAt(op faulty.Op) testlake.Hook {
	return func(_ context.Context, call faulty.Call) error {
		if call.Op == op {
			panic("on purpose")
		}
		return nil
	}
}

func TestPanicEndsOneStatement(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet WITH (partition_by = 'n') AS SELECT generate_series(1, 20) AS n")
	c.Do("DELETE FROM t WHERE n > 18; SELECT metastore.expire_history(retain_last => 1)")
	for op, statement := range map[faulty.Op]string{
		faulty.Put:    "UPDATE t SET n = 0; SELECT 1",            // in the session, with the writer lock
		faulty.Stat:   "SELECT metastore.verify()",               // in workers
		faulty.Delete: "SELECT metastore.delete_expired_files()", // in the sweeper
	} {
		l.SetHook(panicAt(op))
		c.Fails("XX000", statement)
		l.SetHook(nil)
		l.Connect().Do("BEGIN; INSERT INTO t VALUES (1); ROLLBACK")
		c.Want("171", "SELECT sum(n) FROM t")
	}
	if strings.Count(l.Log(), "on purpose") != 3 {
		t.Errorf("the log does not have each panic once:\n%s", l.Log())
	}
	if l.Start().Connect().Want("0", "SELECT metastore.verify()"); len(l.Files()) != 18 {
		t.Errorf("the next start did not finish the sweep: %q", l.Files())
	}
}

func TestPanicEndsOneScheduledRun(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
	l.SetHook(panicAt(faulty.Put))
	c.Do("SELECT metastore.set_option('auto_compact', 'true'), metastore.set_option('checkpoint_every', '1 hour')")
	testlake.Eventually(t, "the failure is recorded", func() bool { return c.Int("SELECT count(error) FROM metastore.operations") > 0 })
	l.SetHook(nil)
	l.Advance(2 * time.Hour)
	testlake.Eventually(t, "the next run compacts", func() bool { return c.Int("SELECT file_count FROM metastore.tables") == 1 })
}
