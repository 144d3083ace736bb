CREATE TABLE team (id int PRIMARY KEY, code varchar(5), region int, UNIQUE (region, code))
CREATE TABLE person (id int, boss bigint REFERENCES person ON DELETE CASCADE, team int DEFAULT 0 REFERENCES team ON DELETE SET DEFAULT ON UPDATE CASCADE, PRIMARY KEY (id))
CREATE TABLE badge (person int NOT NULL REFERENCES person (id) ON DELETE CASCADE ON UPDATE SET NULL, n int UNIQUE)
CREATE TABLE site (code varchar(3), region int, CONSTRAINT placed FOREIGN KEY (code, region) REFERENCES team (code, region) MATCH FULL ON UPDATE CASCADE ON DELETE SET NULL)
CREATE TABLE loan (n int REFERENCES badge (n), m int REFERENCES badge (n) ON DELETE RESTRICT ON UPDATE RESTRICT)
SELECT conname, pg_get_constraintdef(oid), confrelid::regclass, conkey, confkey, confdeltype, confupdtype, confmatchtype, conindid::regclass FROM pg_constraint WHERE contype = 'f' ORDER BY 1
SELECT constraint_name::text, unique_constraint_name::text, match_option::text, update_rule::text, delete_rule::text FROM information_schema.referential_constraints ORDER BY 1
SELECT k.column_name::text, position_in_unique_constraint::int, u.table_name::text, u.column_name::text FROM information_schema.key_column_usage k JOIN information_schema.constraint_column_usage u USING (constraint_name) WHERE constraint_name = 'placed' ORDER BY 1, 4
INSERT INTO team VALUES (0, 'z', 0), (1, 'a', 1), (2, 'b', 1), (3, 'c', 2)
INSERT INTO person VALUES (2, 1, 1), (1, NULL, 1), (3, 2, 2), (4, 3, 3), (5, 5, NULL), (6, NULL, 3)
INSERT INTO person VALUES (7, 8, 1) RETURNING id -- fails
INSERT INTO person VALUES (1, NULL, 1) ON CONFLICT (id) DO UPDATE SET team = 9 -- fails
UPDATE person SET team = 9 WHERE id = 1 -- fails
MERGE INTO person USING (VALUES (9)) s(k) ON id = k WHEN NOT MATCHED THEN INSERT VALUES (k, k, k) -- fails
INSERT INTO badge VALUES (3, 30), (4, 40), (6, 60), (6, 61)
INSERT INTO site VALUES ('a', 1), ('b', 1), (NULL, NULL)
INSERT INTO site VALUES ('a', NULL) -- fails
INSERT INTO site VALUES ('a', 2) -- fails
INSERT INTO loan VALUES (40, 60)
UPDATE team SET id = id + 10, code = code || 'x' WHERE id = 1 RETURNING *
UPDATE team SET code = 'long' WHERE id = 2 -- fails
UPDATE team SET id = id
INSERT INTO team VALUES (3, 'c', 2) ON CONFLICT (region, code) DO UPDATE SET id = 13 RETURNING id
DELETE FROM team WHERE id = 2
DELETE FROM team WHERE id = 0 -- fails
TABLE person ORDER BY 1
TABLE site ORDER BY 1
UPDATE person SET id = 16 WHERE id = 6 -- fails
UPDATE person SET id = 11 WHERE id = 1 -- fails
DELETE FROM person WHERE id = 1 -- fails
MERGE INTO badge USING (VALUES (60)) s(k) ON n = k WHEN MATCHED THEN DELETE -- fails
WITH gone AS (DELETE FROM badge WHERE n = 40 RETURNING *) INSERT INTO badge SELECT 3, n FROM gone
WITH gone AS (DELETE FROM badge WHERE n = 60 RETURNING *) INSERT INTO badge SELECT 3, n FROM gone -- fails
WITH l AS (UPDATE loan SET n = NULL) DELETE FROM person WHERE id IN (1, 5) RETURNING 0
WITH p AS (INSERT INTO person VALUES (7) RETURNING id) INSERT INTO badge SELECT id, 70 FROM p
TABLE person ORDER BY 1
TABLE badge ORDER BY 2
BEGIN
SAVEPOINT s
DELETE FROM person WHERE id = 7
INSERT INTO badge VALUES (7, 71) -- fails
ROLLBACK TO s
INSERT INTO badge VALUES (7, 71)
COMMIT
-- Deferred
CREATE TABLE later (team int REFERENCES team DEFERRABLE INITIALLY DEFERRED)
BEGIN
INSERT INTO later VALUES (20)
INSERT INTO team VALUES (20)
COMMIT
BEGIN
DELETE FROM team WHERE id = 20
INSERT INTO team VALUES (20)
COMMIT
BEGIN
DELETE FROM team WHERE id = 20
COMMIT -- fails
INSERT INTO later VALUES (21) -- fails
BEGIN
INSERT INTO later VALUES (21)
SAVEPOINT s
DELETE FROM later WHERE team = 21
SET CONSTRAINTS later_team_fkey IMMEDIATE
INSERT INTO later VALUES (22) -- fails
ROLLBACK TO s
INSERT INTO later VALUES (22)
SET CONSTRAINTS ALL IMMEDIATE -- fails
ROLLBACK TO s
SET CONSTRAINTS placed DEFERRED -- fails
ROLLBACK TO s
SET CONSTRAINTS nothing DEFERRED -- fails
ROLLBACK TO s
COMMIT -- fails
CREATE TABLE sooner (team int)
ALTER TABLE sooner ADD CONSTRAINT soon FOREIGN KEY (team) REFERENCES team DEFERRABLE NOT VALID
ALTER TABLE sooner VALIDATE CONSTRAINT soon
DO $$ BEGIN SET CONSTRAINTS ALL DEFERRED; INSERT INTO sooner VALUES (23); INSERT INTO team VALUES (23); END $$
DO $$ BEGIN INSERT INTO sooner VALUES (24); INSERT INTO team VALUES (24); END $$ -- fails
DO $$ BEGIN SET CONSTRAINTS ALL DEFERRED; INSERT INTO site VALUES ('q', 7); INSERT INTO team VALUES (24, 'q', 7); END $$ -- fails
DROP TABLE sooner
TABLE later
-- Definitions
CREATE TABLE loose (a int, t text)
INSERT INTO loose VALUES (99)
CREATE TABLE wrong (a int REFERENCES loose) -- fails
CREATE TABLE wrong (a int REFERENCES loose (a)) -- fails
CREATE TABLE wrong (a int REFERENCES nothing) -- fails
CREATE TABLE wrong (a int REFERENCES team (nothing)) -- fails
CREATE TABLE wrong (a int REFERENCES team (region, code)) -- fails
CREATE TABLE wrong (a text REFERENCES team) -- fails
CREATE TEMP TABLE wrong (a int REFERENCES team) -- fails
ALTER TABLE loose ADD FOREIGN KEY (a) REFERENCES team -- fails
ALTER TABLE loose ADD b int DEFAULT 98 REFERENCES team -- fails
ALTER TABLE loose ADD b int DEFAULT 20 REFERENCES team
ALTER TABLE loose ALTER b TYPE bigint USING b + 1 -- fails
ALTER TABLE loose ALTER b TYPE text -- fails
ALTER TABLE team ALTER id TYPE bigint USING id + 1 -- fails
ALTER TABLE team ALTER id TYPE bigint
ALTER TABLE team RENAME id TO "Key"
ALTER TABLE loose RENAME CONSTRAINT loose_b_fkey TO tied
UPDATE loose SET b = 1 -- fails
ALTER TABLE loose DROP CONSTRAINT tied
UPDATE loose SET b = 1
TRUNCATE badge -- fails
TRUNCATE badge, loan
TRUNCATE person CASCADE
DROP TABLE badge -- fails
ALTER TABLE badge DROP CONSTRAINT badge_n_key -- fails
ALTER TABLE badge DROP n -- fails
ALTER TABLE badge DROP n CASCADE
ALTER TABLE person DROP CONSTRAINT person_pkey CASCADE
ALTER TABLE site DROP code
SELECT conname FROM pg_constraint WHERE contype = 'f' ORDER BY 1
DROP TABLE team, later CASCADE
INSERT INTO person VALUES (1, 2, 3)
