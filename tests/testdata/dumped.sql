-- One of everything that a dump carries. The names put what depends on an object before it.
CREATE SCHEMA "Sales" AUTHORIZATION loader;
CREATE EXTENSION "uuid-ossp";

CREATE TABLE events (
    id bigint NOT NULL CHECK (id > 0), at timestamptz DEFAULT now(), name varchar(20), code char(3), price numeric(10,2), ratio float8,
    day date, span interval, tags text[], doc jsonb, raw bytea, key uuid DEFAULT uuid_generate_v4(), done boolean
) USING parquet;
INSERT INTO events VALUES
    (1, '2024-01-01 10:00:00.5+02', E'tab\t''q'' \\ é\n', 'a', 1.5, 0.1, '2024-02-29', '1 mon 2 days 03:00', '{a,"b c",NULL}', '{"a": [1]}', '\x00ff', uuid_nil(), true),
    (2, NULL, '', NULL, NULL, 'NaN', NULL, NULL, '{}', NULL, '', NULL, NULL),
    (3, NULL, 'gone', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
DELETE FROM events WHERE id = 3;
CREATE TABLE lake_parts (id int, "On" date) USING parquet WITH (partition_by = 'bucket(2, id), month("On")');
INSERT INTO lake_parts VALUES (1, '2024-01-05'), (2, '2024-02-05');
CREATE TABLE lake_stored (id int) USING parquet WITH (storage = 'cold');
INSERT INTO lake_stored VALUES (7);

CREATE SEQUENCE tickets AS integer START 5 INCREMENT 2;
CREATE SEQUENCE unused INCREMENT -1 MINVALUE -9 CYCLE;
CREATE TABLE "Sales".orders (
    id serial PRIMARY KEY, code text UNIQUE, n int GENERATED ALWAYS AS IDENTITY (START 10), ticket int DEFAULT nextval('tickets'), total numeric DEFAULT 0
);
CREATE UNIQUE INDEX ON "Sales".orders (lower(code)) WHERE total > 0;
CREATE INDEX by_total ON "Sales".orders (total, n);
CREATE TABLE "Sales".lines ("order" int REFERENCES "Sales".orders ON DELETE CASCADE DEFERRABLE, ticket int DEFAULT nextval('tickets'));
INSERT INTO "Sales".orders (code) VALUES ('x'), ('y');
INSERT INTO "Sales".lines ("order") VALUES (2);
ALTER TABLE "Sales".orders OWNER TO loader;

CREATE VIEW recent AS WITH events AS (SELECT id, name FROM events WHERE id > 1) SELECT * FROM events;
CREATE VIEW a_top (name, id) WITH (security_barrier) AS SELECT * FROM recent ORDER BY id;
CREATE MATERIALIZED VIEW kept (n) AS SELECT count(*) FROM recent;
CREATE MATERIALIZED VIEW a_kept AS SELECT n + 1 AS m FROM kept;
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'so-so' BEFORE 'glad';
ALTER TYPE mood OWNER TO loader;
CREATE TABLE feelings (now mood DEFAULT 'sad'::mood CHECK (now <> 'glad'::mood), past mood[]) USING parquet;
INSERT INTO feelings VALUES ('so-so', '{glad,sad}');
CREATE VIEW cheerful AS SELECT * FROM feelings WHERE now > 'sad'::mood;
CREATE TABLE before (a int, b int, c int) USING parquet;
INSERT INTO before VALUES (1, 2, 3);
CREATE VIEW all_before AS SELECT *, public.before.b + 1 AS next FROM public.before;
ALTER TABLE before RENAME a TO z;
ALTER TABLE before ADD a int DEFAULT 9;
ALTER TABLE before RENAME TO later;
ALTER TABLE later SET SCHEMA "Sales";

GRANT SELECT, INSERT ON events TO analyst;
GRANT SELECT ON recent TO PUBLIC;
GRANT ALL ON "Sales".lines TO loader;
GRANT USAGE ON SCHEMA "Sales" TO analyst;
GRANT CREATE ON SCHEMA public TO loader;
GRANT USAGE ON SEQUENCE tickets, "Sales".orders_id_seq TO analyst;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO analyst;
ALTER DEFAULT PRIVILEGES FOR ROLE loader GRANT USAGE ON SEQUENCES TO analyst;

COMMENT ON SCHEMA "Sales" IS 'what is sold';
COMMENT ON TABLE events IS 'what''s happened';
COMMENT ON COLUMN events.id IS 'a number';
COMMENT ON VIEW recent IS 'the last';
COMMENT ON INDEX "Sales".by_total IS 'for reports';
COMMENT ON SEQUENCE tickets IS 'odd';
COMMENT ON TYPE mood IS 'three';
