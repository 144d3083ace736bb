package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dredge/dredge/tests/testlake"
)

func wantRefused(t *testing.T, url, message string) {
	t.Helper()
	_, err := pgconn.Connect(t.Context(), url)
	if testlake.Code(err) != "53300" {
		t.Fatalf("got %v, want 53300", err)
	}
	wantOutput(t, err.Error(), message)
}

func TestAdminCanAlwaysLogInAndEndAHolder(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	l.Config.Limits.Connections = 6
	admin := l.Start().Connect()
	admin.Do("CREATE USER ann PASSWORD '%[1]s' CONNECTION LIMIT 1; CREATE USER bob PASSWORD '%[1]s'; ALTER ROLE postgres CONNECTION LIMIT 0", testlake.Password)
	admin.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; GRANT ALL ON t TO ann")
	ann := l.ConnectAs("ann")
	wantRefused(t, l.URL("ann"), `role "ann"`)
	l.ConnectAs("bob")
	wantRefused(t, l.URL("bob"), "reserved for admins")

	ann.Do("BEGIN; UPDATE t SET n = 2")
	eraser := l.Connect()
	pid := eraser.PgConn().PID()
	erased := background(eraser, "SELECT metastore.erase_rows('t', 'true')")
	testlake.Eventually(t, "the erasure waits", func() bool {
		return admin.Do("SELECT wait_event, pg_blocking_pids(pid) FROM pg_stat_activity WHERE pid = %d", pid) == fmt.Sprintf("relation|{%d}", ann.PgConn().PID())
	})
	admin.Want("ann|t|t", "SELECT usename, relation::regclass, pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE granted")
	if code := <-erased; code != "" {
		t.Fatalf("the erasure failed with %s", code)
	}
}

func TestTimeoutsOfARoleHold(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do("CREATE USER ann PASSWORD '%s'; CREATE TABLE t (n int) USING parquet; GRANT ALL ON t TO ann", testlake.Password)
	for setting, sql := range map[string]string{
		"idle_session_timeout": "SELECT 1", "idle_in_transaction_session_timeout": "BEGIN", "idle_with_writer_lock_timeout": "BEGIN; LOCK t",
	} {
		admin.Do("ALTER ROLE ann RESET ALL; ALTER ROLE ann SET %s = 500", setting)
		ann := testlake.Dial(t, l.URL("ann")+"&"+setting+"=0")
		_, _ = ann.Try(sql) // it may have been ended already
		testlake.Eventually(t, setting+" ends the session", func() bool { return admin.Int("SELECT count(*) FROM pg_stat_activity") == 1 })
	}
	admin.Do("ALTER ROLE ann RESET ALL; ALTER ROLE ann SET statement_timeout = 50")
	l.ConnectAs("ann").Fails("57014", "SET statement_timeout = 0; SELECT pg_sleep(60)")
}

func TestClientThatStopsReadingLosesTheWriterLock(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do("CREATE TABLE t (n int) USING parquet; SET lock_timeout = '30s'")
	const endless = "SELECT repeat('x', 1000) FROM generate_series(1, 1000000000)"
	for _, sql := range []string{endless, "COPY (" + endless + ") TO STDOUT"} {
		deaf := l.Connect()
		deaf.Do("BEGIN; LOCK t")
		deaf.PgConn().Frontend().Send(&pgproto3.Query{String: "SET idle_with_writer_lock_timeout = 100; " + sql})
		testlake.Must(t, deaf.PgConn().Frontend().Flush())
		admin.Do("INSERT INTO t VALUES (1)")
	}
}

func TestRoleCannotSwellItsSettings(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	l.Connect().Do("CREATE USER ann PASSWORD '%s'", testlake.Password)
	ann, long := l.ConnectAs("ann"), strings.Repeat("x", 5000)
	ann.Do("ALTER ROLE ann SET my.first = '%s'", long)
	ann.Fails("54000", "ALTER ROLE ann SET my.second = '%s'", long)
	l.ConnectAs("ann").Want("5000|NULL", "SELECT length(current_setting('my.first')), current_setting('my.second', true)")
}
