package translate_test

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// cases splits lines of "statement → result".
func cases(table string, each func(sql, want string)) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		sql, want, _ := strings.Cut(line, "→")
		each(strings.TrimSpace(sql), strings.TrimSpace(want))
	}
}

func TestExpressions(t *testing.T) {
	s := newSession(t)
	cases(`
		7/2, -7/2, 7%4, 2^3, 1::int2 + 40000, -2147483648, 1e3, 3000000000 * 2, 7/2::float → 3|-3|3|8.0|40001|-2147483648|1000|6000000000|3.5
		1.23456::numeric, '1.23456'::numeric(4,2), 1.5 * 2.25, 1.5 + 1, (1234567.89/1)::text, (1.0/3)::text, 7.5 % 2 → 1.23456|1.23|3.375|2.5|1234567.89|0.333333333333|1.5
		(n::float::numeric * n::float::numeric * n::float::numeric)::text, 999999999999.5 * 999999999999.5 FROM a WHERE id = 1 → 3.375|999999999999000000000000.25
		'{"a": 1}'::jsonb = '{"a":1.0}'::json, to_json(1) IN ('2'::jsonb, '1'::jsonb), '1'::jsonb <> to_json(2) → true|true|true
		1/0 → 22012
		'x'::int → 22P02
		'1.5'::int → 22P02
		'70000'::int2 → 22003
		1 = 'a'::text → 42883
		'abcd'::varchar(2), 'on'::bool, length('\x4142'::bytea), '\x41'::bytea::text, 1.0::float8::text → ab|true|2|\x41|1
		'{1,NULL}'::int[], '{}'::text[], '{"a b",c}'::text[]::text, ARRAY[]::int[], ARRAY['1']::int[], ('{1,' || '2}')::int[] → [1, NULL]|[]|{"a b",c}|[]|[1]|[1, 2]
		1 = ANY('{1,2}'), 3 = ANY('{1,NULL}'), 1 < ALL('{2,3}'), 1 = ANY(NULL::int[]), 1 = ANY('{}'), 'ab' LIKE ANY('{a%}'), 1 <> ALL('{2}') → true|∅|true|∅|false|true|true
		(SELECT 1) = ANY(ARRAY(SELECT id FROM a)), 5 > ALL(SELECT id FROM a), (2, 20) IN (SELECT * FROM b), 9 NOT IN (SELECT k FROM b), 'x' LIKE ANY(SELECT s FROM a) → true|true|true|∅|true
		(1, NULL) = (1, 2), (1, 2) < (1, 3), (1, 2) IN ((0, 0), (1, 2)), 1 IS DISTINCT FROM NULL, 2 BETWEEN SYMMETRIC 3 AND 1, NULL IS UNKNOWN → ∅|true|true|true|true|true
		'a_b' LIKE 'a\_b', 'axb' LIKE 'a#_b' ESCAPE '#', 'A' ILIKE 'a', 'abc' SIMILAR TO 'a%', 'abc' NOT SIMILAR TO 'a.c', 'abc' ~ 'b', 'abc' OPERATOR(pg_catalog.!~*) 'B' COLLATE pg_catalog.default → true|false|true|true|true|true|false
		substring('hello' from 2 for 2), substring('hello', -1, 3), substr('hello', -1), substring('a12' from '\d+'), position('l' in 'hello'), trim(both 'x' from 'xax'), initcap('aB cD'), 'a' || 1, overlay('abcd' placing 'x' from 2) → el|h|hello|12|3|a|Ab Cd|a1|axcd
		regexp_match('ab', '(a)(b)'), regexp_replace('aa', 'a', 'b', 'g'), concat('a', NULL, 1), encode('A', 'hex'), lpad('a', 2), split_part('a,b', ',', 2), to_hex(255) → [a, b]|bb|a1|41| a|b|ff
		round(2.5), round(2.5::float), round(1.256, 2), trunc(1.256, 1), floor(-1.5), ceil(9.5), abs(-1), mod(7, 4), div(7, 2), greatest(1, 2.5), nullif(1, 1), coalesce(NULL, 1) → 3|2.0|1.26|1.2|-2|10|1|3|3|2.5|∅|1
		now(), current_date, localtimestamp(0), localtime, now() - interval '1' day, now() - '2025-03-04', 'today'::date + 1, 'P1DT2H'::interval → 2025-03-04 05:06:07.5+00|2025-03-04|2025-03-04 05:06:08|05:06:07.5|2025-03-03 05:06:07.5+00|05:06:07.5|2025-03-05|1 day 02:00:00
		extract(second from now()), extract(year from now()), extract(epoch from now()), date_trunc('month', current_date), now() AT TIME ZONE 'Asia/Tokyo', current_date - '2025-03-01', make_interval(days => 2) * 1.5, interval '1 hour' / 2 → 7.500000|2025|1741064767.500000|2025-03-01 00:00:00+00|2025-03-04 14:06:07.5|3|3 days|00:30:00
		(ARRAY[1,2])[2], (ARRAY[1,2])[-1], (ARRAY[1,2,3])[2:], ARRAY[1] || 2, ARRAY[1] || '{2}', array_length('{}'::int[], 1), array_to_string(ARRAY[1,NULL,2], ', '), array_remove(ARRAY[1,2], 1), ARRAY[1,2] @> '{1}', string_to_array('a,b', ',') → 2|∅|[2, 3]|[1, 2]|[1, 2]|∅|1, 2|[2]|true|[a, b]
		'{"a":[1,2],"$":3}'::json->'a'->>-1, '{"$":3}'::jsonb->>'$', '{"a":[5]}'::json#>>'{a,0}', json_build_object('a', 1), '{"a":1}'::jsonb ? 'a', json_typeof('1') → 2|3|5|{"a" : 1}|true|number
		(ROW(1, 'x')).f2, (a).id, to_json(a), CASE id WHEN '1' THEN 1 ELSE 2.5 END, current_user, pg_catalog.lower('A')::pg_catalog.text FROM a WHERE id = 1 → x|1|{"id":1,"s":"x","n":1.50}|1.0|ann|a
		sum(id), sum(id::int8), avg(id)::text, sum(n), count(*) FILTER (WHERE id > 1), string_agg(s, ',' ORDER BY id DESC), array_agg(DISTINCT id ORDER BY id), json_agg(id), percentile_cont(0.5) WITHIN GROUP (ORDER BY id), mode() WITHIN GROUP (ORDER BY 1) FROM a → 6|6|2|3.75|2|y,x|[1, 2, 3]|[1, 2, 3]|2.0|1
		generate_series(1, 2), unnest('{a}'::text[]) → 1|a 2|∅
		1 COLLATE "de_DE" → 0A000
		xmlelement(name a) → 0A000
	`, func(sql, want string) { s.expect("SELECT "+sql, want) })
}

func TestQueries(t *testing.T) {
	s := newSession(t)
	cases(`
		SELECT * FROM a JOIN b USING (id) ORDER BY 1 → 2|y|2.25|20 3|∅|∅|∅
		SELECT id, b.id FROM a NATURAL FULL JOIN b ORDER BY 1 DESC LIMIT 3 OFFSET 1 → 3|3 2|2 1|∅
		SELECT j.k FROM (a JOIN (b CROSS JOIN (VALUES (1)) v) USING (id)) j ORDER BY k DESC → ∅ 20
		SELECT public.a.id, x FROM a, LATERAL (SELECT a.id * 2) l(x) WHERE id = 1 → 1|2
		SELECT id, g FROM a, generate_series(2, id) g ORDER BY 1, 2 → 2|2 3|2 3|3
		SELECT * FROM generate_series(5, 6) WITH ORDINALITY, unnest('{a}'::text[], ARRAY[1,2]) WITH ORDINALITY u(p, q, r) WHERE r = ordinality ORDER BY 1 → 5|1|a|1|1 6|2|∅|2|2
		SELECT * FROM lower('A') l, current_user, generate_series('2025-01-01'::date, '2025-01-01', '1 day') → a|ann|2025-01-01 00:00:00+00
		SELECT "A", a FROM (SELECT 1 AS "A", 2 AS a) q → 1|2
		SELECT 1 UNION SELECT '2' UNION ALL SELECT 2.5 EXCEPT SELECT 1 ORDER BY 1 → 2.0 2.5
		SELECT NULL UNION ALL (SELECT id FROM a ORDER BY id LIMIT 1) ORDER BY 1 → 1 ∅
		VALUES (1, 'a'), (2.5, NULL) ORDER BY column1 DESC → 2.5|∅ 1.0|a
		WITH a AS (SELECT 9 AS id), "B" AS (SELECT 8) SELECT (SELECT id FROM a), (SELECT min(vid) FROM va), (SELECT min(id) FROM b) → 9|1|2
		WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3), u AS (SELECT 1 UNION SELECT 2 LIMIT 1) SELECT sum(n) FROM r, u → 6
		SELECT DISTINCT ON (id % 2) id FROM a ORDER BY id % 2, id DESC → 2 3
		SELECT id % 2 AS m, count(*), grouping(id % 2) FROM a GROUP BY ROLLUP (m) ORDER BY m → 0|1|0 1|2|0 ∅|3|1
		SELECT id, s FROM a WHERE id = 1 GROUP BY GROUPING SETS ((id, s), ()) HAVING count(*) > 0 ORDER BY 1 → 1|x ∅|∅
		SELECT nullif(id, 1), id = ANY(array_agg(id)) FROM a WHERE id < 3 GROUP BY id ORDER BY id → ∅|true 2|true
		SELECT sum(id) OVER (w ROWS 1 PRECEDING), lag(id, 1, 0) OVER w, row_number() OVER () > 0 FROM a WINDOW w AS (ORDER BY id) ORDER BY id → 1|0|true 3|1|true 5|2|true
		SELECT ARRAY(SELECT id FROM a ORDER BY s DESC), EXISTS (SELECT FROM b), count(*) FROM a TABLESAMPLE bernoulli(100) REPEATABLE (1) → [3, 2, 1]|true|3
		SELECT count(*) FROM a → 3
		SELECT id FROM a, b → 42702
		SELECT x.id FROM a → 42P01
		SELECT rowid FROM a → 42703
		SELECT 1 FROM a, a → 42712
		SELECT s FROM a GROUP BY id → 42803
		SELECT DISTINCT s FROM a ORDER BY id → 42P10
		SELECT * FROM loop → 54001
		SELECT * FROM a FOR UPDATE → 0A000
		WITH d AS (DELETE FROM a) SELECT 1 → 0A000
		SELECT * FROM "x.parquet" → 42P01
		WITH "x.csv" AS (SELECT 1) SELECT * FROM "X.csv" → 42P01
		SELECT * FROM read_parquet('x') → 42883
		SELECT * FROM query('select 1') → 42883
		SELECT getenv('x') → 42883
		SELECT current_setting('threads') → 42883
		SELECT s.lower() FROM a → 42883
	`, func(sql, want string) { s.expect(sql, want) })
}

func TestNamesAndPositions(t *testing.T) {
	s := newSession(t)
	sql := `SELECT count(*), 1+1, 1::int, id::text, id AS "Id", CASE WHEN true THEN 1 END, (SELECT 1 AS z), current_date FROM a GROUP BY id`
	q, err := (&translate.Walk{Env: s}).Select(s.parse(sql).GetSelectStmt())
	var names []string
	for _, c := range q.Columns {
		names = append(names, c.Name)
	}
	if got := strings.Join(names, " "); got != "count ?column? int4 id Id case z current_date" {
		t.Errorf("names are %s (%v)", got, err)
	}
	sql = "SELECT 'é', nope"
	if _, err = (&translate.Walk{Env: s, Source: sql}).Select(s.parse(sql).GetSelectStmt()); pgerr.From(err).Position != 13 {
		t.Errorf("%v is at %d", err, pgerr.From(err).Position)
	}
	if _, err = translate.Parse("SELECT 'é' FROM FROM"); !pgerr.Is(err, pgerr.SyntaxError) || pgerr.From(err).Position != 17 {
		t.Errorf("%v is at %d", err, pgerr.From(err).Position)
	}
}

func TestPruning(t *testing.T) {
	s := newSession(t)
	cases(`
		SELECT x FROM a t(x) WHERE 2 < x AND x + 0 > 0 → 3 / a: id > 2
		SELECT id FROM a WHERE id = ANY('{1,9}') OR id BETWEEN 7 AND 8 → 1 / a: (id IN (1, 9) OR (id >= 7 AND id <= 8))
		SELECT id FROM a WHERE id = 1 OR length(s) = 9 → 1 /
		SELECT k FROM a JOIN b USING (id) WHERE id = 2 → 20 / a: id IN (2), b: id IN (2)
		SELECT s FROM va WHERE vid = 1 → x / a: id IN (1)
		SELECT id FROM (SELECT id FROM a ORDER BY id LIMIT 1) q WHERE id = 2 → /
		SELECT r FROM (SELECT id, rank() OVER (ORDER BY id) r FROM a) q WHERE id = 2 → 2 /
		SELECT a.id FROM a LEFT JOIN b ON a.id = b.id WHERE k IS NULL ORDER BY 1 → 1 3 /
		SELECT id FROM (SELECT a.id, k FROM a LEFT JOIN b USING (id)) q WHERE k IS NULL ORDER BY 1 → 1 3 /
		SELECT count(*) FROM a LEFT JOIN b ON a.id = 1 AND k = 20 → 3 / b: k IN (20)
		SELECT id FROM a FULL JOIN b USING (id) WHERE id = 4 → 4 /
		SELECT count(*) FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.id = 1) → 2 /
		SELECT count(*) FROM a WHERE id > random() - 1 AND NOT id = 1 → 2 /
	`, func(sql, want string) {
		rows, pruned, _ := strings.Cut(want, "/")
		s.expect(sql, strings.TrimSpace(rows))
		if got := strings.Join(s.pruned, ", "); got != strings.TrimSpace(pruned) {
			t.Errorf("%s is pruned by %q", sql, got)
		}
	})
}

func TestSize(t *testing.T) {
	s := newSession(t)
	for _, step := range []string{"+1", "::int", " UNION SELECT 1, 2", " + t.and", " BETWEEN 1 AND 2 IS NULL", " JOIN b ON x AND y"} {
		if _, err := translate.Parse("SELECT 1" + strings.Repeat(step, 100_000)); !pgerr.Is(err, pgerr.StatementTooComplex) {
			t.Errorf("repeating %q gives %v", step, err)
		}
	}
	s.expect("SELECT 1"+strings.Repeat("+1", 2900), "54001")
	s.expect("SELECT 1"+strings.Repeat("+1", 300), "301")
	s.expect("SELECT count(*) FROM (SELECT 1"+strings.Repeat(" UNION ALL SELECT 1", 300)+") q", "301")
	s.expect("SELECT "+strings.Repeat("nullif(", 30)+"1"+strings.Repeat(", 2)", 30), "1")
	s.expect("SELECT count(*) FROM (VALUES (1, 'a')"+strings.Repeat(", (-1, 'b')", 10_000)+") v", "10001")
	s.expect("SELECT id FROM a WHERE id IN (1"+strings.Repeat(", 7", 10_000)+")", "1")
}
