package stress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

func nest(before, core, after string, depth int) string {
	return strings.Repeat(before, depth) + core + strings.Repeat(after, depth)
}

// chain repeats a format, in which %[1]d counts from 1 and %[2]d from 0.
func chain(format string, length int) string {
	var text strings.Builder
	for i := range length {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

// Each input is one that would overflow a stack, or fill the memory, if nothing bounded it.
func TestDeepInput(t *testing.T) {
	parallelUnlessShort(t)
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n, true AS b")
	with := func(step string, length int) string {
		return "WITH c0 AS (SELECT 1 AS n)" + chain(", c%[1]d AS "+step, length) + fmt.Sprint(" TABLE c", length)
	}
	const deep, tooComplex = 20_000, "54001"
	const document = "(repeat('[', 1000000) || repeat(']', 1000000))"
	for name, input := range map[string]struct{ sql, code string }{
		"brackets":            {"SELECT " + nest("(", "1", ")", deep), tooComplex},
		"too short to scan":   {"SELECT " + nest("", "1", "+1", 1490), tooComplex},
		"casts":               {"SELECT " + nest("", "1", "::int", deep), tooComplex},
		"subqueries":          {"SELECT " + nest("(SELECT ", "1", ")", 900), tooComplex},
		"unions":              {nest("", "SELECT 1", " UNION SELECT 1", deep), tooComplex},
		"subscripts":          {"SELECT " + nest("", "(ARRAY[1])", "[1:1]", deep), tooComplex},
		"a default":           {"CREATE TABLE h (n int DEFAULT " + nest("abs(", "1", ")", 900) + ")", tooComplex},
		"a function's text":   {"SELECT metastore.erase_rows('t', repeat('NOT ', 20000) || 'b')", tooComplex},
		"a list of tables":    {"SELECT 1 FROM t" + chain(", (SELECT %[2]d) s%[1]d", 2500), tooComplex},
		"a list of queries":   {"SELECT coalesce(1" + strings.Repeat(", (SELECT n)", 2500) + ") FROM t", tooComplex},
		"a chain of WITH":     {with("(TABLE c%[2]d)", 2500), tooComplex},
		"WITH that doubles":   {with("NOT MATERIALIZED (TABLE c%[2]d UNION TABLE c%[2]d)", 40), tooComplex},
		"views that double":   {"CREATE VIEW v0 AS SELECT 1 AS n" + chain("; CREATE VIEW v%[1]d AS TABLE v%[2]d UNION ALL TABLE v%[2]d UNION ALL TABLE v%[2]d", 40), tooComplex},
		"views on views":      {"CREATE VIEW v0 AS SELECT 1 AS n" + chain("; CREATE VIEW v%[1]d AS "+nest("SELECT * FROM (", "TABLE v%[2]d", ") s", 40), 40), tooComplex},
		"CASE that doubles":   {"SELECT " + nest("CASE ", "n", " WHEN 1 THEN 2 WHEN 2 THEN 1 END", 40) + " FROM t", tooComplex},
		"IN that doubles":     {"SELECT " + nest("(", "b", " IN (b, true))", 40) + " FROM t", tooComplex},
		"ANY that doubles":    {"SELECT " + nest("(", "b", " = ANY (ARRAY[b, true]))", 40) + " FROM t", tooComplex},
		"a deep type":         {with("(SELECT ARRAY[ROW(n)] AS n FROM c%[2]d)", 900), tooComplex},
		"a type that doubles": {with("(SELECT ROW(n, n) AS n FROM c%[2]d)", 40), tooComplex},
		"an array":            {"SELECT '" + nest("{", "", "}", deep) + "'::int[]", "22P02"},
		"jsonb":               {"SELECT " + document + "::jsonb", "22P02"},
		"json":                {"SELECT length((" + document + "::json -> 0)::text)", ""},
		"a regexp":            {"SELECT 'a' ~ '" + nest("(", "", ")", deep) + "'", "2201B"},
		"a pattern":           {"SELECT repeat('a', 1000000) LIKE repeat('%_', 1000000)", ""},
	} {
		if _, err := c.Try(input.sql); testlake.Code(err) != input.code || input.code == "" && err != nil {
			t.Errorf("%s: got %.200v, want SQLSTATE %q", name, err, input.code)
		}
	}
	c.Want("1|t", "TABLE t")
}

// Generated queries bring long conditions, which must keep their meaning.
func TestLongConditions(t *testing.T) {
	parallelUnlessShort(t)
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT nullif(n, 0) AS a, n AS b FROM generate_series(0, 4000) n")
	const terms = 3000
	none, pairs := "a > 0"+chain(" AND a <> %[1]d", terms), "(a, b) IN ((0, 1)"+chain(", (%[1]d, %[1]d)", terms)+")"
	c.Want("1000", "SELECT count(*) FROM t WHERE "+none)
	c.Want("3000", "SELECT count(*) FROM t WHERE "+pairs)
	c.Want("f|3000\nt|1000\nNULL|1", "SELECT "+none+", count(*) FROM t GROUP BY 1 ORDER BY 1")
	c.Want("1000", "SELECT count(*) FROM t, (SELECT b AS c FROM t) u WHERE "+none+" AND a = c")
}
