SET schema = 'axe_catalog';

-- Rows that have left a file without its being rewritten.
CREATE TABLE pga_deletion (
    data_file_id BIGINT, table_id BIGINT, snapshot_id BIGINT, origin_snapshot BIGINT, record_count BIGINT, positions TEXT);

CREATE TEMP TABLE files AS FROM pga_data_file;
DROP TABLE pga_data_file;
CREATE TABLE pga_data_file (
    data_file_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, table_id BIGINT, file_order BIGINT,
    path TEXT USING COMPRESSION uncompressed, path_is_relative BOOLEAN, file_format TEXT,
    record_count BIGINT, file_size_bytes BIGINT, row_id_start BIGINT, checksum_crc32 BIGINT,
    layout_id BIGINT, origin_snapshot BIGINT, deleted_count BIGINT DEFAULT 0);
INSERT INTO pga_data_file BY NAME FROM files ORDER BY data_file_id;
DROP TABLE files;
