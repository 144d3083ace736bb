-- Installs metastore.expire_snapshot and metastore.delete_expired_files in a
-- PostgreSQL database, as wrappers that call Dredge through dblink.
--
-- It needs a foreign server named dredge, with a user mapping: see docs/clients.md.
-- Each call commits in Dredge at once. A local ROLLBACK does not take it back.
CREATE EXTENSION IF NOT EXISTS dblink;
CREATE SCHEMA IF NOT EXISTS metastore;

-- Leaving table_name out means every table. Neither NULL nor an empty name may
-- widen a call, so the default is a phrase that is no name.
CREATE OR REPLACE FUNCTION metastore.table_argument(table_name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN table_name = 'every table' THEN '' ELSE format(', table_name => %L', table_name) END;

CREATE OR REPLACE FUNCTION metastore.expire_snapshot(
    threshold text, table_name text DEFAULT 'every table', keep_history boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS bigint LANGUAGE sql
RETURN (SELECT files FROM dblink('dredge', format(
    'SET TimeZone = %L; SELECT metastore.expire_snapshot(%L%s, keep_history => %L, dry_run => %L)',
    current_setting('TimeZone'), threshold, metastore.table_argument(table_name), keep_history, dry_run)) AS r(files bigint));

CREATE OR REPLACE FUNCTION metastore.expire_snapshot(
    threshold timestamptz, table_name text DEFAULT 'every table', keep_history boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS bigint LANGUAGE sql
RETURN metastore.expire_snapshot(
    to_char(threshold AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US"Z"'), table_name, keep_history, dry_run);

CREATE OR REPLACE FUNCTION metastore.expire_snapshot(
    threshold bigint[], table_name text DEFAULT 'every table', keep_history boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS bigint LANGUAGE sql
RETURN metastore.expire_snapshot(threshold::text, table_name, keep_history, dry_run);

CREATE OR REPLACE FUNCTION metastore.delete_expired_files(table_name text DEFAULT 'every table', dry_run boolean DEFAULT false)
RETURNS bigint LANGUAGE sql
RETURN (SELECT files FROM dblink('dredge', format(
    'SELECT metastore.delete_expired_files(dry_run => %L%s)', dry_run, metastore.table_argument(table_name))) AS r(files bigint));
