package tests

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

// mostAttempts is three without the writer lock, and five with it.
const mostAttempts = 8

// An erasure runs again if a queued file goes while it reads, and no lock prevents that.
func TestStatementThatAlwaysConflictsFails(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (n int) USING parquet; " + strings.Repeat("INSERT INTO t VALUES (1), (3); ", 2*mostAttempts))
	queued := strings.Split(c.Do("SELECT path FROM metastore.list_files('t')"), "\n")
	c.Do("TRUNCATE t")
	c.Do("SELECT metastore.expire_snapshot(now(), 't')")
	var attempts atomic.Int64
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op != faulty.Fetch || !strings.HasSuffix(string(call.Keys[0]), ".parquet") {
			return nil
		}
		if err := os.Remove(queued[attempts.Add(1)-1]); err != nil {
			t.Error(err)
		}
		return syscall.ENOENT
	})
	c.Fails("40001", "SELECT * FROM metastore.erase_rows('t', 'n = 2')")
	if attempts.Load() != mostAttempts {
		t.Errorf("it made %d attempts", attempts.Load())
	}
	l.Connect().Do("SET lock_timeout = '10s'; INSERT INTO t VALUES (4)")
}

func TestCheckpointThatAlwaysConflictsFails(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (n int) USING parquet; " + strings.Repeat("INSERT INTO t VALUES (1); ", 12))
	c.Do("SELECT metastore.set_option('auto_compact', 'true')")
	var attempts atomic.Int64
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Put && attempts.Add(1) <= 2*mostAttempts {
			return lake.ErrRunAgain
		}
		return nil
	})
	if _, err := c.Try("SELECT * FROM metastore.checkpoint()"); err == nil || attempts.Load() != mostAttempts {
		t.Errorf("it made %d attempts, and ended with %v", attempts.Load(), err)
	}
	l.Connect().Want("12", "SET lock_timeout = '10s'; LOCK TABLE t; SELECT count(*) FROM t")
}

// A small INSERT is over before it could notice a cancel, as is a Bind.
func TestCancelEndsABatchOfShortStatements(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, other := l.Connect(), l.Connect()
	c.Do("CREATE TABLE t (n int) USING parquet")
	frontend := c.PgConn().Frontend()
	send := func(messages ...pgproto3.FrontendMessage) {
		for _, m := range messages {
			frontend.Send(m)
		}
		testlake.Must(t, frontend.Flush())
	}
	insert := []pgproto3.FrontendMessage{&pgproto3.Parse{Query: "INSERT INTO t VALUES (1)"}, &pgproto3.Bind{}, &pgproto3.Execute{}}
	await := func(last func(pgproto3.BackendMessage) bool) (failure error) {
		for {
			m, err := frontend.Receive()
			testlake.Must(t, err)
			if e, ok := m.(*pgproto3.ErrorResponse); ok {
				failure = pgconn.ErrorResponseToPgError(e)
			}
			if last(m) {
				return failure
			}
		}
	}
	finish := func() error {
		other.Want("t", "SELECT pg_cancel_backend(%d)", c.PgConn().PID())
		send(append(slices.Clone(insert), &pgproto3.Sync{})...)
		return await(isA[*pgproto3.ReadyForQuery])
	}

	send(append(slices.Clone(insert), &pgproto3.Close{ObjectType: 'P'})...)
	testlake.Eventually(t, "the first statement has run", func() bool {
		return other.Int("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT%%'") == 1
	})
	if err := finish(); testlake.Code(err) != "57014" {
		t.Fatalf("the batch ended with %v", err)
	}
	other.Want("0", "SELECT count(*) FROM t")

	// A client that has had its answers has nothing to cancel.
	testlake.Must(t, finish())
	send(append(slices.Clone(insert), &pgproto3.Flush{})...)
	testlake.Must(t, await(isA[*pgproto3.CommandComplete]))
	testlake.Must(t, finish())
	other.Want("3", "SELECT count(*) FROM t")
}

func isA[T pgproto3.BackendMessage](m pgproto3.BackendMessage) bool {
	_, ok := m.(T)
	return ok
}
