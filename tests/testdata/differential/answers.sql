-- Whole rows.
SELECT a.id, count(b.*), count(b), bool_and(b IS NULL), bool_and(b IS NOT NULL) FROM {t} a LEFT JOIN (SELECT s, nullif(id, 3) AS k FROM {t}) b ON b.k = a.id + 1 OR a.id = 3 AND b.k IS NULL GROUP BY 1 ORDER BY 1
SELECT a.id, to_json(o) IS NULL, o IS NOT NULL FROM {t} a FULL JOIN {t} o ON o.id = a.id + 1 ORDER BY 1
SELECT ROW(id, s, b, d, NULL, '', 'a"b\', ia, ROW(1, 'x y'))::text ¦ ARRAY[ROW(id, v)]::text ¦ ARRAY[[id, 2], [3, 4]]::text ¦ format('%s', ROW(b)) ¦¦ FROM {t} ORDER BY id
SELECT ROW(id, s, b, NULL, '', 'a"b\', ia, ROW(1, 'x y')), ARRAY[ROW(id, v)] FROM {t} ORDER BY id
SELECT q, q::text FROM (SELECT 1, 2, NULL) q
SELECT id, (id, i2) NOT IN (SELECT id, nullif(i2, 7) FROM {t} o WHERE o.id >= t.id), (id, i2) IN (SELECT id, nullif(i2, 7) FROM {t}), (id, i2) NOT IN (SELECT 1, NULL::int), (id, i2) = (SELECT 1, NULL::int), (id, 0) < (SELECT 2, 1), (id, i2) > ALL (SELECT 1, 8), (id, s) <> ANY (SELECT id, s FROM {t}) FROM {t} t ORDER BY 1
SELECT (1, 2) = (SELECT id, id FROM heap) ¦ (1, 2) = (SELECT 1) -- fails
CREATE TABLE pairs (a int, b int, note text, PRIMARY KEY (a, b))
INSERT INTO pairs VALUES (1, 1, 'x'), (1, 2, 'y')
SELECT k.*, count(t.id) FROM pairs k LEFT JOIN {t} t ON t.id >= k.b GROUP BY 1, k.b HAVING note > '' ORDER BY note
SELECT note FROM pairs GROUP BY a ¦ note FROM pairs GROUP BY ROLLUP (a, b) -- fails
UPDATE pairs SET (note, a) = (SELECT s, i2 FROM {t} WHERE id = pairs.b) RETURNING a + b
SELECT (id, i2) BETWEEN (0, 5) AND (3, 0) ¦ (id, 1) NOT BETWEEN SYMMETRIC (2, NULL) AND (1, '1') ¦ d - '1/1/2020' ¦ ts - 'Jan 1 2020' ¦ j['b']['0'] ¦¦ FROM {t} ORDER BY id
-- Aggregates.
SELECT string_agg(DISTINCT v, chr(44) ORDER BY v DESC) ¦ string_agg(DISTINCT v, NULL) ¦ string_agg(v, chr(44)) FILTER (WHERE false) ¦¦ FROM {t}
SELECT sum(10 / (id - 1)) FILTER (WHERE id > 1) ¦ array_agg(DISTINCT 10 / (id - 1) ORDER BY 10 / (id - 1)) FILTER (WHERE id > 1) ¦ string_agg(v, NULL ORDER BY id) ¦ string_agg(v, id::text ORDER BY id) ¦ string_agg(bin, '\x00' ORDER BY id) ¦ percentile_cont(0.25) WITHIN GROUP (ORDER BY id * interval '1 day' DESC) ¦ var_pop('inf'::float8) FILTER (WHERE id = 1) ¦¦ FROM {t}
SELECT sum(10 / (id - 1)) FILTER (WHERE id > 1) OVER (ORDER BY id) FROM {t} ORDER BY id
-- Numbers.
SELECT f4 = 1.5 ¦ f4 + 0.1::real = 1.6 ¦ 6.1::real = 6.1 ¦ 6.1::real IN (6.1) ¦ 6.1::real IN (6.1, 7) ¦ 6.1::real = ANY (ARRAY[6.1]) ¦ 6.1::real IN (SELECT 6.1) ¦ 6.1::real BETWEEN 6.1 AND 7 ¦ 16777217 = 16777216::real ¦ round(n, id)::float8 ¦ scale(n) ¦ min_scale(u) ¦ trim_scale(n) ¦ factorial(id) ¦ width_bucket(id, ARRAY[2, 3]) ¦ sind(id * 90) ¦ cosd(60) ¦ asind(0.5) ¦ acosd(-0.5) ¦ atand(1) ¦ asinh(0) ¦ acosh(1) ¦ to_char(f8 * 1e12, '9999999999999.9999') ¦¦ FROM {t} ORDER BY id
SELECT round(a * a, 2), (a + 0.000000000000000001) - a > 0, round(a::numeric * 1e12 * a::numeric) FROM (VALUES (1500.5::numeric(38,18))) v(a)
SELECT g FROM generate_series(0.1, 1, 0.3) g ¦ g FROM generate_series(1.5, 0.5, -0.5) g ¦ count(*) FROM generate_series(1.5, 1.4) g
SELECT '1e-400'::float8 ¦ exp(1000::float8) ¦ width_bucket(1, 2, 2, 3) ¦ generate_series(1.0, 2, 0) ¦ atanh(2) -- fails
CREATE TABLE made AS SELECT 0.5 AS constant, n * 2 AS computed, n AS declared FROM heap WHERE id = 1
SELECT computed, computed::text, declared FROM made
UPDATE made SET constant = 123.456, computed = 0.125, declared = 0.125 RETURNING *
UPDATE made SET constant = 1e-15 -- differs: would become zero
UPDATE made SET constant = 1e27 -- differs: would become zero
SELECT id / 3e15 ¦ u * 0.00000001 * 0.00000001 ¦ (id || 'e-20')::numeric ¦ (id || 'e30')::numeric ¦¦ FROM {t} -- differs: would become zero
-- Text and bytes.
SELECT x::boolean, ARRAY[x]::boolean[] FROM unnest(ARRAY['on', ' OF ', 'ye', 'N', NULL]) x
SELECT x::boolean ¦ x::numeric ¦ x::float8 ¦¦ FROM (VALUES ('1_0')) v(x) -- fails
SELECT regexp_count(s, 'l', 4) ¦ regexp_count(s, 'x*') ¦ regexp_instr(s, 'o|i', 1, 2, 1) ¦ regexp_instr(s, '(L+)(O)', 1, 1, 0, 'i', 2) ¦ regexp_substr(s, '[a-z]+', 3, 2) ¦ regexp_substr(s, '^l', 3) ¦ regexp_replace(s, '(l)', '<\1\&\\>', 1, 2) ¦ regexp_replace(s, 'L', '', 4, 0, 'i') ¦ regexp_replace(s, ' l l ', '_', 'x') ¦ regexp_like(s, 'H e', 'x') ¦ substring(s SIMILAR '%#"l+#"o%' ESCAPE '#') ¦ unistr('\0041\+00e9ff\ud83d\ude00\\') ¦ concat(VARIADIC ARRAY[id, 2]) ¦¦ FROM {t} ORDER BY id
SELECT regexp_instr('a', 'a', 0) ¦ regexp_substr('a', 'a', 1, 1, 'g') ¦ regexp_count('a', x) FROM (VALUES ('a)(')) v(x) ¦ unistr('\d800') ¦ get_byte('a', 1) -- fails
SELECT substr(bin || '\x00ff', 2, 3) ¦ btrim(bin, 'A') ¦ position('B' IN bin) ¦ overlay(bin PLACING '\x00' FROM 1) ¦ bin LIKE 'A_' ¦ encode(bin || '\x005cff', 'escape') ¦ decode('a\000', 'escape') ¦ sha224(bin) ¦ sha384(bin) ¦ sha512(bin) ¦ get_bit(bin || 'x', 6) ¦ set_byte(bin || 'x', 0, 255) ¦ get_byte(bin || 'x', 0) ¦ set_bit(bin || 'x', 1, 1) ¦¦ FROM {t} ORDER BY id
-- Times.
SELECT greatest(iv, '500 days') ¦ least(iv, '-100 hours', NULL) ¦ justify_hours(iv * 10) ¦ justify_days(iv * 20) ¦ justify_interval(iv - '400 hours') ¦ t::interval ¦ iv::time ¦ iv::interval day to minute ¦ iv::interval(0) ¦ interval '1:30' minute to second ¦ interval '14' month ¦ tz - iv ¦ tz + '1 month -1 second' ¦ d - t ¦ d + '10:00+02'::timetz ¦ (ts, interval '1 day') OVERLAPS (d, d + 1) ¦ make_date(-id, 1, 1) ¦ make_timestamptz(2024, id, 1, 0, 0, 0, 'PST') ¦ date_trunc('day', tz, 'UTC+3') ¦ ts::timestamp(1) ¦¦ FROM {t} ORDER BY id
SELECT extract(year FROM x) ¦ extract(decade FROM x) ¦ extract(century FROM x) ¦ extract(isoyear FROM x::timestamptz) ¦ extract(epoch FROM x) ¦ date_trunc('century', x) ¦ date_trunc('decade', x::timestamptz) ¦ date_part('year', 'infinity'::date) ¦ date_part('hour', x::date) ¦ extract(epoch FROM '10:00+02'::timetz) ¦¦ FROM (VALUES (timestamp '0012-06-01 BC'), ('2000-12-31 23:59:59.999999'), ('9999-01-01 00:00:00.000001')) v(x)
SELECT extract(hour FROM current_date) ¦ extract(day FROM localtime) ¦ extract(fortnight FROM now()) ¦ date_trunc('dow', now()) ¦ make_date(0, 1, 1) ¦ date_bin('1 month', now(), now()) ¦ to_date('2024 1 2', 'YYYY IW DD') -- fails
SELECT to_date('2460000', 'J') ¦ to_date('2,024th IX 3', 'Y,YYYth RM DD') ¦ to_date('24 10', 'YY WW') ¦ to_date('21 24', 'CC YY') ¦ to_date('-44-03-15', 'YYYY-MM-DD') ¦ to_timestamp('2024 3700', 'YYYY SSSS') ¦ to_timestamp('2024 1.256', 'YYYY SS.FF2') ¦ to_timestamp('2024 -03', 'YYYY TZH') ¦ to_date('2024 7 4', 'YYYYxMMxDD') ¦¦
SELECT extract(year FROM date 'infinity') -- differs: `numeric` with more than 38 digits, NaN or infinity
CREATE TABLE precise (a timestamp(0), z timestamptz(3)[], c time(1))
INSERT INTO precise VALUES ('2024-12-31 23:59:59.5', '{"2024-01-01 10:00:00.12351Z"}', '23:59:59.96'), ('infinity', NULL, '10:00:00.04'), (NULL, '{NULL}', NULL) RETURNING *
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'precise'::regclass AND attnum > 0 ORDER BY attnum
SET TimeZone = 'America/New_York'
SELECT date_trunc('hour', x), date_trunc('day', x), date_trunc(u, x) FROM unnest('{2024-11-03 05:30Z,2024-11-03 06:30Z}'::timestamptz[]) x, (VALUES ('minute')) v(u) ORDER BY x
SET DateStyle = DMY
CREATE VIEW fixed AS SELECT '1/2/2024'::date AS d, '{2024-01-01}'::timestamptz[] AS a, id FROM lake WHERE tz > '2024-03-10 02:00'
ALTER TABLE precise ALTER a SET DEFAULT '3/4/2024'
CREATE TABLE checked_early (z timestamptz CHECK (z >= '2024-01-01'))
CREATE TABLE indexed_late (k int, d date) USING heap
CREATE UNIQUE INDEX ON indexed_late (k) WHERE d > '2/1/2024'
RESET DateStyle
RESET TimeZone
INSERT INTO indexed_late VALUES (1, '2024-01-15'), (1, '2024-01-15') ON CONFLICT DO NOTHING
ALTER TABLE indexed_late ALTER k TYPE bigint
INSERT INTO indexed_late VALUES (1, '2024-01-15') -- fails
SELECT * FROM fixed
INSERT INTO checked_early VALUES ('2024-01-01 01:00') -- fails
INSERT INTO precise DEFAULT VALUES RETURNING a
-- A check constraint can neither call out of the engine nor have a lambda.
CREATE TABLE checked_times (a timestamptz, i interval, y int, CHECK (a - i - i > make_timestamptz(y, 1, 1, 0, 0, 0, 'Asia/Tokyo')), CHECK (greatest(i, '1 hour') < '1 mon')) USING heap
INSERT INTO checked_times VALUES ('2024-01-03 00:00Z', '1 day', 2024), (NULL, NULL, NULL)
INSERT INTO checked_times VALUES ('2024-01-02 14:00Z', '1 day', 2024) -- fails
INSERT INTO checked_times VALUES (NULL, '31 days', NULL) -- fails
CREATE TABLE checked_texts (d text CHECK (d::date = '2024-01-02'), i text CHECK (i::interval > '1 hour')) USING heap
INSERT INTO checked_texts VALUES ('2024/01/02', '1.5 hours'), ('2024-01-02 10:00:00 +01', '100:00:00'), ('2024-01-02T10:00:00.123456789Z', '2 Days'), ('2024-01-02 10:00:00 UTC', NULL)
INSERT INTO checked_texts VALUES ('02/01/24', NULL) -- fails
SELECT timestamptz '2024-07-01 00:00Z' AT TIME ZONE 'America/Knox_IN', 16777216::real IN (16777217, 1)
-- The engine forgets the type of a constant NULL.
SELECT NULL::timestamptz(1) ¦ NULL::timetz(1) ¦ now() - NULL::interval ¦ NULL::timestamptz + interval '1 day 1 hour' ¦ extract(year FROM NULL::date) ¦ extract(epoch FROM NULL::timestamptz) ¦ date_part('decade', NULL::timestamptz) ¦ date_trunc('century', NULL::timestamptz) ¦ date_trunc(NULL, now()) ¦ date_trunc('hour', NULL::timestamptz, 'CET') ¦ now() AT TIME ZONE NULL::text ¦ NULL::timestamp AT TIME ZONE 'PST' ¦ NULL::timestamp AT TIME ZONE lower('PST') ¦ NULL::time::interval ¦ NULL::interval::time ¦ NULL::interval hour ¦ current_date - NULL::time ¦ make_date(NULL, 1, 1) ¦ make_timestamptz(NULL, 1, 1, 0, 0, 0, 'UTC') ¦ to_timestamp(NULL::float8) ¦ to_char(NULL::timestamp, 'YY') ¦ date_bin(NULL, now(), now()) ¦ NULL::text::date ¦ NULL::text::numeric ¦ NULL::text::boolean ¦ NULL::text::bytea ¦ NULL::float8::numeric ¦ NULL::numeric * NULL::numeric ¦ 1.0 / NULL::numeric ¦ power(NULL, 2::float8) ¦ sind(NULL) ¦ scale(NULL::numeric) ¦ round(1.5, length(NULL)) ¦ width_bucket(NULL, ARRAY[1]) ¦ btrim(NULL::bytea, 'a') ¦ set_byte(NULL, 0, 0) ¦ greatest(NULL::interval, NULL) ¦ least(NULL::jsonb, NULL) ¦ NULL::jsonb #> '{a}' ¦ '{}'::jsonb #> NULL ¦ jsonb_set('{}', NULL, '1') ¦ regexp_like('a', 'a', NULL) ¦ (NULL::date, NULL::interval) OVERLAPS (now(), now()) ¦ (SELECT count(*) FROM generate_series(NULL, 1.5)) ¦ (SELECT count(*) FROM json_to_recordset(NULL) x(a int)) ¦ (SELECT count(*) FROM json_each(NULL)) ¦¦
-- Order and arrays.
CREATE SEQUENCE drawn
SELECT id, nextval('drawn') FROM {t} ORDER BY id DESC LIMIT 2
SELECT unnest(m), cardinality(m), 4 = ANY (m) FROM (SELECT ARRAY[[1, 2], [3, 4]]) v(m)
SELECT array_length(ARRAY[[1, 2]], 2) -- differs: beyond the first dimension
-- Mistakes.
SELECT DISTINCT ON (id) id FROM heap ORDER BY s, id ¦ array_agg(DISTINCT id ORDER BY s) FROM heap ¦ sum(id) OVER (ORDER BY id ROWS -1 PRECEDING) FROM heap ¦ sum(id) OVER (ORDER BY id, s RANGE 1 PRECEDING) FROM heap ¦ nth_value(id, 0) OVER () FROM heap -- fails
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 0.5 FROM r WHERE n < 3) SELECT * FROM r -- fails
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 2 WHERE 1 IN (SELECT n FROM r)) SELECT * FROM r -- fails
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM heap LEFT JOIN r ON false) SELECT * FROM r -- fails
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT max(n) FROM r) SELECT * FROM r -- fails
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT a.n FROM r a, r b) SELECT * FROM r -- fails
-- Names and settings.
SELECT (current_database() || '.public.' || x)::regclass, pg_catalog.pg_backend_pid() > 0, pg_catalog.current_schema(), pg_catalog.int4('1'), pg_catalog.justify_days('30 days') FROM (VALUES ('heap')) v(x)
SET work_mem = 65536
SHOW work_mem
SET work_mem = 'lots' -- fails
BEGIN READ ONLY
COMMIT AND CHAIN
SHOW transaction_read_only
ROLLBACK
COMMIT AND CHAIN -- fails

-- Arrays that Dredge cannot hold.
SELECT '[0:1]={1,2}'::int[] ¦ ARRAY[['a']]::text[]::varchar[] -- differs: An array whose first subscript is not 1
