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
