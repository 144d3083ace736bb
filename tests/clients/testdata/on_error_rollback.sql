-- For psql with ON_ERROR_ROLLBACK=on, against the tables of savepoint_test.go.
-- A failure is followed by its SQLSTATE. If any differs, nothing is committed.
\set codes ''
BEGIN;
INSERT INTO labels (label) VALUES ('before');
INSERT INTO loads VALUES (1, 'before');
INSERT INTO labels (label) VALUES ('before');
\set codes :codes ' ' :SQLSTATE
INSERT INTO labels (label) VALUES ('between');
INSERT INTO loads VALUES (2, 'lost'), (NULL, 'lost');
\set codes :codes ' ' :SQLSTATE
INSERT INTO loads SELECT id, label FROM labels WHERE label = 'between';
INSERT INTO labels (label) VALUES ('lost'), ('between');
\set codes :codes ' ' :SQLSTATE
UPDATE loads SET label = CAST(label AS int)::text;
\set codes :codes ' ' :SQLSTATE
UPDATE labels SET label = label || ', changed' WHERE id = 3;
UPDATE loads SET label = label || ', changed' WHERE n = 3;
SELECT * FROM nowhere;
\set codes :codes ' ' :SQLSTATE
INSERT INTO labels (label) VALUES ('after');
INSERT INTO loads VALUES (currval('labels_id_seq'), 'after');
SELEC 1;
\set codes :codes ' ' :SQLSTATE

\set ON_ERROR_STOP on
SELECT :'codes' = ' 23505 23502 23505 22P02 42P01 42601' AS as_expected \gset
\if :as_expected
COMMIT;
\else
\echo :codes
SELECT 'those were not the expected errors'::int;
\endif
