CREATE MATERIALIZED VIEW mv_{t} (k) AS SELECT * FROM {t}
REFRESH MATERIALIZED VIEW mv_{t}
TABLE mv_{t} ORDER BY k
CREATE TABLE visits (page text, n int, spare int)
INSERT INTO visits VALUES ('a', 1), ('a', 2), ('b', 3), (NULL, 4), (NULL, 5)
CREATE MATERIALIZED VIEW pages AS SELECT page, n > 4 AS big, sum(n) AS total FROM visits GROUP BY 1, 2
CREATE MATERIALIZED VIEW IF NOT EXISTS pages AS SELECT 1
CREATE MATERIALIZED VIEW pages AS SELECT 1 -- fails
CREATE MATERIALIZED VIEW top AS SELECT max(total) FROM pages WITH NO DATA
CREATE VIEW over_top AS TABLE top
TABLE over_top -- fails
CREATE UNIQUE INDEX ON pages (big) -- fails
CREATE UNIQUE INDEX ON pages (page)
CREATE INDEX by_total ON pages (total)
COMMENT ON MATERIALIZED VIEW pages IS 'sums'
SELECT matviewname, hasindexes, ispopulated FROM pg_matviews WHERE matviewname IN ('pages', 'top') ORDER BY 1
SELECT relkind, obj_description(oid), (SELECT count(*) FROM information_schema.tables WHERE table_name = 'pages'), (SELECT count(*) FROM pg_tables WHERE tablename = 'pages') FROM pg_class WHERE relname = 'pages'
INSERT INTO visits VALUES ('c', 1)
TABLE pages ORDER BY 1, 2
BEGIN
REFRESH MATERIALIZED VIEW pages
REFRESH MATERIALIZED VIEW top
TABLE over_top
ROLLBACK
TABLE top -- fails
ALTER TABLE visits RENAME n TO hits
ALTER TABLE visits DROP spare
REFRESH MATERIALIZED VIEW CONCURRENTLY pages
INSERT INTO visits VALUES ('c', 9)
REFRESH MATERIALIZED VIEW pages -- fails
TABLE pages ORDER BY 1, 2
INSERT INTO pages VALUES ('x') -- fails
DELETE FROM pages -- fails
TRUNCATE pages -- fails
DROP TABLE pages -- fails
DROP MATERIALIZED VIEW visits -- fails
DROP MATERIALIZED VIEW pages -- fails
DROP TABLE visits -- fails
ALTER TABLE visits DROP hits -- fails
ALTER INDEX by_total RENAME TO by_sum
DROP INDEX pages_page_idx
CREATE SCHEMA kept
ALTER TABLE pages RENAME TO leaves
ALTER TABLE leaves SET SCHEMA kept
ALTER MATERIALIZED VIEW kept.leaves SET SCHEMA public
ALTER MATERIALIZED VIEW leaves SET SCHEMA kept
ALTER MATERIALIZED VIEW kept.leaves RENAME TO sums
SELECT indexdef FROM pg_indexes WHERE schemaname = 'kept'
REFRESH MATERIALIZED VIEW kept.sums
REFRESH MATERIALIZED VIEW top
TABLE top
REFRESH MATERIALIZED VIEW top WITH NO DATA
TABLE top -- fails
DROP TABLE visits CASCADE
SELECT to_regclass('top'), to_regclass('over_top'), to_regclass('kept.by_sum')
