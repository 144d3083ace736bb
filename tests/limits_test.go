package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/tests/testlake"
)

func TestLimitsOfAStatement(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Fails("54000", "SELECT '"+strings.Repeat("x", 33<<20)+"'")
	c.Fails("54001", "SELECT 1"+strings.Repeat(" + 1", 100_000))
	c.Want("1048576", "SELECT length('"+strings.Repeat("x", 1<<20)+"')")
	c.Do("SET statement_timeout = 50")
	c.Fails("57014", "SELECT count(*) FROM generate_series(1, 100000000000) n WHERE n < 0")
}

func TestLimitsOfASession(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	l.Config.Limits.Connections = 1
	c := l.Start().Connect()
	if _, err := pgconn.Connect(t.Context(), l.URL("postgres")); testlake.Code(err) != "53300" {
		t.Errorf("a connection too many gave %v", err)
	}
	overdo := func(what string, limit int, send func(name string)) {
		t.Helper()
		for i := range limit + 1 {
			send(fmt.Sprint(what, i))
		}
		c.PgConn().Frontend().SendSync(&pgproto3.Sync{})
		flushed := make(chan error, 1)
		go func() { flushed <- c.PgConn().Frontend().Flush() }()
		made, code := 0, ""
		for ready := false; !ready; {
			message, err := c.PgConn().Frontend().Receive()
			testlake.Must(t, err)
			switch m := message.(type) {
			case *pgproto3.ErrorResponse:
				code = m.Code
			case *pgproto3.ReadyForQuery:
				ready = true
			default:
				made++
			}
		}
		if testlake.Must(t, <-flushed); made != limit || code != "54000" {
			t.Errorf("%s: %d were made, and then came %q", what, made, code)
		}
	}
	overdo("statement", 10_000, func(name string) { c.PgConn().Frontend().SendParse(&pgproto3.Parse{Name: name}) })
	overdo("portal", 1_000, func(name string) {
		c.PgConn().Frontend().SendBind(&pgproto3.Bind{DestinationPortal: name, PreparedStatement: "statement0"})
	})
}

func TestIdleTransactionsAreEnded(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	other := l.Connect()
	other.Do("CREATE TABLE t USING parquet AS SELECT 0 AS n")
	for _, setting := range []string{"idle_in_transaction_session_timeout", "idle_with_writer_lock_timeout"} {
		for _, holding := range []string{"LOCK t; INSERT INTO t VALUES (100)", "UPDATE t SET n = 100"} {
			idle := l.Connect()
			idle.Do("SET %s = 100; BEGIN; %s", setting, holding)
			other.Do("UPDATE t SET n = n + 1") // waits for the lock
			if _, err := idle.Try("COMMIT"); err == nil {
				t.Errorf("%s, %s: the session lives on", setting, holding)
			}
		}
	}
	other.Want("4", "TABLE t")
}

func TestWorkBeyondTheMemoryLimitSpills(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	l.Config.Lake.MemoryLimit = 128 << 20
	c := l.Start().Connect()
	const wide = "SELECT n, repeat('x', 500) || n AS s FROM generate_series(1, 500000) n" // 250 MB
	c.Want("500000", "SELECT count(DISTINCT s) FROM (%s) w", wide)
	c.Fails("53200", "SELECT length(string_agg(s, '')) FROM (%s) w", wide)
	c.Want("1", "SELECT 1")
}
