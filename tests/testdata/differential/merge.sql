CREATE TABLE feed (id int, v text, op text)
INSERT INTO feed VALUES (1, 'one', 'put'), (2, NULL, 'delete'), (3, 'skip', 'skip'), (5, 'five', 'put'), (6, 'six', 'delete'), (NULL, 'null', 'skip')
INSERT INTO m_{t} VALUES (1, 'a', 1), (2, 'b', 2)
INSERT INTO m_{t} VALUES (3, 'c', 3), (4, 'd', NULL)
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED AND op = 'delete' THEN DELETE WHEN MATCHED AND op = 'skip' THEN DO NOTHING WHEN MATCHED THEN UPDATE SET v = s.v, n = n / 3 WHEN NOT MATCHED AND op = 'put' THEN INSERT VALUES (id, v) WHEN NOT MATCHED THEN DO NOTHING
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} USING (VALUES (4), (7)) s(k) ON id = k WHEN MATCHED THEN UPDATE SET v = DEFAULT WHEN NOT MATCHED THEN INSERT (n, id, v) VALUES (1.005, k, DEFAULT)
TABLE m_{t} ORDER BY 1, 2, 3
WITH s AS (SELECT max(id) + 1 AS id FROM m_{t}) MERGE INTO m_{t} t USING s ON s.id = t.id WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, (SELECT count(*) FROM s))
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING feed a JOIN feed b USING (id) LEFT JOIN m_{t} c ON c.id = a.id + 2 ON t.id = a.id AND t.id < 5 WHEN MATCHED AND EXISTS (SELECT 1 FROM feed f WHERE f.id = t.id) THEN UPDATE SET (v, n) = (b.op, c.id + (SELECT count(*) FROM feed f WHERE f.op = a.op))
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING (SELECT 9 AS id, 'nine' AS v, NULL::int AS n) s ON t.id = s.id + 0 WHEN NOT MATCHED THEN INSERT VALUES (s.*)
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING generate_series(8, 10) g ON t.id BETWEEN g AND g + 0.5 WHEN MATCHED AND t.n IS NULL THEN UPDATE SET id = t.id + 10 WHEN NOT MATCHED THEN INSERT VALUES (g)
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING (VALUES (20), (20)) s(id) ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id)
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING (VALUES (20, true), (20, false)) s(id, go) ON t.id = s.id WHEN MATCHED AND go THEN DELETE WHEN MATCHED THEN DO NOTHING
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING (VALUES (1, 0), (3, 2)) s(id, d) ON t.id = s.id WHEN MATCHED AND d = 0 THEN UPDATE SET n = 0 WHEN MATCHED THEN UPDATE SET n = 10 / d
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO m_{t} t USING (SELECT 1 WHERE false) s(id) ON true WHEN MATCHED THEN DELETE
MERGE INTO m_{t} t USING feed ON t.id = feed.id WHEN MATCHED THEN DO NOTHING
MERGE INTO m_{t} t USING feed ON t.id = feed.id AND t.id IN (SELECT id FROM feed f WHERE f.op = feed.op) WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED AND false THEN INSERT VALUES (0)
TABLE m_{t} ORDER BY 1, 2, 3
MERGE INTO {t} t USING heap s ON t.id = s.id AND t.tz = s.tz AND t.n = s.n AND t.f4 = s.f4 AND t.s = s.s AND t.c = s.c AND t.bin = s.bin AND t.uid = s.uid AND t.d = s.d AND t.b = s.b AND t.iv = s.iv WHEN MATCHED THEN UPDATE SET ia = s.ia, j = s.j
TABLE {t} ORDER BY id
MERGE INTO m_{t} t USING (VALUES (1), (1)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 0 -- fails
MERGE INTO m_{t} t USING (VALUES (1, true), (1, false)) s(id, go) ON t.id = s.id WHEN MATCHED AND go THEN UPDATE SET n = 0 WHEN MATCHED THEN DELETE -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT DEFAULT VALUES -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v || 'too long' -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN MATCHED AND true THEN DELETE -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (t.id) -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED AND n > 0 THEN DO NOTHING -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = v -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET nope = 1 -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 1, n = 2 -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.v -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED AND count(*) > 0 THEN DELETE -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED AND 1 THEN DELETE -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (1, 2) -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id, v) VALUES (1) -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id, id) VALUES (1, 2) -- fails
MERGE INTO m_{t} USING m_{t} ON true WHEN MATCHED THEN DELETE -- fails
MERGE INTO m_{t} t USING (SELECT t.id) s ON true WHEN MATCHED THEN DELETE -- fails
WITH RECURSIVE s AS (SELECT 1) MERGE INTO m_{t} USING s ON true WHEN MATCHED THEN DELETE -- fails
WITH x AS (MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN DELETE) SELECT 1 -- fails
COPY (MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN DELETE) TO STDOUT -- fails
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN MATCHED THEN DELETE RETURNING * -- fails -- differs: `RETURNING` and `WHEN NOT MATCHED BY SOURCE` in `MERGE`
MERGE INTO m_{t} t USING feed s ON t.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE -- fails -- differs: `RETURNING` and `WHEN NOT MATCHED BY SOURCE` in `MERGE`
TABLE m_{t} ORDER BY 1, 2, 3
CREATE TABLE counted (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, k int UNIQUE, n serial CHECK (n < 100))
MERGE INTO counted USING (VALUES (3), (1), (2)) s(k) ON counted.k = s.k WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k)
MERGE INTO counted USING (VALUES (3), (4), (5), (6)) s(k) ON counted.k = s.k WHEN MATCHED THEN UPDATE SET k = 30 WHEN NOT MATCHED AND s.k = 4 THEN INSERT OVERRIDING SYSTEM VALUE VALUES (40, s.k) WHEN NOT MATCHED THEN INSERT VALUES (DEFAULT, s.k)
TABLE counted ORDER BY 1
MERGE INTO counted USING (VALUES (7)) s(k) ON false WHEN NOT MATCHED THEN INSERT VALUES (s.k) -- fails
MERGE INTO counted USING (VALUES (1)) s(k) ON false WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k) -- fails
MERGE INTO counted USING (VALUES (1)) s(k) ON true WHEN MATCHED THEN UPDATE SET n = 100 -- fails

-- INSERT, UPDATE and DELETE inside WITH.
WITH gone AS (DELETE FROM m_{t} WHERE id > 7 RETURNING *) SELECT *, (SELECT count(*) FROM m_{t}) FROM gone ORDER BY 1
TABLE m_{t} ORDER BY 1, 2, 3
WITH moved AS (DELETE FROM m_{t} WHERE id = 7 RETURNING id + 1 AS id, v) INSERT INTO m_{t} SELECT * FROM moved RETURNING *, (SELECT count(*) FROM moved)
TABLE m_{t} ORDER BY 1, 2, 3
WITH a AS (UPDATE m_{t} SET n = 50 WHERE id = 1), b AS (DELETE FROM m_{t} WHERE id = 3), c AS (INSERT INTO m_{t} VALUES (2)) SELECT * FROM m_{t} ORDER BY 1
TABLE m_{t} ORDER BY 1, 2, 3
WITH a AS (INSERT INTO m_{t} VALUES (30), (31) RETURNING id) SELECT 1 FROM a WHERE false LIMIT 0
TABLE m_{t} ORDER BY 1, 2, 3
WITH a(k) AS (UPDATE m_{t} SET n = 7 WHERE id >= 30 RETURNING id) DELETE FROM m_{t} WHERE id IN (SELECT k - 26 FROM a) OR id = 30
TABLE m_{t} ORDER BY 1, 2, 3
WITH a AS (UPDATE m_{t} SET n = 8 WHERE id = 30 RETURNING id) UPDATE m_{t} SET n = 9 WHERE id >= 30 RETURNING id > 0
TABLE m_{t} ORDER BY 1, 2, 3
WITH a AS (UPDATE m_{t} t SET v = f.op FROM feed f WHERE f.id = t.id RETURNING t.id) SELECT x.id, y.id FROM a x, a y ORDER BY 1, 2
TABLE m_{t} ORDER BY 1, 2, 3
WITH RECURSIVE r(n) AS (SELECT 40 UNION ALL SELECT n + 1 FROM r WHERE n < 42), a AS (WITH one AS (SELECT 1 AS n) INSERT INTO m_{t} SELECT r.n, 'r', one.n FROM r, one RETURNING id) SELECT id FROM a UNION ALL SELECT n FROM r ORDER BY 1
TABLE m_{t} ORDER BY 1, 2, 3
WITH gone AS (DELETE FROM m_{t} WHERE id > 40 RETURNING id) MERGE INTO m_{t} t USING gone ON t.id = gone.id - 1 AND t.id = 40 WHEN MATCHED THEN UPDATE SET v = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (gone.id + 8)
TABLE m_{t} ORDER BY 1, 2, 3
WITH k AS (SELECT (random() * 1e9)::bigint + 100 AS id), a AS (INSERT INTO m_heap SELECT id FROM k), b AS (INSERT INTO m_lake SELECT id FROM k) SELECT count(*) FROM k
WITH a AS (DELETE FROM m_heap WHERE id >= 100 RETURNING id), b AS (DELETE FROM m_lake WHERE id >= 100 RETURNING id) SELECT a.id = b.id FROM a, b
CREATE TABLE archive_{t} AS WITH gone AS (DELETE FROM m_{t} WHERE id > 30 RETURNING id, v) SELECT * FROM gone
CREATE TABLE nothing_{t} AS WITH gone AS (DELETE FROM m_{t} RETURNING id) SELECT * FROM gone WITH NO DATA
TABLE archive_{t} ORDER BY 1
WITH a AS (INSERT INTO counted (k, n) VALUES (1, 1), (8, 1), (8, 2) ON CONFLICT DO NOTHING RETURNING k, n) SELECT *, true FROM a UNION ALL SELECT k, n, false FROM counted WHERE k IN (1, 8) ORDER BY 1
WITH a AS (INSERT INTO counted AS c (k, n) VALUES (1, 10), (2, 20), (9, 30) ON CONFLICT (k) DO UPDATE SET n = c.n + excluded.n WHERE c.k <> 2 RETURNING k, n) TABLE a ORDER BY 1
WITH a AS (DELETE FROM counted WHERE k = 9 RETURNING k, n) INSERT INTO counted (k, n) SELECT k, n + 1 FROM a
SELECT k, n FROM counted ORDER BY 1
WITH a AS (INSERT INTO counted (k) VALUES (1), (1) ON CONFLICT (k) DO UPDATE SET n = 0) SELECT 1 -- fails
WITH a AS (DELETE FROM m_{t}), b AS (INSERT INTO counted (k) VALUES (1)) SELECT 1 -- fails
WITH a AS (DELETE FROM counted), b AS (INSERT INTO m_{t} VALUES (NULL)) SELECT 1 -- fails
WITH a AS (DELETE FROM m_{t} RETURNING id) SELECT 1 / (id - 1) FROM a -- fails
WITH a AS (DELETE FROM m_{t}) TABLE a -- fails
SELECT * FROM (WITH a AS (DELETE FROM m_{t} RETURNING id) TABLE a) q -- fails
WITH a AS (WITH b AS (DELETE FROM m_{t} RETURNING id) TABLE b) TABLE a -- fails
INSERT INTO m_{t} WITH a AS (DELETE FROM m_{t} RETURNING id) TABLE a -- fails
WITH RECURSIVE a AS (INSERT INTO m_{t} TABLE a RETURNING *) TABLE a -- fails
WITH a AS (DELETE FROM m_{t} RETURNING id) MERGE INTO m_{t} t USING a ON t.id = a.id WHEN MATCHED THEN DELETE -- fails
CREATE VIEW changing AS WITH a AS (DELETE FROM m_{t} RETURNING id) TABLE a -- fails
DECLARE changing CURSOR WITH HOLD FOR WITH a AS (DELETE FROM m_{t} RETURNING id) TABLE a -- fails
TABLE m_{t} ORDER BY 1, 2, 3
SELECT k, n FROM counted ORDER BY 1
WITH a AS (DELETE FROM counted WHERE false) INSERT INTO counted (k) VALUES (1) ON CONFLICT DO NOTHING -- differs: `ON CONFLICT` on a table that another part of the statement changes

-- CHECK constraints.
ALTER TABLE m_{t} ADD CHECK (id > 5) -- fails
ALTER TABLE m_{t} ADD CHECK (id > 0), ADD CHECK (m_{t}.n <> 1.01 OR v = 'none'), ADD CONSTRAINT short CHECK (length(v) <> 3 OR v ~ '^[op]'), ADD CHECK (id < 1000)
ALTER TABLE m_{t} ADD CONSTRAINT short CHECK (true) -- fails
ALTER TABLE m_{t} ADD CHECK (nope > 0) -- fails
ALTER TABLE m_{t} ADD CHECK (id) -- fails
ALTER TABLE m_{t} ADD CHECK (id > (SELECT 1)) -- fails
ALTER TABLE m_{t} ADD CHECK (max(id) > 0) -- fails
INSERT INTO m_{t} VALUES (50, NULL, NULL)
INSERT INTO m_{t} VALUES (51, 'a', 1), (0, 'a', 1) -- fails
INSERT INTO m_{t} VALUES (51, 'a', 1.005) -- fails
UPDATE m_{t} SET v = 'bad' WHERE id = 50 -- fails
UPDATE m_{t} SET v = 'a', n = 1.005 WHERE id = 50 -- fails
MERGE INTO m_{t} t USING (VALUES (50)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET id = -1 -- fails
MERGE INTO m_{t} t USING (VALUES (-50)) s(id) ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (id) -- fails
WITH a AS (INSERT INTO m_{t} VALUES (0)) SELECT 1 -- fails
ALTER TABLE m_{t} ADD c int DEFAULT 0 CHECK (c > 0) -- fails
ALTER TABLE m_{t} ADD c int DEFAULT 1 CHECK (c / 2 = 0)
ALTER TABLE m_{t} ALTER c TYPE numeric(12,1) -- fails
ALTER TABLE m_{t} RENAME id TO "Key"
ALTER TABLE m_{t} RENAME CONSTRAINT short TO known
INSERT INTO m_{t} VALUES (0) -- fails
SELECT conname::text, contype, conkey, convalidated FROM pg_constraint WHERE conrelid = 'm_{t}'::regclass ORDER BY 1
ALTER TABLE m_{t} DROP n, DROP CONSTRAINT m_{t}_id_check, DROP CONSTRAINT IF EXISTS nope
ALTER TABLE m_{t} DROP CONSTRAINT nope -- fails
INSERT INTO m_{t} VALUES (0)
SELECT conname::text, relchecks FROM pg_constraint JOIN pg_class c ON c.oid = conrelid WHERE relname = 'm_{t}' ORDER BY 1
