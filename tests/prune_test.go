package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// pruneColumns gives each column's type, the values that rows hold, and further
// ones to compare them with.
var pruneColumns = []struct {
	name, sqlType string
	values, near  []string
}{
	{"i", "int", []string{"-10", "-9", "0", "2", "9", "10", "100"}, []string{"9.5", "'10'", "5000000000", "2::bigint"}},
	{"f", "real", []string{"'NaN'", "'-Infinity'", "0.1", "-0.0", "2.5", "'Infinity'"}, []string{"0.1::float8", "0.1::real", "0"}},
	{"d", "numeric(38,2)", []string{"-0.01", "9.99", "10", "999999999999999999999999999999999999.99"}, []string{"10::bigint", "9.9"}},
	{"s", "text", []string{"''", "'10'", "'9'", "'é'", "'Z'", "repeat('x', 300) || 'a'", "repeat('x', 300) || 'b'"}, []string{"repeat('x', 256)", "'y'"}},
	{"day", "date", []string{"'0044-03-15 BC'", "'2025-03-30'", "'2025-03-31'", "'infinity'"}, []string{"timestamp '2025-03-30 12:00'", "now()"}},
	{"ts", "timestamp", []string{"'2025-03-30 01:59'", "'2025-03-30 02:30'", "'2025-03-30 03:10'"}, []string{"timestamptz '2025-03-30 01:20Z'", "date '2025-03-30'"}},
	{"tz", "timestamptz", []string{"'2025-01-01 00:00Z'", "'2025-01-01 00:30+01'", "'-infinity'"}, []string{"date '2025-01-01'", "timestamp '2025-01-01 00:45'"}},
	{"span", "interval", []string{"'1 day'", "'25 hours'", "'1 month'"}, nil},
	{"b", "bytea", []string{`'\x00'`, `'\xff'`, "'a'", "repeat('z', 300)::bytea"}, nil},
	{"k", "text", []string{"'p'", "'q'"}, []string{"'r'"}},
}

type pruneCase struct{ *rand.Rand }

func (p pruneCase) one(items ...string) string { return items[p.IntN(len(items))] }

func (p pruneCase) test(alias string, depth int) string {
	if depth > 0 && p.IntN(2) == 0 {
		return p.one("", "", "NOT ") + "(" + p.test(alias, depth-1) + p.one(" AND ", " OR ") + p.test(alias, depth-1) + ")"
	}
	c := pruneColumns[p.IntN(len(pruneColumns))]
	value := func() string {
		if len(c.near) > 0 && p.IntN(3) == 0 {
			return p.one(c.near...)
		}
		return "(" + p.one(append(c.values, "NULL")...) + ")::" + c.sqlType
	}
	column, op := alias+"."+c.name, p.one(" = ", " < ", " <= ", " > ", " >= ", " <> ", " IS DISTINCT FROM ")
	return p.one(
		column+op+value(), value()+op+column, column+p.one(" IS NULL", " IS NOT NULL"),
		column+" BETWEEN "+value()+" AND "+value(), column+p.one(" IN (", " NOT IN (")+value()+", "+value()+")",
		alias+".i::text"+op+"'9'",
	)
}

func (p pruneCase) query() string {
	return p.one(
		"SELECT a.id FROM TABLE a WHERE "+p.test("a", 2),
		"SELECT a.id FROM (SELECT * FROM TABLE) a WHERE "+p.test("a", 1),
		fmt.Sprintf("SELECT a.id * 1000 + coalesce(b.id, 0) FROM TABLE a %s JOIN TABLE b ON a.i = b.i AND %s WHERE %s",
			p.one("", "LEFT", "RIGHT"), p.test(p.one("a", "b"), 0), p.test(p.one("a", "b"), 1)),
		"SELECT a.id FROM TABLE a FULL JOIN TABLE b USING (i) WHERE "+p.test(p.one("a", "b"), 1),
		"SELECT a.id FROM TABLE a WHERE NOT EXISTS (SELECT 1 FROM TABLE b WHERE b.i = a.i AND "+p.test(p.one("a", "b"), 0)+")",
	) + " ORDER BY 1"
}

// A heap table with the same rows is never pruned, so it is the oracle.
func TestPruningNeverChangesAResult(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, p := l.Connect(), pruneCase{rand.New(rand.NewPCG(1, 2))}
	definition := "id int"
	for _, column := range pruneColumns {
		definition += ", " + column.name + " " + column.sqlType
	}
	c.Do("SET TimeZone = 'Europe/Berlin'; CREATE TABLE heap (%[1]s); CREATE TABLE lake (%[1]s) USING parquet WITH (partition_by = 'k')", definition)
	for id := 1; id < 45; {
		var rows []string
		for range 1 + p.IntN(4) {
			row := fmt.Sprint(id)
			for _, column := range pruneColumns {
				row += ", " + p.one(append(column.values, "NULL")...)
			}
			rows, id = append(rows, "("+row+")"), id+1
		}
		c.Do("INSERT INTO heap VALUES %[1]s; INSERT INTO lake VALUES %[1]s", strings.Join(rows, ", "))
		if id > 30 && c.PgConn().TxStatus() == 'I' {
			c.Do("BEGIN") // so that the last files are the transaction's own
		}
	}
	total, queries, pruned := len(l.Files()), 150, 0
	if testing.Short() {
		queries = 40
	}
	for range queries {
		query := p.query()
		onLake := strings.ReplaceAll(query, "TABLE", "lake")
		c.Want(c.Do(strings.ReplaceAll(query, "TABLE", "heap")), onLake)
		if !strings.Contains(c.Do("EXPLAIN "+onLake), fmt.Sprintf("%[1]d of %[1]d files", total)) {
			pruned++
		}
	}
	if pruned < queries/10 {
		t.Errorf("only %d of %d queries were pruned, so the test shows little", pruned, queries)
	}
}

func TestPruningReadsOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t (id int, at timestamptz) USING parquet; CREATE TABLE h (id int); CREATE VIEW v (n) AS SELECT id FROM t")
	for day := 1; day <= 5; day++ {
		c.Do("INSERT INTO t SELECT %[1]d * 10 + n, timestamptz '2025-01-0%[1]d' FROM generate_series(0, 9) n", day)
	}
	for query, want := range map[string]string{
		"SELECT * FROM t WHERE id = $1":                                              "1 of 5",
		"SELECT * FROM t x (n) WHERE x.n > $1":                                       "4 of 5",
		"SELECT * FROM t WHERE at < '2025-01-03' AND id <> $1":                       "2 of 5",
		"SELECT * FROM h JOIN t ON h.id = t.id WHERE h.id = $1":                      "1 of 5",
		"SELECT * FROM t WHERE id < $1::int + 4.5":                                   "2 of 5",
		"SELECT * FROM t WHERE id >= $1::int::float8 + 14.5":                         "2 of 5",
		"SELECT * FROM t WHERE id = $1::int::bigint":                                 "1 of 5",
		"SELECT * FROM v WHERE n IN (11, $1)":                                        "2 of 5",
		"SELECT * FROM metastore.table_at('t', 4) WHERE id = $1":                     "1 of 3",
		"DELETE FROM t WHERE id = $1":                                                "1 of 5",
		"SELECT (SELECT count(*) FROM t) + $1":                                       "0 of 5",
		"SELECT * FROM t WHERE at > now() - $1::int * interval '1 second' OR id < 0": "0 of 5",
	} {
		rows, err := c.Query(context.Background(), "EXPLAIN "+query, 25)
		testlake.Must(t, err)
		var last string
		for rows.Next() {
			testlake.Must(t, rows.Scan(&last))
		}
		if !strings.Contains(last, want+" files read") {
			t.Errorf("%s: got %q and %v, want %s files", query, last, rows.Err(), want)
		}
	}
	c.Want("50", "SELECT count(id) FROM t")
}

// The current version has an index that lasts, and the same version by its snapshot has not.
func TestIndexFollowsATable(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, frozen := l.Connect(), l.Connect()
	c.Do("CREATE TABLE t (n int, f real) USING parquet; INSERT INTO t VALUES (1, 0.1), (3, '-0')")
	const query = "SELECT n FROM %s WHERE n >= 3 OR f = '0' OR n IS NULL ORDER BY 1"
	files := func(from string) string {
		_, read, _ := strings.Cut(c.Do("EXPLAIN "+query, from), "Lake scan")
		return read
	}
	frozen.Want("3", "BEGIN ISOLATION LEVEL REPEATABLE READ; "+query, "t")
	for _, change := range []string{
		"INSERT INTO t VALUES (2, 1)", "INSERT INTO t VALUES (4, 1)", "INSERT INTO t VALUES (0, '-0')", "DELETE FROM t WHERE n = 3",
		"BEGIN; INSERT INTO t VALUES (5, 1); TABLE t; ROLLBACK", "INSERT INTO t VALUES (NULL, 1); DELETE FROM t WHERE n = 4",
		"ALTER TABLE t ALTER n TYPE numeric(20,1), ALTER f TYPE float8", "SELECT metastore.expire_snapshot('[4]')",
		"SELECT metastore.undo_expire(1)", "SELECT metastore.merge_adjacent_files()",
	} {
		c.Do(change)
		version := fmt.Sprintf("metastore.table_at('t', %d)", c.Int("SELECT max(snapshot_id) FROM pga_snapshot"))
		c.Want(c.Do(query, version), query, "t")
		if got, want := files("t"), files(version); got != want || got == "" {
			t.Errorf("after %s: got %q, want %q", change, got, want)
		}
		frozen.Want("3", query, "t")
	}
}

func TestChangesOfTypeLeaveOldBoundsTrue(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 0.1::float8 AS x")
	c.Do("TRUNCATE t; ALTER TABLE t ALTER x TYPE real; INSERT INTO t VALUES (0.1)")
	c.Do("ALTER TABLE t ALTER x TYPE float8")
	c.Want("0.1", "SELECT * FROM metastore.table_at('t', 1) WHERE x = 0.1")
	c.Want("0.1", "SELECT * FROM metastore.table_at('t', 2) WHERE x = 0.1::real")
	c.Want("0.10000000149011612", "SELECT * FROM t WHERE x = 0.1::real")
}

func TestFilesOfOneShapeAreOneScan(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t (n int) USING parquet")
	for i := range 4 {
		c.Do("INSERT INTO t VALUES (1); COMMENT ON TABLE t IS '%d'", i)
		c.Do("TABLE t")
	}
	if plan := c.Do("BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (1); EXPLAIN TABLE t"); strings.Count(strings.ToLower(plan), "parquet") != 1 {
		t.Errorf("got the plan\n%s", plan)
	}
}
