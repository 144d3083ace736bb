SET schema = 'axe_catalog';

-- A partition key is a transform of a column, which had source_type when the key was made.
CREATE TEMP TABLE partition_columns AS
SELECT k.*, 'identity' AS transform, source_type
FROM pga_partition_column k
JOIN (SELECT column_id, arg_max(column_type, begin_snapshot) AS source_type FROM pga_column GROUP BY column_id) USING (column_id);
DROP TABLE pga_partition_column;
CREATE TABLE pga_partition_column (
    partition_id BIGINT, column_id BIGINT, table_id BIGINT, partition_key_index BIGINT, transform TEXT, source_type TEXT);
INSERT INTO pga_partition_column BY NAME FROM partition_columns;
DROP TABLE partition_columns;

-- A table's partitioning can change, so a file's values say which they belong to.
CREATE TEMP TABLE partition_values AS
SELECT v.*, partition_id FROM pga_partition_value v JOIN pga_partition_info USING (table_id);
DROP TABLE pga_partition_value;
CREATE TABLE pga_partition_value (
    data_file_id BIGINT, table_id BIGINT, partition_key_index BIGINT, partition_value TEXT, partition_id BIGINT);
INSERT INTO pga_partition_value BY NAME FROM partition_values ORDER BY data_file_id, partition_key_index;
DROP TABLE partition_values;
