package stress

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"go.uber.org/goleak"

	"github.com/dredge/dredge/tests/testlake"
)

// Not parallel, so that every new goroutine is its own.
func TestVanishedClientHoldsNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	l := testlake.Start(t)
	defer l.Stop()
	admin, rival := l.Connect(), l.Connect()
	admin.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE TABLE h (n int PRIMARY KEY); SET lock_timeout = '30s'")
	const frozen, endless = "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t; ", "SELECT * FROM t, generate_series(1, 100000000000) i"
	for name, c := range map[string]struct{ rival, done, running string }{
		"in a transaction":             {done: "BEGIN; INSERT INTO h VALUES (1); UPDATE t SET n = 5; SAVEPOINT s"},
		"in COPY":                      {done: "BEGIN; INSERT INTO t VALUES (5)", running: "COPY t FROM STDIN"},
		"with a cursor":                {done: "BEGIN; DECLARE c CURSOR WITH HOLD FOR " + endless + "; FETCH c"},
		"while rows are sent":          {running: endless},
		"while a load is written":      {running: "INSERT INTO t SELECT n FROM (" + endless + ") e WHERE i < 0"},
		"waiting for the writer lock":  {rival: "LOCK t", running: "UPDATE t SET n = 5"},
		"waiting for a table":          {rival: "LOCK h", running: "INSERT INTO h VALUES (1)"},
		"waiting for an advisory lock": {rival: "SELECT pg_advisory_xact_lock(2)", done: frozen, running: "SELECT pg_advisory_lock(2)"},
	} {
		passed := t.Run(name, func(t *testing.T) {
			admin.T, rival.T = t, t
			rival.Do("BEGIN; " + c.rival)
			client := testlake.Dial(t, l.URL("postgres"))
			client.Do("SELECT pg_advisory_lock(1)")
			client.Do(c.done)
			if c.running != "" {
				frontend := client.PgConn().Frontend()
				frontend.Send(&pgproto3.Query{String: c.running})
				frontend.Send(&pgproto3.CopyData{Data: []byte("5\n")}) // which all but COPY ignore
				testlake.Must(t, frontend.Flush())
				testlake.Eventually(t, "the statement runs", func() bool {
					return admin.Do("SELECT state FROM pg_stat_activity WHERE pid = %d", client.PgConn().PID()) == "active"
				})
			}
			testlake.Must(t, client.PgConn().Conn().Close())
			awaitGone(admin, client)
			rival.Do("ROLLBACK")

			admin.Want("t", "SELECT pg_try_advisory_xact_lock(1)")
			admin.Want("1", "LOCK h; UPDATE t SET n = n; TABLE t UNION ALL TABLE h")
			checkNothingIsHeld(l, admin)
			for _, pattern := range []string{"tmp/dredge-*", "storage/*/dredge-write-*"} {
				if left, err := filepath.Glob(filepath.Join(l.Dir, pattern)); err != nil || left != nil {
					t.Errorf("left behind: %q (%v)", left, err)
				}
			}
		})
		if !passed {
			return // the next would wait for its locks
		}
	}
}
