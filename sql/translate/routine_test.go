package translate_test

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

// After the slash are the arguments of each run, in order.
func TestRoutines(t *testing.T) {
	s := newSession(t)
	cases(`
		SELECT drop('ab', x => 1), (SELECT drop('c')), drop('d') + 1 → 4|1|2 / ab|1 c d
		SELECT drop(look('abc')) → 1 / abc 3
		SELECT id, drop(s || id) + id, 'k' FROM a WHERE id < 3 ORDER BY id DESC → 2|4|k 1|3|k / y2 x1
		SELECT drop(look(s)) FROM a ORDER BY id LIMIT 1 → 1 / x 1
		SELECT id % 2, drop(count(*)) FROM a GROUP BY 1 ORDER BY 1 → 0|1 1|1 / 1 2
		SELECT drop(unnest(ARRAY['p', 'qq'])) → 1 2 / p qq
		SELECT sum(c) FROM (SELECT drop(id) c FROM a ORDER BY id) q → 3 / 1 2 3
		WITH w AS (SELECT 'abc' v) SELECT n FROM drop((SELECT v FROM w)) WHERE n > 0 → 3 / abc
		WITH w AS (SELECT drop('x') n) SELECT * FROM w, w v → 1|1 / x
		SELECT * FROM drop(look('ab')) LIMIT 5 → 1 / ab 2
		SELECT CASE WHEN id = 1 THEN look(id) END FROM a WHERE id = 1 → 1 / 1
		SELECT drop('x') LIMIT 0 → /
		SELECT drop('x') OFFSET 1 → /
		SELECT drop(id) FROM a WHERE id > 9 → /
		SELECT * FROM (SELECT drop('x')) q WHERE 1 = 0 → /
		SELECT * FROM (SELECT * FROM drop('x')) q WHERE n > 0 AND EXISTS (SELECT FROM a WHERE id = 9) → /
		SELECT count(*) FROM drop('x') HAVING false → /
		WITH w AS (SELECT drop('x')), v AS (SELECT * FROM w) SELECT 1 → 1 /
		WITH w AS (SELECT drop('x')) SELECT * FROM w LIMIT 0 → /
		SELECT drop('x'), nope → 42703 /
		SELECT drop('x'), (SELECT s FROM a GROUP BY id) → 42803 /
		SELECT drop(s) FROM a GROUP BY id → 42803 /
		SELECT * FROM vbad → 42P17 /
		SELECT CASE WHEN false THEN drop('x') END → 0A000 /
		SELECT coalesce(1, (SELECT n FROM drop('x'))) → 0A000 /
		SELECT false AND drop('x') > 0 → 0A000 /
		SELECT 1 WHERE drop('x') > 0 → 0A000 /
		SELECT sum(drop(id)) FROM a → 0A000 /
		SELECT drop(id) FROM a ORDER BY 1 LIMIT 1 → 0A000 /
		SELECT DISTINCT drop(id) FROM a → 0A000 /
		SELECT (SELECT drop('x')) FROM a → 0A000 /
		SELECT EXISTS (SELECT drop('x')) → 0A000 /
		SELECT * FROM a, drop(id) → 0A000 /
		SELECT * FROM a, LATERAL (SELECT * FROM drop('x') WHERE id = 9) l → 0A000 /
		SELECT * FROM a JOIN drop('x') ON false → 0A000 /
		SELECT * FROM drop('x') WHERE random() < 0 → 0A000 /
		SELECT * FROM (SELECT id, drop(id) FROM a) q WHERE id = 1 → 0A000 /
		SELECT * FROM (SELECT drop(id) FROM a) q LIMIT 1 → 0A000 /
		SELECT drop('x') UNION ALL SELECT drop('y') LIMIT 1 → 0A000 /
		WITH w AS (SELECT drop('x') n) SELECT CASE WHEN false THEN (SELECT n FROM w) END → 0A000 /
		WITH RECURSIVE r(n) AS (SELECT drop('x') UNION SELECT n FROM r) SELECT * FROM r → 0A000 /
	`, func(sql, want string) {
		rows, ran, _ := strings.Cut(want, "/")
		s.expect(sql, strings.TrimSpace(rows))
		if got := strings.Join(s.ran, " "); got != strings.TrimSpace(ran) {
			t.Errorf("%s ran %q", sql, got)
		}
	})
	s.expect("SELECT * FROM drop($1, $2) AS result", "10", translate.Param{Void: true}, translate.Param{Text: new("2025-01-02")})
}

func TestParams(t *testing.T) {
	s := newSession(t)
	cases(`
		SELECT $1, $2::int8, id + $3, now() - $4, lower($5), $6 IS NULL FROM a LIMIT $7 → text bigint integer interval text text bigint
		SELECT 1 FROM a WHERE id = ANY($1) AND n BETWEEN $2 AND $3 AND s IN ($4) AND $5 → integer[] numeric numeric text boolean
		SELECT drop($2) FROM a → text date
	`, func(sql, want string) {
		stmt := s.parse(sql)
		types, err := (&translate.Walk{Env: s}).ParamTypes(stmt, func(w *translate.Walk) (string, error) {
			q, err := w.Select(stmt.GetSelectStmt())
			return q.SQL, err
		})
		var names []string
		for _, typ := range types {
			names = append(names, typ.SQLName())
		}
		if got := strings.Join(names, " "); got != want || s.ran != nil || s.staged > 0 {
			t.Errorf("%s: %s (%v), ran %v", sql, got, err, s.ran)
		}
	})
	s.expect("SELECT id, $2, $3::int FROM a WHERE id = ANY($1)", "2|it's|∅",
		translate.Param{Text: new("{2}")}, translate.Param{Type: pgdata.Text.Type(), Text: new("it's")}, translate.Param{})
	s.expect("SELECT $1", "42P02")
}
