-- The tables carry no keys or indexes: the writer lock keeps them consistent,
-- and an index would make bulk deletes many times slower. The text of the
-- large tables is not compressed, which would double the time of every scan.
CREATE SCHEMA axe_catalog;
CREATE SCHEMA heap;
SET schema = 'axe_catalog';

CREATE TABLE pga_catalog (format_version BIGINT, catalog_uuid UUID, restored BOOLEAN);

-- Only the newest row matters. Rows are appended, not updated, so that a
-- transaction with an older view can still commit.
CREATE TABLE pga_commit (
    commit_id BIGINT, definitions_id BIGINT, next_snapshot_id BIGINT, next_catalog_id BIGINT,
    next_file_id BIGINT, next_operation_id BIGINT, snapshot_time TIMESTAMPTZ);

CREATE TABLE pga_snapshot (
    snapshot_id BIGINT, snapshot_time TIMESTAMPTZ, schema_version BIGINT, next_catalog_id BIGINT,
    next_file_id BIGINT, is_visible BOOLEAN, expired_at TIMESTAMPTZ, expired_by BIGINT);
CREATE TABLE pga_snapshot_changes (snapshot_id BIGINT, changes_made TEXT, author TEXT);

CREATE TABLE pga_storage (
    storage_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, storage_name TEXT, uri TEXT,
    tmp_uri TEXT, endpoint TEXT, region TEXT, path_style BOOLEAN);
CREATE TABLE pga_folder (
    folder_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, path TEXT, folder_name TEXT,
    storage_id BIGINT);
CREATE TABLE pga_schema (
    schema_id BIGINT, schema_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT, schema_name TEXT);
CREATE TABLE pga_table (
    table_id BIGINT, table_uuid UUID, begin_snapshot BIGINT, end_snapshot BIGINT, schema_id BIGINT,
    table_name TEXT, path TEXT, storage_id BIGINT);
CREATE TABLE pga_column (
    column_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id BIGINT, column_order BIGINT,
    column_name TEXT, column_type TEXT, initial_default TEXT, default_value TEXT, nulls_allowed BOOLEAN,
    declared_type BIGINT, max_length BIGINT);
CREATE TABLE pga_partition_info (
    partition_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id BIGINT);
CREATE TABLE pga_partition_column (
    partition_id BIGINT, column_id BIGINT, table_id BIGINT, partition_key_index BIGINT);
CREATE TABLE pga_layout (layout_id BIGINT, table_id BIGINT, layout TEXT);

CREATE TABLE pga_table_version (
    table_id BIGINT, snapshot_id BIGINT, rewrites BIGINT, expired_at TIMESTAMPTZ, expired_by BIGINT);
CREATE TABLE pga_data_file (
    data_file_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id BIGINT, file_order BIGINT,
    path TEXT USING COMPRESSION uncompressed, path_is_relative BOOLEAN, file_format TEXT,
    record_count BIGINT, file_size_bytes BIGINT, row_id_start BIGINT, checksum_crc32 BIGINT,
    layout_id BIGINT, origin_snapshot BIGINT);
-- The origins of the files that have several, and so no origin_snapshot.
CREATE TABLE pga_file_origin (
    data_file_id BIGINT, table_id BIGINT, origin_snapshot BIGINT, record_count BIGINT);
CREATE TABLE pga_partition_value (
    data_file_id BIGINT, table_id BIGINT, partition_key_index BIGINT, partition_value TEXT);
CREATE TABLE pga_file_column_statistics (
    data_file_id BIGINT, table_id BIGINT, column_id BIGINT, column_size BIGINT, value_count BIGINT,
    null_count BIGINT, min_value TEXT USING COMPRESSION uncompressed,
    max_value TEXT USING COMPRESSION uncompressed, contains_nan BOOLEAN);
CREATE TABLE pga_table_stats (
    table_id BIGINT, record_count BIGINT, next_row_id BIGINT, file_size_bytes BIGINT);
CREATE TABLE pga_table_column_stats (
    table_id BIGINT, column_id BIGINT, contains_null BOOLEAN, contains_nan BOOLEAN, min_value TEXT,
    max_value TEXT, value_count BIGINT);

CREATE TABLE pga_files_scheduled_for_deletion (
    data_file_id BIGINT, path TEXT USING COMPRESSION uncompressed, path_is_relative BOOLEAN,
    schedule_start TIMESTAMPTZ, table_id BIGINT, commit_id BIGINT, attempts BIGINT, last_error TEXT,
    erased BOOLEAN);
CREATE TABLE pga_operation (
    operation_id BIGINT, kind TEXT, role_name TEXT, state TEXT, requested_at TIMESTAMPTZ,
    completed_at TIMESTAMPTZ, files_total BIGINT, files_done BIGINT, bytes_done BIGINT, error TEXT,
    table_count BIGINT, undone_by BIGINT);
-- What an expiry did to each table, which is what undo_expire takes back.
CREATE TABLE pga_operation_table (
    operation_id BIGINT, table_id BIGINT, snapshot_id BIGINT, versions_expired BIGINT);
-- The journal of a sweep while a row is 'pending', and its audit trail after.
CREATE TABLE pga_operation_file (
    operation_id BIGINT, file_number BIGINT, data_file_id BIGINT, begin_snapshot BIGINT,
    end_snapshot BIGINT, table_id BIGINT, table_name TEXT, storage_id BIGINT, root TEXT, key TEXT,
    file_size_bytes BIGINT, status TEXT, detail TEXT, deleted_at TIMESTAMPTZ);
CREATE TABLE pga_tag (
    tag_name TEXT, table_id BIGINT, snapshot_id BIGINT, created_at TIMESTAMPTZ, expires_at TIMESTAMPTZ);
-- The metadata files of what is published. The one that engines are given has root_uri.
CREATE TABLE pga_iceberg_file (
    data_file_id BIGINT, table_id BIGINT, snapshot_id BIGINT, path TEXT, file_size_bytes BIGINT,
    checksum_crc32 BIGINT, root_uri TEXT);
CREATE TABLE pga_schedule (table_id BIGINT, last_run TIMESTAMPTZ);
CREATE TABLE pga_option (option_name TEXT, value TEXT, object_id BIGINT);

-- Heap tables, views, sequences and the further names of lake tables.
CREATE TABLE pga_relation (relation_id BIGINT, schema_id BIGINT, relation_name TEXT, definition TEXT);
CREATE TABLE pga_role (role_id BIGINT, role_name TEXT, can_login BOOLEAN, verifier TEXT);
CREATE TABLE pga_grant (object_id BIGINT, role_id BIGINT, privilege TEXT);
CREATE TABLE pga_comment (object_id BIGINT, comment TEXT);

INSERT INTO pga_catalog VALUES (0, uuid(), false);
INSERT INTO pga_commit VALUES (0, 0, 0, 1, 1, 1, 'epoch');
