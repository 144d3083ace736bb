package tests

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

// A lone statement writes its files before it takes the lock, so another can
// overtake it. It must then act as if it had come second.
func TestOvertakenWriteRunsAgain(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ slow, fast, want string }{
		{"UPDATE t SET n = n + 1", "UPDATE t SET n = n * 10", "11\n21"},
		{"DELETE FROM t WHERE n = 1", "DELETE FROM t WHERE n = 2", ""},
		{"UPDATE t SET n = n + 1", "SELECT metastore.expire_snapshot(now())", ""},
		{"INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)", "1\n2\n3\n4"},
		{"INSERT INTO t VALUES (3)", "ALTER TABLE t ADD m int DEFAULT 7", "1|7\n2|7\n3|7"},
	} {
		l := testlake.StartFaulty(t)
		slow, fast := l.Connect(), l.Connect()
		slow.Do("CREATE TABLE t USING parquet AS SELECT generate_series(1, 2) AS n")
		var overtaken atomic.Bool
		l.SetHook(func(_ context.Context, call faulty.Call) error {
			if call.Op == faulty.Put && call.After && overtaken.CompareAndSwap(false, true) {
				_, err := fast.Try(test.fast)
				return err
			}
			return nil
		})
		slow.Do(test.slow)
		slow.Want(test.want, "SELECT * FROM t ORDER BY 1")
		if known := slow.Int("SELECT count(*) FROM pga_data_file"); int(known) != len(l.Files()) {
			t.Errorf("%s: %d files in the catalog, %d on disk", test.slow, known, len(l.Files()))
		}
	}
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	l.Connect().Do("CREATE TABLE l USING parquet AS SELECT 0 AS n; CREATE TABLE h AS SELECT 0 AS n")
	var writers sync.WaitGroup
	for range 4 {
		c := l.Connect()
		writers.Go(func() {
			for range 5 {
				for _, table := range []string{"l", "h"} {
					if _, err := c.Try("UPDATE %s SET n = n + 1", table); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	writers.Wait()
	l.Connect().Want("20|20", "SELECT l.n, h.n FROM l, h")
}

// Damage in a page shows only when the page is read, and the footer does not
// say which of a load's files has it.
func TestLoadNamesTheFileWithBadPages(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	const rows = "SELECT md5(range::text) AS s FROM range(2000)"
	l.Parquet("in/a.parquet", rows)
	l.Parquet("in/c.parquet", rows)
	bad := l.Parquet("in/b.parquet", rows)
	content, err := os.ReadFile(bad)
	testlake.Must(t, err)
	for i := 4; i < 200; i++ {
		content[i] = 0xff
	}
	l.Write("in/b.parquet", string(content))
	c.Do("CREATE TABLE t (s text) USING parquet")
	if _, err := c.Try("SELECT metastore.add_files('t', '%s/in')", l.Root); err == nil || !strings.Contains(err.Error(), bad) {
		t.Errorf("got %v, want an error that names %s", err, bad)
	}
	c.Want("0", "SELECT count(*) FROM t")
	if files := l.Files(); len(files) > 0 {
		t.Errorf("the failed load left %v", files)
	}
}

// The columns of table_at depend on its arguments, which a client may bind late.
func TestTimeTravelWithParameters(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS a")
	c.Do("ALTER TABLE t ADD b int DEFAULT 2")
	for snapshot, want := range map[string]string{"1": "1", "2": "1|2"} {
		result := c.PgConn().ExecParams(context.Background(), "SELECT * FROM metastore.table_at('t', $1)", [][]byte{[]byte(snapshot)}, nil, nil, nil).Read()
		if got := testlake.Lines(result); result.Err != nil || got[0] != want {
			t.Errorf("snapshot %s: got %v and %v, want %s", snapshot, got, result.Err, want)
		}
	}
}
