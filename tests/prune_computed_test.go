package tests

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// makers has, for each type, constants and then templates. A word in capitals with a $ stands for an expression of that type.
var makers = map[string]struct{ constants, templates []string }{
	"$INT": {[]string{"1", "2", "7"}, []string{
		"($INT + $INT)", "length($TEXT)", "($INT::text || '0')::int", "(to_char($DAY, 'DD')::int)", "extract(month FROM $DAY)::int",
		"regexp_instr($TEXT, 'b')", "(jsonb_build_object('k', $INT)->>'k')::int", "width_bucket($NUM, 0, 10, 9)", "coalesce(NULL, $INT)",
	}},
	"$NUM": {[]string{"0.5", "6.1", "7"}, []string{"($NUM / 3)", "($INT * 0.5)", "round($NUM, length('a'))", "sqrt(abs($INT))::numeric", "greatest($NUM, $NUM)"}},
	"$TEXT": {[]string{"'ab'", "'b'", "'7'"}, []string{
		"substr($TEXT, 1, 1)", "split_part($TEXT, 'b', 1)", "repeat($TEXT, length('ab'))", "lpad($TEXT, length('ab'), 'a')", "$INT::text", "chr(97 + length($TEXT))", "format('%s', $TEXT)",
	}},
	"$DAY": {[]string{"date '2024-10-27'", "'10/26/24'::date"}, []string{
		"($DAY + length($TEXT))", "make_date(2024, 10, 25 + length('ab'))", "($DAY::text || '')::date", "$AT::date", "to_date($DAY::text, 'YYYY-MM-DD')",
	}},
	"$AT": {[]string{"timestamptz '2024-10-27 00:30Z'", "timestamptz '2024-10-27 01:30Z'"}, []string{
		"date_trunc('hour', $AT)", "($AT - interval '1 day -23 hours')", "($DAY::timestamp AT TIME ZONE upper('cet'))", "$DAY::timestamptz", "$AT::timestamptz(0)",
	}},
}

func (p pruneCase) computed(kind string, depth int) string {
	if depth == 0 {
		return p.one(makers[kind].constants...)
	}
	sql := p.one(makers[kind].templates...)
	for _, part := range []string{"$INT", "$NUM", "$TEXT", "$DAY", "$AT"} {
		for strings.Contains(sql, part) {
			sql = strings.Replace(sql, part, p.computed(part, p.IntN(depth)), 1)
		}
	}
	return sql
}

// Many functions are written with a branch that raises an error, which pruning must cope with.
func TestPruningByComputedValuesNeverFailsOrChangesAResult(t *testing.T) {
	t.Parallel()
	c, p := testlake.Start(t).Connect(), pruneCase{rand.New(rand.NewPCG(3, 4))}
	const definition = "(i int, n numeric(6,2), r real, s text, d date, tz timestamptz, ns timestamp_ns)"
	c.Do("SET TimeZone = 'Europe/Berlin'; CREATE TABLE heap %[1]s; CREATE TABLE lake %[1]s USING parquet", definition)
	for _, row := range []string{
		"1, 0.5, 0.5, 'a', '2024-10-26', '2024-10-27 00:30Z', '2024-10-26'", "2, 6.1, 6.1, 'ab', '2024-10-27', '2024-10-27 01:30Z', '2024-10-27 02:30'",
		"10, 7, 7, 'b', '2024-10-29', '2024-10-26 22:00Z', '2024-10-28'",
	} {
		c.Do("INSERT INTO heap VALUES (%[1]s); INSERT INTO lake VALUES (%[1]s)", row)
	}
	subjects := [][2]string{
		{"i", "$INT"}, {"i", "$NUM"}, {"n", "$NUM"}, {"r", "$NUM"}, {"s", "$TEXT"}, {"d", "$DAY"}, {"d", "$AT"}, {"tz", "$AT"}, {"tz", "$DAY"},
		{"ns", "$AT"}, {"ns", "$DAY"}, {"tz::date", "$DAY"}, {"date_trunc('hour', tz)", "$AT"},
	}
	for i := range 5 * len(subjects) {
		subject := subjects[i%len(subjects)]
		condition := subject[0] + p.one(" = ", " < ", " >= ") + p.computed(subject[1], 1+p.IntN(3))
		c.Want(c.Do("SELECT i FROM heap WHERE %s ORDER BY i", condition), "SELECT i FROM lake WHERE %s ORDER BY i", condition)
	}
	for _, condition := range []string{"i > to_char(date '2024-06-05', 'DD')::int", "s = substr('abc', 1, 2)", "d < ('10/27' || '/24')::date"} {
		if plan := c.Do("EXPLAIN SELECT i FROM lake WHERE %s", condition); !strings.Contains(plan, "1 of 3 files") {
			t.Errorf("%s is not pruned:\n%s", condition, plan)
		}
	}
}
