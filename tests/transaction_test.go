package tests

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/tests/testlake"
)

// Whatever becomes of a transaction that began before them, the tags, holds and
// revocations of another stand.
func TestOldTransactionNeverPublishesOldDefinitions(t *testing.T) {
	t.Parallel()
	for _, begin := range []string{"BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"} {
		for _, write := range []string{"INSERT INTO log VALUES (1)", "COMMENT ON TABLE log IS 'late'"} {
			l := testlake.Start(t)
			a, b := l.Connect(), l.Connect()
			b.Do("CREATE TABLE h (n int); CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE TABLE log USING parquet AS SELECT 0 AS n")
			b.Do("CREATE USER reader PASSWORD '%s'; GRANT SELECT ON t TO reader", testlake.Password)
			a.Do(begin + "; INSERT INTO h VALUES (1); SAVEPOINT s")
			b.Do("SELECT metastore.create_tag('kept', 't'), metastore.set_option('gc_enabled', 'false', table_name => 't'); REVOKE SELECT ON t FROM reader")
			for _, sql := range []string{write, "ROLLBACK TO s", write, "COMMIT"} {
				if _, err := a.Try(sql); err != nil && testlake.Code(err) == "XX000" {
					t.Fatalf("%s: %v", sql, err)
				}
			}
			l.ConnectAs("reader").Fails("42501", "TABLE t")
			b.Fails("55000", "SELECT metastore.expire_snapshot(now(), 't')")
			b.Do("SELECT metastore.reset_option('gc_enabled', table_name => 't'), metastore.expire_snapshot(now(), 't')")
			b.Want("0", "SELECT metastore.delete_expired_files('t')")
			b.Want("1", "SELECT * FROM metastore.table_at('t', tag => 'kept')")
		}
	}
}

// A statement that fails half-way has done some of its work.
func TestFailedStatementIsNotCommittedAfterASavepoint(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE h (n int); CREATE TABLE keep AS SELECT 1 AS n; CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE VIEW v AS TABLE t")
	c.Do("CREATE SEQUENCE s; SELECT nextval('s'); CREATE TEMP TABLE scratch AS SELECT 1 AS n")
	for _, sql := range []string{
		"TRUNCATE keep, typo", "TRUNCATE keep, v", "TRUNCATE t, typo", "TRUNCATE scratch, typo",
		"ALTER SEQUENCE s RESTART WITH 1 INCREMENT 2", "ALTER TABLE scratch ADD m int, DROP typo", "ALTER TABLE keep ADD m int, DROP typo",
	} {
		c.Do("BEGIN; INSERT INTO h VALUES (1); SAVEPOINT s")
		if _, err := c.Try(sql); err == nil {
			t.Fatalf("%s did not fail", sql)
		}
		c.Do("ROLLBACK TO s; COMMIT")
		c.Want("1|1|1|t", "SELECT keep.*, t.*, scratch.*, nextval('s') > 1 FROM keep, t, scratch")
	}
	c.Want("7", "SELECT count(*) FROM h")
}

func TestFailedCommitLeavesItsTablesWritable(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	b.Do("CREATE TABLE h (k int PRIMARY KEY); CREATE TABLE t USING parquet AS SELECT 0 AS n; SET lock_timeout = '5s'")
	for key, write := range []string{
		"INSERT INTO t VALUES (-1)", "DELETE FROM t", "ALTER TABLE t ADD m int", "SELECT metastore.expire_snapshot(now())", "SELECT metastore.create_tag('x')",
	} {
		a.Do("BEGIN; INSERT INTO h VALUES (%d); %s", key, write)
		b.Do("INSERT INTO h VALUES (%d)", key)
		a.Fails("23505", "COMMIT")
		b.Do("INSERT INTO t VALUES (1)")
		b.Do("UPDATE t SET n = 0")
		b.Do("SELECT metastore.expire_history(retain_last => 1)")
		if got := b.Int("SELECT count(*) FROM t WHERE n = 0"); got != int64(key)+2 {
			t.Fatalf("after %s: %d rows", write, got)
		}
	}
	wantSound(b)
}

func TestForUpdateLosesNoUpdate(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	b.Do("CREATE TABLE h AS SELECT 0 AS n; CREATE TABLE g (n int); CREATE TABLE t (n int) USING parquet")
	// Each of these may give the transaction another view.
	for _, meanwhile := range []string{
		"ROLLBACK TO s", "INSERT INTO g VALUES (1); ROLLBACK TO s", "TABLE t", "CREATE TABLE made (n int)", "LOCK g",
	} {
		a.Do("BEGIN; SELECT * FROM h FOR UPDATE; SAVEPOINT s; ROLLBACK TO s")
		b.Do("UPDATE h SET n = n + 1; INSERT INTO t VALUES (1); INSERT INTO g VALUES (1)")
		a.Do(meanwhile)
		a.Fails("40001", "UPDATE h SET n = -1")
		a.Do("ROLLBACK")
	}
	b.Want("5", "TABLE h")
}

// A transaction that has written heap rows still sees, and writes to, the newest lake.
func TestHeapWriterFollowsTheLake(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	b.Do("CREATE TABLE h (id serial PRIMARY KEY, n int); INSERT INTO h (n) VALUES (0), (0); CREATE TABLE t (n int) USING parquet; CREATE TABLE u (n int) USING parquet")
	a.Do("BEGIN; INSERT INTO h (n) VALUES (1); UPDATE h SET n = 2 WHERE id = 1; DELETE FROM h WHERE id = 2")
	b.Do("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
	a.Do("INSERT INTO t VALUES (2)")
	b.Do("INSERT INTO t VALUES (3)")
	a.Want("3", "DELETE FROM t WHERE n = 3 RETURNING n")
	b.Want("1", "SELECT metastore.erase_rows('u', 'true')")
	b.Want("0", "SELECT count(*) FROM pga_files_scheduled_for_deletion")
	a.Want("", "TABLE u")
	b.Do("INSERT INTO t VALUES (4); CREATE TABLE v (n int) USING parquet")
	a.Want("1\n1", "SELECT metastore.create_tag(name, 'v') FROM unnest(ARRAY['x', 'y']) name")
	a.Do("COMMIT")
	b.Want("1\n2\n4", "TABLE t ORDER BY 1")
	b.Do("INSERT INTO h (n) VALUES (3)")
	b.Want("1|2\n3|1\n4|3", "TABLE h ORDER BY 1")
	wantSound(b)
}

// The rows of a heap table pass through another connection when a savepoint is restored.
func TestSavepointKeepsEveryValue(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do(`SET TimeZone = 'Europe/Amsterdam'; CREATE TABLE h AS SELECT n AS rowid, n % 2 = 0 AS b, n::smallint AS i, (n / 7.0)::numeric(30,9) AS d, (n / 7.0)::real AS f,
		CASE n % 3 WHEN 0 THEN '-0' WHEN 1 THEN 'NaN' ELSE 1 / n::float8 END AS g, nullif(repeat(md5(n::text), n % 4), '') AS s, md5(n::text)::bytea AS y,
		timestamptz '1900-01-01' + n * interval '11 days 1 microsecond' AS z, timetz '10:00:00+03' AS w, n * interval '1 month 25 hours' AS v,
		md5(n::text)::uuid AS u, jsonb_build_object('n', n) AS j, ARRAY[n::text, NULL, 'NULL'] AS a FROM generate_series(1, 5000) n`)
	const all = "TABLE h ORDER BY rowid"
	c.Do("BEGIN; UPDATE h SET i = -i WHERE rowid % 3 > 0; DELETE FROM h WHERE rowid % 5 = 0; SAVEPOINT s")
	want := c.Do(all)
	c.Do("DELETE FROM h WHERE b; SAVEPOINT t; TRUNCATE h; ROLLBACK TO t; ROLLBACK TO s; COMMIT")
	if c.Do(all) != want {
		t.Error("the rows differ")
	}
}

func TestDrawnNumbersOutlastASavepointAndAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := testlake.Spawn(t, dir)
	c := p.Connect()
	c.Do("CREATE TABLE h (id serial PRIMARY KEY); CREATE TABLE g (n int)")
	c.Do("BEGIN; INSERT INTO h DEFAULT VALUES; SAVEPOINT s; INSERT INTO g VALUES (1); ROLLBACK TO s; COMMIT")
	p.Kill()
	testlake.Spawn(t, dir).Connect().Want("2", "INSERT INTO h DEFAULT VALUES RETURNING id")
}

func TestRewritersWaitAndAppendsDoNot(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	b.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; INSERT INTO t VALUES (2); CREATE SCHEMA s; SET lock_timeout = 10")
	a.Do("BEGIN; UPDATE t SET n = n + 10")
	for _, sql := range []string{
		"UPDATE t SET n = 0", "BEGIN; DELETE FROM t WHERE n = 1", "TRUNCATE t", "DROP TABLE t", "ALTER TABLE t ALTER n TYPE bigint",
		"ALTER TABLE t RENAME TO u", "ALTER TABLE t SET SCHEMA s",
		"SELECT metastore.merge_adjacent_files()", "SELECT metastore.expire_snapshot(now())", "SELECT metastore.erase_rows('t', 'n = 1')",
	} {
		b.Fails("55P03", sql)
		b.Do("ROLLBACK")
	}
	b.Do("INSERT INTO t VALUES (3)")
	b.Do("CREATE TABLE u USING parquet AS TABLE t; SELECT metastore.expire_history(retain_last => 1), metastore.delete_expired_files()")
	b.Do("RESET lock_timeout")
	updated := background(b, "BEGIN; UPDATE t SET n = n * 2; COMMIT")
	a.Do("COMMIT")
	if code := <-updated; code != "" {
		t.Fatalf("the second rewriter failed with %s", code)
	}
	a.Want("6\n22\n24", "TABLE t ORDER BY 1")
	wantSound(a)
}

func TestOpenAppendMeetsAChangeOfItsTable(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	for change, want := range map[string]string{
		"ALTER TABLE t ADD c int NOT NULL DEFAULT 7":                             "1|NULL|7",
		"ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE t ALTER c TYPE bigint":   "1|NULL|7",
		"ALTER TABLE t DROP m; ALTER TABLE t RENAME n TO k":                      "1",
		"TRUNCATE t; SELECT metastore.checkpoint()":                              "1|NULL",
		"ALTER TABLE t ALTER n SET NOT NULL":                                     "1|NULL",
		"ALTER TABLE t ALTER m SET NOT NULL":                                     "",
		"ALTER TABLE t ADD c int NOT NULL":                                       "",
		"ALTER TABLE t ALTER n TYPE text":                                        "",
		"DROP TABLE t; CREATE TABLE t (n int, m int) USING parquet":              "",
		"ALTER TABLE t RENAME TO old; CREATE TABLE t USING parquet AS TABLE old": "",
		"ALTER TABLE t RENAME TO other; ALTER TABLE other RENAME TO t":           "1|NULL",
	} {
		b.Do("DROP TABLE IF EXISTS t; CREATE TABLE t (n int, m int) USING parquet")
		a.Do("BEGIN; INSERT INTO t VALUES (1)")
		b.Do(change)
		if want == "" {
			a.Fails("40001", "COMMIT")
		} else {
			a.Want(want, "TABLE t")
			a.Do("COMMIT")
		}
		b.Want(want, "TABLE t")
	}
	wantSound(b)
	wantFiles(l, int(b.Int("SELECT count(*) FROM pga_data_file")))
}

// Sets that wait for the lock commit together, each as a snapshot of its own, and one
// that is refused takes no other with it.
func TestWaitingTransactionsShareACommit(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	holder := l.Connect()
	holder.Do("CREATE TABLE t USING parquet AS SELECT 0 AS n; CREATE TABLE u USING parquet AS TABLE t; CREATE TABLE gone (n int) USING parquet")
	writes := []string{"INSERT INTO t VALUES (1)", "INSERT INTO gone VALUES (1)", "INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)", "DELETE FROM u"}
	var conns []*testlake.Conn
	for _, sql := range writes {
		conns = append(conns, l.Connect())
		conns[len(conns)-1].Do("BEGIN; " + sql)
	}
	holder.Do("BEGIN; DROP TABLE gone")
	var outcomes []<-chan string
	for _, c := range conns {
		outcomes = append(outcomes, background(c, "COMMIT"))
	}
	testlake.Eventually(t, "all wait", func() bool { return holder.Int("SELECT count(*) FROM pg_locks WHERE NOT granted") == int64(len(conns)) })
	before := l.Server.Lake.Catalog.LastCommit()
	holder.Do("COMMIT")
	for i, want := range []string{"", "40001", "", ""} {
		if got := <-outcomes[i]; got != want {
			t.Errorf("%s: got %q, want %q", writes[i], got, want)
		}
	}
	if commits := l.Server.Lake.Catalog.LastCommit() - before; commits != 2 {
		t.Errorf("%d commits, want the holder's and one more", commits)
	}
	holder.Want("3|3", "SELECT count(*), count(DISTINCT origin_snapshot) FROM pga_data_file JOIN pga_table USING (table_id) WHERE table_name = 't'")
	holder.Want("2", "TABLE u")
	wantSound(holder)
}

func TestStalledCopyHoldsNothing(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	other := l.Connect()
	other.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	for _, before := range []string{"BEGIN", "SET idle_with_writer_lock_timeout = 50; BEGIN; LOCK t"} {
		stalled := l.Connect()
		stalled.Do(before)
		frontend := stalled.PgConn().Frontend()
		frontend.Send(&pgproto3.Query{String: "COPY t FROM STDIN"})
		testlake.Must(t, frontend.Flush())
		_, err := frontend.Receive()
		testlake.Must(t, err)
		other.Do("INSERT INTO t VALUES (2)")
		other.Do("SELECT metastore.erase_rows('t', 'true')")
		wantFiles(l, 0)
	}
}

func TestLoneCallReportsOnlyWhatCommitted(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
	c.Do("INSERT INTO t VALUES (3)")
	mend := sabotage(l, "pga_commit")
	for _, call := range []string{
		"expire_snapshot(now())", "expire_history(retain_last => 1)", "merge_adjacent_files()", "erase_rows('t', 'true')",
		"create_tag('x')", "copy_table('t', 'SELECT 4')", "publish_iceberg('t')",
	} {
		if _, err := c.Try("SELECT metastore." + call); err == nil || len(c.Notices) > 0 {
			t.Errorf("%s: got the error %v and %d notices", call, err, len(c.Notices))
		}
	}
	mend()
	c.Want("1\n2\n3", "TABLE t ORDER BY 1")
	wantFiles(l, 3)
}

// sabotage makes every write to a table of the catalog fail, until it is mended.
func sabotage(l *testlake.Lake, table string) (mend func()) {
	tamper(l, "ALTER TABLE %[1]s RENAME TO aside; CREATE VIEW %[1]s AS FROM aside", table)
	return func() { tamper(l, "DROP VIEW %[1]s; ALTER TABLE aside RENAME TO %[1]s", table) }
}

// tamper changes the catalog's rows behind the server's back.
func tamper(l *testlake.Lake, format string, args ...any) {
	conn, err := l.Server.Lake.Catalog.Connect()
	testlake.Must(l.T, err)
	defer conn.Close()
	testlake.Must(l.T, conn.Do(fmt.Sprintf(format, args...)))
}
