package tests

import (
	"testing"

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
		_, _ = c.Try("ROLLBACK TO s")
		c.Do("COMMIT")
		c.Want("1|1|1|t", "SELECT keep.*, t.*, scratch.*, nextval('s') > 1 FROM keep, t, scratch")
	}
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
