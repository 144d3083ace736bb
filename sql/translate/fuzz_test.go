package translate_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

var operands = []string{
	"id", "s", "n", "NULL", "true", "0", "1", "(-1)", "2147483647", "(-2147483648)", "9223372036854775807", "1.5", "1e37", "1e-30",
	"'NaN'::float8", "'-Infinity'::float4", "''", "'a''b'", `'\'`, "'%s %2$L'", "'(a)|[é'", "'YYYY-MM-DD FM9.9'", "'day'", "'UTC'", "'1'", `'\x00ff'::bytea`,
	"date '2024-02-29'", "date 'infinity'", "time '24:00'", "timestamp '294246-01-01'", "now()", "interval '1 mon -1 day'", "interval '178000000 years'",
	"ARRAY[1, NULL]", "'{}'::text[]", "ARRAY[s]", "ARRAY[ARRAY[id]]", `'{"a": [1, null]}'::jsonb`, "'[]'::json", "ROW(id, s)", "gen_random_uuid()",
}

var constructs = []string{
	"(§)::text", "(§)::int", "(§)::numeric", "(§)::numeric(5, 2)", "(§)::float8", "(§)::bool", "(§)::date", "(§)::timestamptz(0)", "(§)::interval",
	"(§)::jsonb", "(§)::bytea", "(§)::char(2)", "(§)::int[]", "(§)::text[]", "ARRAY[§, §]", "ROW(§, §)", "(§)[§]", "(§)[§:§]", "(§).f1",
	"(§ = §)", "(§ < ALL (§))", "(§ IN (§, §))", "(§ IN (SELECT §))", "(§ BETWEEN SYMMETRIC § AND §)", "(§ IS DISTINCT FROM §)", "(§ IS NULL)", "(§ AND NOT §)",
	"(§ LIKE § ESCAPE §)", "(§ SIMILAR TO §)", "(§ AT TIME ZONE §)", "extract(epoch FROM §)", "coalesce(§, §)", "nullif(§, §)", "greatest(§, §)",
	"CASE § WHEN § THEN § ELSE § END", "(SELECT § FROM b WHERE § LIMIT 1)", "EXISTS (SELECT § UNION SELECT §)",
}

// grow replaces each "§" with the expression that the next two choices name.
// Changing bytes of SQL seldom gives SQL, whereas this always does.
func grow(sql string, choices []byte, calls []string) string {
	for ; len(choices) >= 2 && len(sql) < 2000; choices = choices[2:] {
		from := [][]string{operands, operands, constructs, calls}[choices[0]%4]
		sql = strings.Replace(sql, "§", from[(int(choices[0]/4)<<8|int(choices[1]))%len(from)], 1)
	}
	return strings.ReplaceAll(sql, "§", "NULL")
}

// FuzzWalk checks that a query is refused with a SQLSTATE, or becomes SQL that the
// engine can read and run, with the types that the walk has claimed.
func FuzzWalk(f *testing.F) {
	for i, seed := range []string{
		"SELECT § FROM a",
		"SELECT id FROM a WHERE § ORDER BY §",
		"SELECT §, count(*) FROM a GROUP BY ROLLUP (1) HAVING §",
		`SELECT DISTINCT ON (s) sum(§) OVER (PARTITION BY § ORDER BY id ROWS 1 PRECEDING) AS "x""y" FROM a`,
		"SELECT * FROM a FULL JOIN b USING (id), LATERAL (SELECT §) l(x), unnest(ARRAY[§]) WITH ORDINALITY",
		"WITH RECURSIVE r(i) AS (SELECT 1 UNION SELECT i + 1 FROM r WHERE i < 3) SELECT § FROM r, a EXCEPT VALUES (NULL)",
		"SELECT metastore.look(§), $$';--$$ FROM va JOIN a USING (s) LIMIT 2",
	} {
		f.Add(seed, []byte{})
		f.Add(seed, []byte{3, byte(i * 31), 0, byte(i), 2, byte(i * 5), 0, 1, 0, 2})
	}
	s, calls := newSession(f), translate.Templates()
	f.Fuzz(func(t *testing.T, pattern string, choices []byte) {
		sql := grow(pattern, choices, calls)
		s.t, s.ran, s.pruned = t, nil, nil
		err := s.try(sql)
		if pgerr.Is(err, pgerr.InternalError) || pgerr.Is(err, pgerr.FeatureNotSupported) && strings.Contains(err.Error(), "syntax error") {
			t.Fatalf("%s: %v", sql, err)
		}
	})
}

// try runs a query as far as its first rows.
func (s *session) try(sql string) error {
	stmts, err := translate.Parse(sql)
	if err != nil || len(stmts) == 0 || stmts[0].Stmt.GetSelectStmt() == nil {
		return err
	}
	walk := translate.Walk{Env: s, Source: sql}
	q, err := walk.Select(stmts[0].Stmt.GetSelectStmt())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	result, err := s.conn.Stream(ctx, q.SQL)
	if err != nil {
		return err
	}
	defer result.Close()
	actual, err := result.Columns()
	if err != nil {
		return err
	}
	asClaimed := func(claimed, actual pgdata.Column) bool {
		return claimed.Type.Kind == pgdata.Null || actual.Type.Kind == pgdata.Null || claimed.Type.Equal(actual.Type)
	}
	if !slices.EqualFunc(q.Columns, actual, asClaimed) {
		s.t.Errorf("%s: the columns are said to be %v, but are %v", sql, q.Columns, actual)
	}
	_, err = result.Next(ctx)
	return err
}
