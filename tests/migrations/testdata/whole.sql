CREATE TABLE brief (id bigint, name text) USING parquet;
INSERT INTO brief SELECT n, CASE WHEN n > 100 THEN 'new' ELSE 'old' END FROM generate_series(1, 130) n;
DELETE FROM brief WHERE name = 'old';
SELECT metastore.expire_history(table_name => 'brief', older_than => now());
SELECT metastore.delete_expired_files();
