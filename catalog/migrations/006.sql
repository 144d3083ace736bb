SET schema = 'axe_catalog';

-- What each operation was asked, and what it said. A table may have several rows.
CREATE TABLE pga_operation_detail (
    operation_id BIGINT, table_id BIGINT, table_name TEXT, arguments TEXT, rows_removed BIGINT, warning TEXT);

-- An undo must bring back exactly the rows that its expiry removed.
CREATE TEMP TABLE expiries AS
SELECT o.*, coalesce((
    SELECT sum(if(f.begin_snapshot < o.snapshot_id, f.record_count, -f.record_count)) FROM pga_data_file f
    WHERE f.table_id = o.table_id AND (
        f.end_snapshot = o.snapshot_id AND f.begin_snapshot < o.snapshot_id OR
        f.begin_snapshot = o.snapshot_id AND f.end_snapshot IS NULL AND f.origin_snapshot IS DISTINCT FROM o.snapshot_id)), 0)::BIGINT AS rows_removed
FROM pga_operation_table o;
DROP TABLE pga_operation_table;
CREATE TABLE pga_operation_table (
    operation_id BIGINT, table_id BIGINT, snapshot_id BIGINT, versions_expired BIGINT, rows_removed BIGINT);
INSERT INTO pga_operation_table BY NAME FROM expiries;
DROP TABLE expiries;

CREATE TEMP TABLE options AS FROM pga_option;
DROP TABLE pga_option;
CREATE TABLE pga_option (option_name TEXT, value TEXT, object_id BIGINT, set_at TIMESTAMPTZ);
INSERT INTO pga_option BY NAME FROM options;
DROP TABLE options;

CREATE TEMP TABLE runs AS FROM pga_schedule;
DROP TABLE pga_schedule;
CREATE TABLE pga_schedule (table_id BIGINT, last_run TIMESTAMPTZ, last_outcome TEXT);
INSERT INTO pga_schedule BY NAME FROM runs;
DROP TABLE runs;
