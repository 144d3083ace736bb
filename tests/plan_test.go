package tests

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

// watchFetches makes the tables t and u, of two files each. fetched returns how
// often each file was fetched since it was last called, for those that were.
func watchFetches(t *testing.T) (c *testlake.Conn, fetched func() []int) {
	t.Helper()
	l := testlake.StartFaulty(t)
	c = l.Connect()
	for _, table := range []string{"t", "u"} {
		c.Do("CREATE TABLE %s USING parquet AS SELECT 1 AS id, 'a' AS name", table)
		c.Do("INSERT INTO %s VALUES (2, 'b')", table)
	}
	c.Do("CREATE VIEW v AS SELECT * FROM t; CREATE TABLE h (id int); CREATE SEQUENCE b")
	var mu sync.Mutex
	times := map[storage.Key]int{}
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op == faulty.Fetch && !call.After {
			for _, key := range call.Keys {
				times[key]++
			}
		}
		return nil
	})
	return c, func() []int {
		mu.Lock()
		defer mu.Unlock()
		defer clear(times)
		return slices.Collect(maps.Values(times))
	}
}

func TestAFaultyStatementFetchesNoFile(t *testing.T) {
	t.Parallel()
	c, fetched := watchFetches(t)
	for sql, code := range map[string]string{
		"SELECT (SELECT max(id) FROM t), nope":                                                 "42703",
		"SELECT abs((SELECT max(id) FROM v)), nope":                                            "42703",
		"WITH w AS (SELECT * FROM t) SELECT * FROM w, nope":                                    "42P01",
		"WITH w AS (SELECT * FROM t) SELECT nope FROM metastore.table_at('u', at_time=>now())": "42703",
		"SELECT nope FROM metastore.list_files((SELECT max(name) FROM t))":                     "42703",
		"SELECT metastore.add_schema(name), nope FROM t":                                       "42703",
		"SELECT metastore.add_schema('x'), name FROM t GROUP BY id":                            "42803",
		"INSERT INTO h SELECT id FROM t RETURNING nope":                                        "42703",
		"UPDATE t SET nope = 1 WHERE id IN (SELECT id FROM u)":                                 "42703",
		"DELETE FROM t WHERE EXISTS (SELECT FROM u) AND nope":                                  "42703",
	} {
		c.Fails(code, sql)
		if times := fetched(); len(times) > 0 {
			t.Errorf("%s fetched %d files", sql, len(times))
		}
	}
}

func TestAStatementWithACallFetchesEachFileOnce(t *testing.T) {
	t.Parallel()
	c, fetched := watchFetches(t)
	for _, test := range []struct {
		sql, rows string
		files     int
	}{
		{"SELECT metastore.add_schema('s'), (SELECT max(name) FROM t)", "1|b", 2},
		{"SELECT metastore.add_schema(name) FROM v WHERE id = 1", "1", 1},
		{"SELECT * FROM metastore.add_schema((SELECT max(name) FROM t))", "1", 2},
		{"SELECT count(*) FROM t, metastore.list_files('u')", "4", 2},
		{"WITH w AS (SELECT id FROM t) SELECT sum(id) FROM w JOIN metastore.table_at('u', at_time => now()) USING (id)", "3", 4},
		{"INSERT INTO h SELECT id FROM t, metastore.add_schema('c') RETURNING 0 * id", "0\n0", 2},
		{"SELECT metastore.add_schema(relname || id) FROM pg_class, t WHERE relname = 'h' AND id = 1", "1", 1},
		{"SELECT count(*) FROM t WHERE id = ANY (ARRAY[(SELECT min(id) FROM u)]) AND (id, 1) = ((SELECT count(*) FROM u) - 1, 1)", "1", 4},
		// These need a value before the walk can go on.
		{"SELECT metastore.add_schema('never') WHERE EXISTS (SELECT FROM t WHERE id + 1 = 9)", "", 2},
		{"SELECT nextval((SELECT max(name) FROM t))", "1", 2},
	} {
		c.Want(test.rows, test.sql)
		if times := fetched(); !slices.Equal(times, slices.Repeat([]int{1}, test.files)) {
			t.Errorf("%s fetched its files %v times, want each of %d once", test.sql, times, test.files)
		}
	}
}
