SET schema = 'axe_catalog';

-- A version records its number of rows, so that the loss of a file's row cannot go unseen.
CREATE TEMP TABLE counted AS
WITH steps AS (
    SELECT table_id, begin_snapshot AS snapshot_id, record_count AS step FROM pga_data_file
    UNION ALL
    SELECT table_id, end_snapshot, -record_count FROM pga_data_file WHERE end_snapshot IS NOT NULL
), totals AS (
    SELECT table_id, snapshot_id, sum(sum(step)) OVER (PARTITION BY table_id ORDER BY snapshot_id) AS total
    FROM steps GROUP BY table_id, snapshot_id
)
SELECT v.*, coalesce(total, 0)::BIGINT AS record_count
FROM pga_table_version v ASOF LEFT JOIN totals t ON v.table_id = t.table_id AND v.snapshot_id >= t.snapshot_id;

DROP TABLE pga_table_version;
CREATE TABLE pga_table_version (
    table_id BIGINT, snapshot_id BIGINT, rewrites BIGINT, expired_at TIMESTAMPTZ, expired_by BIGINT, record_count BIGINT);
INSERT INTO pga_table_version SELECT * FROM counted ORDER BY snapshot_id, table_id;
DROP TABLE counted;

-- Widening a real column used to round the bounds of files from before it was one.
UPDATE pga_file_column_statistics s SET min_value = NULL, max_value = NULL
FROM pga_data_file f, pga_column c
WHERE s.data_file_id = f.data_file_id AND s.column_id = c.column_id
  AND c.column_type = 'float32' AND c.end_snapshot IS NOT NULL AND f.end_snapshot <= c.begin_snapshot
  AND c.column_id IN (SELECT column_id FROM pga_column w WHERE w.column_type <> 'float32' AND w.end_snapshot <= c.begin_snapshot);
