CREATE TABLE said (n serial, what text)
CREATE TABLE stock (id int PRIMARY KEY, name varchar(5), price numeric(6,2))
DO $$ DECLARE a int := 1; b CONSTANT text NOT NULL DEFAULT 'x'; "C" numeric = 1.50; d stock.price%TYPE := 1.005; e a%TYPE := '7'; z timestamptz := '2024-01-01 10:00+02'; f bool; BEGIN a := a + 1.6; f = a > 2; INSERT INTO said (what) VALUES (concat_ws('|', a, b, "C", d, e + 1, z + interval '1 day', f)); END $$
DO $$ <<top>> DECLARE a int := 1; BEGIN DECLARE a int := a + 10; BEGIN top.a := a + top.a; END; INSERT INTO said (what) VALUES (a); EXIT top; INSERT INTO said (what) VALUES ('no'); END top $$ LANGUAGE plpgsql
DO 'DECLARE s text := ''''; BEGIN <<o>> FOR i IN REVERSE 7..1 BY 2 LOOP FOR j IN 1..3 LOOP CONTINUE o WHEN j = 3; EXIT o WHEN i = 1; s := s || i || j || '' ''; END LOOP; END LOOP; FOR i IN 2..1 LOOP s := ''no''; END LOOP; INSERT INTO said (what) VALUES (s || found); END'
DO $$ DECLARE i int := 0; x text; BEGIN WHILE i < 3 LOOP i := i + 1; IF i = 1 THEN x := 'a'; ELSIF i = 2 THEN x := x || 'b'; ELSE x := x || 'c'; END IF; END LOOP; LOOP i := i + 1; EXIT WHEN i > 5; END LOOP; CASE i WHEN 1, 6 THEN x := x || '6'; ELSE NULL; END CASE; CASE WHEN NULL THEN x := ''; WHEN i > 0 THEN x := x || '+'; END CASE; INSERT INTO said (what) VALUES (x); RETURN; INSERT INTO said (what) VALUES ('no'); END $$
DO $$ DECLARE x text; k int := 0; BEGIN FOREACH x IN ARRAY ARRAY['a b', NULL, '"'] LOOP k := k + 1; INSERT INTO stock VALUES (k, x, k / 3.0); END LOOP; END $$
DO $$ DECLARE r record; w stock%ROWTYPE; a int; b text; c bigint; BEGIN FOR r IN SELECT * FROM stock ORDER BY id LOOP r.id := r.id + 10; INSERT INTO stock VALUES (r.id, r.name, r.price); END LOOP; SELECT * INTO w FROM stock WHERE id = 12; w.id := 14; INSERT INTO stock SELECT w.*; SELECT id, name FROM stock WHERE id = 0 INTO a, b; INSERT INTO said (what) VALUES (concat_ws('|', r.id, w.price, a, found, to_jsonb(w))); UPDATE stock SET price = price WHERE id > 2; GET DIAGNOSTICS c = ROW_COUNT; DELETE FROM stock WHERE id = 13 RETURNING id INTO a; PERFORM 1 FROM stock WHERE id = a; INSERT INTO said (what) VALUES (concat_ws('|', a, c, found)); END $$
DO $$ DECLARE r record; c int; i int; s text; BEGIN FOR r IN SELECT tablename FROM pg_tables WHERE tablename = 'stock' LOOP EXECUTE format('CREATE TABLE %I AS TABLE %I; DELETE FROM %1$I WHERE id = 1', r.tablename || ' copy', r.tablename); END LOOP; EXECUTE 'SELECT count(*) FROM "stock copy" WHERE id > $1 AND $2' INTO STRICT c USING 2, true; FOR i, s IN EXECUTE 'SELECT id, name FROM stock WHERE id = $1' USING 1 LOOP INSERT INTO said (what) VALUES (c || s || i); END LOOP; END $$
DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM {t} ORDER BY id LOOP INSERT INTO said (what) SELECT count(*) FROM {t} t WHERE (t.id, t.tz, t.n, t.f4, t.s, t.c, t.bin, t.uid, t.d, t.b, t.iv, t.ia) IS NOT DISTINCT FROM (r.id, r.tz, r.n, r.f4, r.s, r.c, r.bin, r.uid, r.d, r.b, r.iv, r.ia); END LOOP; END $$
DO $$ BEGIN IF NOT EXISTS (SELECT 1 FROM information_schema.columns WHERE table_name = 'stock' AND column_name = 'extra') THEN ALTER TABLE stock ADD extra int; END IF; BEGIN ALTER TABLE stock ADD extra int; EXCEPTION WHEN duplicate_column THEN INSERT INTO said (what) VALUES (SQLSTATE); END; END $$
DO $$ DECLARE k int := 0; BEGIN INSERT INTO stock VALUES (20); BEGIN k := 1; INSERT INTO stock VALUES (21); CREATE TABLE undone (i int); INSERT INTO stock VALUES (20); EXCEPTION WHEN division_by_zero OR integrity_constraint_violation THEN INSERT INTO said (what) VALUES (k || SQLERRM || (to_regclass('undone') IS NULL)); END; END $$
DO $$ DECLARE m text; d text; h text; BEGIN BEGIN BEGIN RAISE 'a % %% % %', 1.50, NULL, ARRAY[true] USING ERRCODE = 'division_by_zero', DETAIL = 'd' || 1, HINT = 'h'; EXCEPTION WHEN SQLSTATE '22012' THEN RAISE; END; EXCEPTION WHEN OTHERS THEN GET STACKED DIAGNOSTICS m = MESSAGE_TEXT, d = PG_EXCEPTION_DETAIL, h = PG_EXCEPTION_HINT; INSERT INTO said (what) VALUES (m || d || h || SQLSTATE); END; END $$
DO $$ BEGIN FOR i IN 1..3 LOOP BEGIN INSERT INTO stock VALUES (30 + i); PERFORM 1 / (i - 2); CONTINUE; EXCEPTION WHEN OTHERS THEN NULL; END; END LOOP; END $$
DO $$ BEGIN INSERT INTO stock VALUES (40); COMMIT; INSERT INTO stock VALUES (41); ROLLBACK; INSERT INTO stock VALUES (42); COMMIT; INSERT INTO stock VALUES (43); RAISE unique_violation; END $$ -- fails
DO $$ BEGIN INSERT INTO stock VALUES (50); RAISE EXCEPTION 'no'; END $$ -- fails
DO $$ BEGIN INSERT INTO stock VALUES (50); COMMIT; EXCEPTION WHEN division_by_zero THEN NULL; END $$ -- fails
DO $$ BEGIN INSERT INTO stock VALUES (50); COMMIT; SELEC 1; END $$ -- fails
DO $$ BEGIN RAISE SQLSTATE '40001'; END $$ -- fails
DO $$ BEGIN RAISE USING ERRCODE = 'AB123'; END $$ -- fails
DO $$ BEGIN RAISE; END $$ -- fails
DO $$ BEGIN RAISE NOTICE '% %', 1; END $$ -- fails
DO $$ BEGIN ASSERT 1 > 2, 'm'; EXCEPTION WHEN OTHERS THEN NULL; END $$ -- fails
DO $$ BEGIN NULL; EXCEPTION WHEN nothing THEN NULL; END $$ -- fails
DO $$ BEGIN SELECT 1; END $$ -- fails
DO $$ BEGIN x := 1; END $$ -- fails
DO $$ BEGIN EXIT; END $$ -- fails
DO $$ BEGIN RETURN 1; END $$ -- fails
DO $$ BEGIN CASE 1 WHEN 2 THEN NULL; END CASE; END $$ -- fails
DO $$ BEGIN EXECUTE NULL; END $$ -- fails
DO $$ BEGIN EXECUTE 'COMMIT'; END $$ -- fails
DO $$ BEGIN FOR i IN 1..NULL LOOP END LOOP; END $$ -- fails
DO $$ BEGIN IF true THEN NULL; END; END $$ -- fails
DO $$ BEGIN $$ -- fails
DO '' -- fails
DO $$ DECLARE id int := 1; BEGIN DELETE FROM stock WHERE id = id; END $$ -- fails
DO $$ DECLARE a int; BEGIN SELECT id INTO STRICT a FROM stock; END $$ -- fails
DO $$ DECLARE a int; BEGIN SELECT id INTO STRICT a FROM stock WHERE false; END $$ -- fails
DO $$ DECLARE a int; BEGIN DELETE FROM stock RETURNING id INTO a; END $$ -- fails
DO $$ DECLARE a int; BEGIN a := id FROM stock; END $$ -- fails
DO $$ DECLARE a int := 'x'; BEGIN END $$ -- fails
DO $$ DECLARE a varchar(2) := 'xyz'; BEGIN END $$ -- fails
DO $$ DECLARE a smallint := 40000; BEGIN END $$ -- fails
DO $$ DECLARE a CONSTANT int := 1; BEGIN a := 2; END $$ -- fails
DO $$ DECLARE a int NOT NULL := 1; BEGIN a := NULL; END $$ -- fails
DO $$ DECLARE a nothing; BEGIN END $$ -- fails
DO $$ DECLARE r record; BEGIN PERFORM r.a; END $$ -- fails
DO $$ DECLARE r record; BEGIN SELECT 1 AS a INTO r; PERFORM r.b; END $$ -- fails
DO $$ DECLARE a int := 1; BEGIN EXECUTE 'SELECT a'; END $$ -- fails
DO $$ DECLARE a int := 1; BEGIN CREATE VIEW of_variable AS SELECT a; END $$ -- fails
BEGIN
DO $$ BEGIN COMMIT; END $$ -- fails
ROLLBACK
SELECT what FROM said ORDER BY n
TABLE stock ORDER BY id
