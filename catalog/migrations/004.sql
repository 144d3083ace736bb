SET schema = 'axe_catalog';

-- One row for each table of each erasure. It never holds what was erased, and is never trimmed.
CREATE TABLE pga_erasure (
    erasure_id BIGINT, reference TEXT, table_id BIGINT, table_name TEXT, column_name TEXT, rows_erased BIGINT,
    role_name TEXT, requested_at TIMESTAMPTZ, deferred BOOLEAN, commit_id BIGINT, snapshot_id BIGINT,
    storage_id BIGINT, folder TEXT, cleared_at TIMESTAMPTZ, scrubbed_at TIMESTAMPTZ, completed_at TIMESTAMPTZ,
    obstacle TEXT);
