package tests

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

func TestEveryFlagIsTrueFalseOrAnError(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("UPDATE t SET n = 2; SELECT metastore.expire_history(retain_last => 1)")
	c.Do("INSERT INTO t VALUES (3)")
	plantOrphan(t, folderOf(c, "t"), 2*day)
	// outcome is what a call returns and records, in a transaction that is then rolled back.
	outcome := func(call, flag string) string {
		defer c.Do("ROLLBACK")
		count, err := c.Try("BEGIN; SELECT metastore."+call, flag)
		if err != nil {
			return testlake.Code(err)
		}
		return count + " " + c.Do("SELECT count(*), ("+queuedSQL+") FROM metastore.operations")
	}
	for call, flags := range map[string][]string{
		"expire_snapshot(now()%s)":                           {"keep_history", "dry_run"},
		"expire_snapshot_on_time('2000-01-01', now()%s)":     {"keep_history", "dry_run"},
		"expire_snapshot_on_ids('[1]'%s)":                    {"keep_history", "dry_run"},
		"expire_history(retain_last => 1%s)":                 {"dry_run"},
		"delete_expired_files('t'%s)":                        {"dry_run"},
		"cleanup_old_files(now()%s)":                         {"cleanup_all", "dry_run"},
		"remove_orphan_files('t'%s)":                         {"dry_run"},
		"remove_orphan_files('t', older_than => '1 hour'%s)": {"force"},
		"merge_adjacent_files('t'%s)":                        {"dry_run"},
	} {
		for _, flag := range flags {
			with := func(value string) string { return outcome(call, fmt.Sprintf(", %s => %s", flag, value)) }
			omitted, no, yes, null := outcome(call, ""), with("false"), with("true"), with("NULL")
			if no != omitted || yes == no || null != "22004" {
				t.Errorf("%s, %s: omitted %q, false %q, true %q, NULL %q", call, flag, omitted, no, yes, null)
			}
		}
	}
	c.Fails("22004", "SELECT metastore.verify(checksums => NULL)")
	wantFiles(l, 4)
}

// The zero of a type, which a client sends for "unset", must never mean "everything".
func TestEmptyArgumentsNeverWidenACall(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("UPDATE t SET n = 2; SELECT metastore.expire_history(retain_last => 1)")
	c.Do("UPDATE t SET n = 3; SELECT metastore.set_option('retain_last', 1)")
	for _, call := range []string{
		"expire_snapshot('[]')", "expire_snapshot('0001-01-01')", "expire_snapshot(now(), '')", "expire_history(versions => '[]')",
		"expire_history(older_than => timestamptz '0001-01-01')", "expire_history(older_than => '-infinity')", "expire_history(older_than => '')",
		"cleanup_old_files(timestamptz '0001-01-01')", "cleanup_old_files('')", "delete_expired_files('')", "erase_rows('t', '')",
	} {
		if _, err := c.Try("SELECT metastore.%s", call); testlake.Code(err) == "XX000" {
			t.Errorf("%s: %v", call, err)
		}
		c.Want("3|2|1", "SELECT n, (SELECT count(*) FROM metastore.history WHERE NOT expired), (%s) FROM t -- %s", queuedSQL, call)
	}
}

func TestHostZoneChangesNothing(t *testing.T) {
	l := testlake.New(t)
	noon := time.Date(2024, 10, 27, 9, 0, 0, 0, time.UTC)
	l.SetClock(noon.Add(-time.Minute))
	c := l.Start().Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	l.SetClock(noon.Add(time.Minute))
	c.Do("INSERT INTO t VALUES (2)")
	for _, by := range []time.Duration{-time.Minute, time.Minute} {
		testlake.Must(t, os.Chtimes(plantOrphan(t, folderOf(c, "t"), 0), time.Time{}, noon.Add(by)))
	}
	l.Stop()
	for _, zone := range []string{"Etc/GMT+8", "UTC", "Pacific/Kiritimati"} {
		t.Setenv("TZ", zone)
		server := testlake.Spawn(t, l.Dir)
		c := server.Connect()
		for _, at := range []string{"2024-10-27 09:00", "2024-10-27 12:00+03", "2024-10-27T09:00Z"} {
			c.Want("1", "SELECT rows_removed FROM metastore.expire_snapshot('%s', dry_run => true)", at)
			c.Want("1", "SELECT metastore.remove_orphan_files(older_than => '%s', dry_run => true)", at)
			c.Want("1", "SELECT n FROM metastore.table_at('t', at_time => '%s')", at)
		}
		server.Kill()
	}
}

// A client that loses its connection cannot know the outcome, and the server must
// not take the loss for a rollback of what it has committed.
func TestLostAcknowledgementKeepsCommittedFiles(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (n int) USING parquet")
	for n := range 5 {
		writer := l.Connect()
		writer.Do("BEGIN; INSERT INTO t VALUES (%d)", n)
		writer.PgConn().Exec(t.Context(), "COMMIT")
		testlake.Must(t, writer.PgConn().Conn().Close())
	}
	c = l.Start().Connect()
	wantFiles(l, int(c.Int("SELECT count(n) FROM t")))
	wantSound(c)
}

// A transaction is one version, so a tag on it cannot keep the state half way.
func TestTagOnAnUncommittedVersionWarns(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("BEGIN; SELECT metastore.create_tag('before')")
	if len(c.Notices) != 1 {
		t.Errorf("got %d notices for a tag on a committed version", len(c.Notices))
	}
	c.Do("INSERT INTO t VALUES (2); SELECT metastore.create_tag('during')")
	c.Noticed("WARNING", "as it will be at COMMIT")
	c.Do("DELETE FROM t WHERE n = 1; COMMIT")
	c.Want("1|2", "SELECT a.n, b.n FROM metastore.table_at('t', tag => 'before') a, metastore.table_at('t', tag => 'during') b")
}

func TestErasureOfADroppedTable(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet WITH (partition_by = 'name') AS SELECT 'zoe' AS name, 1 AS n")
	c.Do("DROP TABLE t")
	c.Want("0", "SELECT metastore.erase_rows('t', $$name = 'zoe'$$)")
	wantFiles(l, 0)
	c.Want("1|0", "SELECT count(*), count(*) FILTER (WHERE path LIKE '%zoe%') FROM metastore.deleted_files")
}

func TestAddedColumnHasItsDefaultInItsBounds(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS a")
	c.Do("ALTER TABLE t ADD b int DEFAULT 42")
	c.Do("INSERT INTO t VALUES (2, 200)")
	const bounds = "SELECT min_value, max_value FROM pga_table_column_stats JOIN pga_column USING (column_id) WHERE column_name = 'b'"
	c.Want("42|200", bounds)
	c.Do("SELECT metastore.expire_snapshot('[1]')")
	c.Want("200|200", bounds)
}

func TestReaderOutlastsItsTag(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	reader, admin := l.Connect(), l.Connect()
	admin.Do("CREATE TABLE t USING parquet AS SELECT generate_series(1, 2) AS n")
	admin.Do("SELECT metastore.create_tag('brief', expires_in => '1 hour'), metastore.expire_snapshot(now())")
	reader.Do("BEGIN")
	exchange(reader, "1 ... T", bound("p", "SELECT n FROM metastore.table_at('t', tag => 'brief')", fetch("p", 1))...)
	l.Advance(2 * time.Hour)
	const sweep = "SELECT status, detail LIKE '%%may still read it' FROM metastore.delete_expired_files(dry_run => %t)"
	admin.Want("held|t", sweep, true)
	admin.Want("held|t", sweep, false)
	reader.Do("COMMIT")
	admin.Want("would_delete|NULL", sweep, true)
	admin.Want("deleted|NULL", sweep, false)
}

func TestUndoBringsBackADroppedTablesHistory(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("DROP TABLE t")
	for _, call := range []string{"expire_history(retain_last => 1)", "expire_snapshot(now())", "expire_snapshot('[1]', 't')"} {
		op := c.Int("SELECT operation_id FROM metastore.%s", call)
		c.Fails("72000", "SELECT * FROM metastore.table_at('t', 1)")
		c.Want("0", "SELECT metastore.cleanup_old_files('1 day')")
		c.Want("1", "SELECT metastore.undo_expire(%d)", op)
		c.Want("1", "SELECT * FROM metastore.table_at('t', 1)")
		wantSound(c)
	}
}
