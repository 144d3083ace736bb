package tests

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

// wronglyDeleted has a table whose version 1 has the rows 1 to 3, of which 2 has been deleted.
func wronglyDeleted(t *testing.T) (l *testlake.Lake, a, b *testlake.Conn) {
	l = testlake.StartFaulty(t)
	a, b = l.Connect(), l.Connect()
	a.Do("CREATE TABLE t USING parquet AS SELECT n, n * 10 AS extra FROM generate_series(1, 3) n")
	a.Do("DELETE FROM t WHERE n = 2")
	return l, a, b
}

func TestRestoreMeetsOtherWork(t *testing.T) {
	t.Parallel()
	for other, want := range map[string]struct{ code, rows string }{
		"INSERT INTO t VALUES (4, 40)": {"", "1\n2\n3"},
		"SELECT metastore.expire_history(retain_last => 1), metastore.delete_expired_files()": {"72000", "1\n3"},
		"BEGIN; CREATE TABLE x (n int); DELETE FROM t; COMMIT":                                {"", "1\n2\n3"},
		"BEGIN; CREATE TABLE x (n int); ALTER TABLE t ADD CHECK (n <> 2); COMMIT":             {"23514", "1\n3"},
		"BEGIN; CREATE TABLE x (n int); SELECT metastore.erase_rows('t', 'n = 2'); COMMIT":    {"72000", "1\n3"},
	} {
		l, a, b := wronglyDeleted(t)
		meanwhile(l, func() bool {
			mustTry(b, other)
			return false
		})
		if _, err := a.Try("SELECT metastore.restore_table('t', 1)"); testlake.Code(err) != want.code {
			t.Errorf("beside %s: got %v, want %q", other, err, want.code)
		}
		a.Want(want.rows, "SELECT n FROM t ORDER BY 1")
		if known := a.Int("SELECT count(*) FROM pga_data_file"); len(l.Files()) != int(known) {
			t.Errorf("beside %s: the catalog has %d files, and the disk %v", other, known, l.Files())
		}
		wantSound(a)
	}
}

func TestFailedRestoreLeavesNothing(t *testing.T) {
	t.Parallel()
	l, a, _ := wronglyDeleted(t)
	before := l.Files()
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Put && call.After {
			return errors.New("injected")
		}
		return nil
	})
	a.Fails("58030", "SELECT metastore.restore_table('t', 1)")
	l.SetHook(nil)
	a.Do("BEGIN; SELECT metastore.restore_table('t', 1); ROLLBACK")
	if after := l.Files(); !slices.Equal(before, after) {
		t.Errorf("got the files %v, want %v", after, before)
	}
	a.Want("1\n2\n3", "SELECT n FROM metastore.table_at('t', 1)")
}

// The file stays current through the restore, and has values that its rewrite would lack.
func TestRewriteMeetsTheReturnOfAColumn(t *testing.T) {
	t.Parallel()
	l, a, b := wronglyDeleted(t)
	a.Do("ALTER TABLE t DROP extra")
	meanwhile(l, func() bool {
		mustTry(b, "SELECT metastore.restore_table('t', 2)")
		return false
	})
	a.Do("UPDATE t SET n = 7 WHERE n = 1")
	a.Want("3|30\n7|10", "TABLE t ORDER BY 1")
}

// The release kept no record of an erasure, which shows only in the files that it left queued.
func TestUnrecordedErasureBarsAnUndrop(t *testing.T) {
	t.Parallel()
	l, a, _ := wronglyDeleted(t)
	a.Do("SELECT metastore.create_tag('kept', 't')")
	a.Do("DROP TABLE t")
	a.Do("SELECT metastore.erase_rows('t', 'n = 1')")
	l.Stop()
	db, err := duck.Open(duck.Config{Path: filepath.Join(l.Dir, lake.CatalogFile), SpillDir: t.TempDir()})
	testlake.Must(t, err)
	conn, err := db.Connect()
	testlake.Must(t, err)
	_, err = conn.Exec(t.Context(), "DELETE FROM axe_catalog.pga_erasure")
	conn.Close()
	db.Close()
	testlake.Must(t, err)
	a = l.Start().Connect()
	a.Want("f", "SELECT restorable FROM metastore.dropped_tables")
	a.Fails("55000", "SELECT metastore.undrop_table('t')")
}

// A partition value is data, and no erasure looks for it in the record of a call.
func TestRecordedPatternsHaveNoPartitionValue(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet WITH (partition_by = 'who') AS SELECT 'bob' AS who")
	testlake.Must(t, os.WriteFile(filepath.Join(filepath.Dir(c.Do("SELECT path FROM metastore.list_files('t')")), "junk"), nil, 0o644))
	c.Want("1", "SELECT metastore.remove_orphan_files(older_than => '2999-01-01', force => true, retain_pattern => 'who=ann', include_pattern => 'who=bob/j*')")
	c.Want("retain_pattern => 'who=...', include_pattern => 'who=.../j*', force => true",
		"SELECT substring(arguments from 'retain.*') FROM metastore.operation_details")
}
