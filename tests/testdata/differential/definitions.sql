-- Unlogged tables, concurrent indexes and temporary views
CREATE UNLOGGED TABLE scratch (n int)
INSERT INTO scratch VALUES (1), (1)
CREATE UNIQUE INDEX CONCURRENTLY ON scratch (n) -- fails
CREATE INDEX CONCURRENTLY scratch_n ON scratch (n)
BEGIN
DROP INDEX CONCURRENTLY scratch_n -- fails
ROLLBACK
DROP INDEX CONCURRENTLY scratch_n
CREATE UNLOGGED VIEW unlogged_view AS SELECT 1 -- fails
CREATE TEMP VIEW brief AS SELECT n FROM scratch
CREATE OR REPLACE TEMP VIEW brief AS SELECT n, n + 1 AS m FROM scratch
CREATE VIEW briefer AS SELECT sum(m) FROM brief
CREATE VIEW public.lasting AS TABLE brief -- fails
CREATE MATERIALIZED VIEW lasting AS TABLE brief -- fails
TABLE briefer
SELECT relname, relpersistence, relkind FROM pg_class WHERE relname LIKE 'brief%' ORDER BY 1
DROP TABLE scratch -- fails
DROP TABLE scratch CASCADE
TABLE briefer -- fails
SELECT * FROM pg_options_to_table('{a=b=c,d}')
-- Partial and expression indexes
CREATE TABLE acct (id int PRIMARY KEY, email text, org int, n int, gone timestamptz)
CREATE UNIQUE INDEX ON acct (lower(email)) WHERE gone IS NULL
CREATE UNIQUE INDEX acct_ratio ON acct (org, (100 / n)) WHERE n <> 0
CREATE INDEX ON acct (upper(email), (org + 1), n)
CREATE INDEX ON acct (org) WHERE n > 5
SELECT indexname FROM pg_indexes WHERE tablename = 'acct' ORDER BY 1
SELECT indexdef FROM pg_indexes WHERE indexname IN ('acct_lower_idx', 'acct_org_idx') ORDER BY 1
SELECT indkey::text, indisunique, indpred IS NULL, indexprs IS NULL FROM pg_index WHERE indrelid = 'acct'::regclass ORDER BY 1
INSERT INTO acct VALUES (1, 'A@x', 1, 0, NULL), (2, 'a@X', 1, 0, '2020-01-01'), (3, NULL, 1, 60, NULL), (4, NULL, 2, 60, NULL)
INSERT INTO acct VALUES (5, 'a@x', 9, 0, NULL) -- fails
INSERT INTO acct VALUES (5, 'b', 9, 0, NULL), (6, 'B', 9, 0, NULL) -- fails
INSERT INTO acct VALUES (5, 'b', 1, 70, NULL) -- fails
UPDATE acct SET gone = NULL WHERE id = 2 -- fails
UPDATE acct SET org = org WHERE id = 1
UPDATE acct SET gone = '2021-01-01' WHERE id = 1
UPDATE acct SET gone = NULL WHERE id = 2
INSERT INTO acct VALUES (5, 'A@X', 3, 0, NULL), (6, 'c', 3, 0, NULL), (7, 'C', 3, 0, NULL), (8, 'C', 3, 0, '2020-01-01') ON CONFLICT DO NOTHING
INSERT INTO acct VALUES (9, 'A@X', 4, 0, NULL), (10, 'A@X', 5, 0, '2020-01-01') ON CONFLICT (lower(email)) WHERE gone IS NULL DO UPDATE SET org = excluded.org
WITH i AS (INSERT INTO acct VALUES (11, 'C', 7, 0, NULL) ON CONFLICT (lower(email)) WHERE gone IS NULL DO UPDATE SET org = excluded.org RETURNING id) TABLE i
INSERT INTO acct VALUES (9, 'z') ON CONFLICT (lower(email)) DO NOTHING -- fails
INSERT INTO acct VALUES (9, 'z') ON CONFLICT (email) DO NOTHING -- fails
INSERT INTO acct VALUES (1, 'z') ON CONFLICT (id) WHERE n > 0 DO NOTHING
SELECT id, email, org FROM acct ORDER BY 1
BEGIN
DELETE FROM acct WHERE id = 6
INSERT INTO acct VALUES (6, 'C')
SAVEPOINT s
INSERT INTO acct VALUES (12, 'c') -- fails
ROLLBACK TO s
CREATE UNIQUE INDEX acct_neg ON acct ((-id))
INSERT INTO acct VALUES (12, 'd')
INSERT INTO acct VALUES (13, 'D') -- fails
ROLLBACK TO s
COMMIT
CREATE UNIQUE INDEX ON acct (lower(email)) -- fails
CREATE INDEX ON acct (lower(nope)) -- fails
CREATE INDEX ON acct (id) WHERE n -- fails
CREATE INDEX ON acct ((random())) -- fails
CREATE UNIQUE INDEX ON acct (id) WHERE gone < now() -- fails
CREATE INDEX ON acct (id) WHERE n IN (SELECT 1) -- fails
ALTER TABLE acct RENAME email TO "Mail"
INSERT INTO acct VALUES (14, 'c') -- fails
-- LIKE
CREATE TABLE acct2 (first text DEFAULT 'x', LIKE acct INCLUDING ALL)
SELECT indexname FROM pg_indexes WHERE tablename = 'acct2' ORDER BY 1
INSERT INTO acct2 (id, "Mail") VALUES (1, 'e'), (2, 'E') -- fails
ALTER TABLE acct DROP gone
INSERT INTO acct VALUES (14, 'c')
CREATE TABLE pattern (id serial, k int GENERATED ALWAYS AS IDENTITY (START 10), v varchar(3) NOT NULL DEFAULT 'abc' CHECK (v <> ''), UNIQUE (v, k))
COMMENT ON COLUMN pattern.v IS 'short'
CREATE TABLE bare (LIKE pattern)
CREATE TABLE whole (LIKE pattern INCLUDING ALL)
CREATE TEMP TABLE staging (LIKE pattern INCLUDING DEFAULTS, extra int)
SELECT table_name::text, column_name::text, data_type::text, character_maximum_length::int, is_nullable::text, is_identity::text, column_default IS NULL FROM information_schema.columns WHERE table_name IN ('bare', 'whole', 'staging') ORDER BY 1, ordinal_position
SELECT conname::text, col_description(conrelid, 3) FROM pg_constraint WHERE conrelid IN ('bare'::regclass, 'whole'::regclass) ORDER BY 1
INSERT INTO pattern DEFAULT VALUES RETURNING *
INSERT INTO whole DEFAULT VALUES RETURNING *
INSERT INTO staging (k) VALUES (0) RETURNING *
INSERT INTO whole (v) VALUES ('') -- fails
DROP TABLE staging
DROP TABLE pattern -- fails
CREATE TABLE twice (v int, LIKE pattern) -- fails
CREATE TABLE twice (LIKE pattern_id_seq) -- fails
CREATE TABLE twice (LIKE nothing) -- fails
CREATE TABLE like_{t} (LIKE {t})
INSERT INTO like_{t} SELECT * FROM {t}
TABLE like_{t} ORDER BY id
-- Extensions
CREATE EXTENSION "uuid-ossp"
CREATE EXTENSION "uuid-ossp" -- fails
CREATE EXTENSION IF NOT EXISTS plpgsql WITH SCHEMA pg_catalog
CREATE EXTENSION IF NOT EXISTS pgcrypto WITH SCHEMA public
CREATE EXTENSION IF NOT EXISTS pgcrypto
COMMENT ON EXTENSION pgcrypto IS 'for ids'
SELECT extname, extversion, extnamespace::regnamespace FROM pg_extension WHERE extname <> 'metastore' ORDER BY 1
SELECT uuid_nil(), uuid_ns_url(), uuid_ns_oid(), uuid_ns_x500(), public.uuid_generate_v3(uuid_ns_dns(), 'é'), uuid_generate_v5(NULL, 'a')
SELECT uuid_generate_v5(uuid_ns_dns(), i::text) FROM generate_series(1, 40) i
SELECT count(DISTINCT a), count(DISTINCT b), min(substr(a::text, 15, 1)), min(substr(b::text, 15, 1)) FROM (SELECT public.uuid_generate_v4() a, uuid_generate_v1() b FROM generate_series(1, 9)) s
DROP EXTENSION pgcrypto, "uuid-ossp"
DROP EXTENSION pgcrypto -- fails
