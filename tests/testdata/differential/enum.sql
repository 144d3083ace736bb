-- An enum's OID differs between the servers, so results are cast to text.
CREATE TYPE mood AS ENUM ('sad', 'ok', 'it''s fine', 'happy')
CREATE TYPE other AS ENUM ('ok')
CREATE TYPE nothing_yet AS ENUM ()
CREATE TYPE mood AS ENUM ('x') -- fails
CREATE TYPE heap AS ENUM ('x') -- fails
ALTER TABLE e_{t} ADD m mood DEFAULT 'ok'::mood, ADD ms mood[], ADD CHECK (m <> 'it''s fine' OR id = 4)
INSERT INTO e_{t} VALUES (1, 'happy', '{happy,sad}'), (2, 'sad', ARRAY['sad'::mood, NULL]), (3, DEFAULT, ARRAY['ok']::mood[]), (5, NULL, NULL)
INSERT INTO e_{t} SELECT 4, ('it''s ' || 'fine')::mood, '{}'
INSERT INTO e_{t} SELECT 6, 'happy'
INSERT INTO e_{t} VALUES (9, 'cross') -- fails
INSERT INTO e_{t} VALUES (9, 'ok', '{cross}') -- fails
INSERT INTO e_{t} VALUES (9, 'ok'::text) -- fails
INSERT INTO e_{t} VALUES (9, 'ok'::other) -- fails
INSERT INTO e_{t} VALUES (9, 'it''s fine') -- fails
UPDATE e_{t} SET m = (m::text || 'x')::mood -- fails
UPDATE e_{t} SET ms = ARRAY[m::text || 'x']::mood[] -- fails
SELECT id FROM e_{t} ORDER BY m, id
SELECT id FROM e_{t} ORDER BY ms DESC, id
SELECT id FROM e_{t} ORDER BY ROW(m, id)
SELECT id FROM e_{t} WHERE m > 'ok' ORDER BY 1
SELECT id FROM e_{t} WHERE 'ok' >= m ORDER BY 1
SELECT id FROM e_{t} WHERE m BETWEEN 'sad' AND 'ok' OR m IS NULL ORDER BY 1
SELECT id FROM e_{t} WHERE m IN ('sad', 'happy') AND m = ANY ('{happy,ok}') ORDER BY 1
SELECT m < ALL (ms) ¦ m = ANY (ms) ¦ ms < '{happy}' ¦ ms @> '{sad}' ¦ (m, id) < ('happy', 6) ¦ m > ALL (SELECT m FROM e_heap WHERE id IN (2, 3)) ¦ m IN (SELECT m FROM e_lake WHERE id < 3) ¦ greatest(m, 'ok')::text ¦ least(m, 'ok', NULL)::text ¦ coalesce(m, 'happy') > 'ok' ¦ CASE WHEN id > 2 THEN m ELSE 'sad' END < 'ok' ¦ nullif(m, 'ok') > 'sad' ¦ ms[1] < 'ok' ¦ (SELECT m) > 'ok' ¦ m || '!' ¦ to_jsonb(m) ¦ ms::text ¦ pg_typeof(m)::text ¦ pg_typeof(ms)::text ¦ rank() OVER (ORDER BY m) ¦ lag(m) OVER (ORDER BY id) < 'ok' ¦ (max(m) OVER (ORDER BY id DESC))::text ¦¦ FROM e_{t} ORDER BY id
SELECT min(m)::text ¦ max(m)::text ¦ max(ms)::text ¦ array_agg(m ORDER BY m DESC)::text ¦ array_agg(DISTINCT m)::text ¦ array_agg(DISTINCT m ORDER BY m DESC)::text ¦ jsonb_agg(DISTINCT m ORDER BY m) ¦ string_agg(m::text, ',' ORDER BY m) ¦ count(DISTINCT m) ¦ (percentile_disc(0.3) WITHIN GROUP (ORDER BY m))::text ¦ (mode() WITHIN GROUP (ORDER BY m))::text ¦¦ FROM e_{t}
SELECT ARRAY(SELECT m FROM e_{t} ORDER BY 1)::text, ARRAY(SELECT DISTINCT m FROM e_{t} ORDER BY m DESC)::text, ARRAY(SELECT m FROM e_{t} GROUP BY 1 ORDER BY 1)::text
SELECT ARRAY(SELECT m FROM e_{t} UNION SELECT 'ok' ORDER BY 1)::text, ARRAY(SELECT max(m) AS top FROM e_{t} GROUP BY id % 3 ORDER BY top)::text
SELECT id FROM (SELECT DISTINCT ON (m) m, id FROM e_{t} ORDER BY m, id DESC LIMIT 3) s ORDER BY 1
SELECT ARRAY(SELECT unnest(ms) FROM e_{t} ORDER BY 1)::text, ARRAY(SELECT v FROM (VALUES ('happy'::mood), ('sad')) s(v) ORDER BY v)::text
SELECT ARRAY(SELECT m FROM e_{t} e ORDER BY e.m::text)::text, ARRAY(SELECT m::text AS label FROM e_{t} ORDER BY m)
WITH c AS (SELECT m AS k, u FROM e_{t}, unnest(ms) u) SELECT k::text, u::text FROM c ORDER BY c.k, c.u
SELECT enum_range(NULL::mood)::text ¦ enum_first(NULL::mood)::text ¦ enum_last('ok'::mood)::text ¦ enum_range('ok'::mood, NULL)::text ¦ enum_range('happy', 'ok'::mood)::text ¦ enum_range(NULL::nothing_yet)::text ¦ 'mood'::regtype::text ¦ 'public.mood[]'::regtype::text ¦ 'ok'::mood::text::other::text
SELECT 'OK'::mood ¦ 'ok'::mood = 'ok'::other ¦ 'ok'::mood = 'ok'::text ¦ 'ok'::mood::other ¦ 1::mood ¦ 'ok'::mood::int ¦ 'ok'::mood(3) -- fails
DELETE FROM e_{t} WHERE m < 'ok'
CREATE TEMP TABLE passing AS SELECT m FROM e_heap
CREATE VIEW glad AS SELECT id FROM e_lake WHERE m >= 'happy'::mood
PREPARE by_mood (mood) AS SELECT id FROM e_lake WHERE m <= $1 ORDER BY 1
ALTER TYPE mood ADD VALUE 'angry' BEFORE 'sad'
ALTER TYPE mood ADD VALUE 'bliss'
ALTER TYPE mood ADD VALUE 'well' AFTER 'ok'
ALTER TYPE mood ADD VALUE IF NOT EXISTS 'well'
ALTER TYPE mood ADD VALUE 'well' -- fails
ALTER TYPE mood ADD VALUE 'x' AFTER 'y' -- fails
ALTER TYPE nope ADD VALUE 'x' -- fails
INSERT INTO e_{t} VALUES (7, 'angry'), (8, 'bliss'), (9, 'well')
INSERT INTO passing VALUES ('angry')
SELECT min(m)::text FROM passing
DROP TABLE passing
EXECUTE by_mood ('well')
DEALLOCATE by_mood
DO $$ DECLARE best mood := 'sad'; r record; BEGIN FOR r IN SELECT m FROM e_lake LOOP IF r.m > best THEN best := r.m; END IF; END LOOP; ASSERT best = 'bliss'; CREATE TYPE mood AS ENUM (); EXCEPTION WHEN duplicate_object THEN NULL; END $$
DO $$ DECLARE v mood := 'cross'::text; BEGIN END $$ -- fails
COMMENT ON TYPE mood IS 'how it goes'
SELECT typname, typtype, typcategory, typlen, obj_description(t.oid, 'pg_type'), format_type(typarray, NULL), array_agg(enumlabel ORDER BY enumsortorder) FROM pg_type t JOIN pg_enum e ON enumtypid = t.oid GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1
SELECT data_type::text, udt_schema::text, udt_name::text, character_octet_length::int FROM information_schema.columns WHERE table_name = 'e_{t}' ORDER BY ordinal_position
DROP TYPE mood -- fails
ALTER TYPE mood RENAME TO old_mood
TABLE glad ORDER BY 1
INSERT INTO e_{t} (id) VALUES (10) RETURNING m::text
CREATE SCHEMA types
CREATE TYPE types.mood AS ENUM ('well', 'ok', 'it''s fine', 'happy', 'angry', 'bliss')
ALTER TABLE e_heap DROP CONSTRAINT e_heap_check, ALTER m DROP DEFAULT
ALTER TABLE e_heap ALTER m TYPE types.mood -- fails
ALTER TABLE e_heap ALTER m TYPE other USING m::text::other -- fails
ALTER TABLE e_heap ALTER m TYPE types.mood USING m::text::types.mood
SELECT id, pg_typeof(m)::text FROM e_heap ORDER BY m, id
ALTER TYPE other SET SCHEMA types
DROP SCHEMA types -- fails
DROP TYPE types.other, nothing_yet
DROP TYPE IF EXISTS nothing_yet
DROP TABLE e_heap, e_lake CASCADE
DROP TYPE old_mood
DROP SCHEMA types CASCADE
