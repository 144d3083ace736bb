CREATE TABLE events (id bigint, name text) USING parquet;
INSERT INTO events SELECT n, 'old' FROM generate_series(1, 100) n;
