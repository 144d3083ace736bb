-- The name of a function in FROM is its value, if it gives single values.
SELECT i ¦ i->>'sku' ¦ i.value ¦ i.* ¦ i::text ¦ i IS NULL ¦ to_jsonb(i) ¦ to_jsonb(i.*) ¦ jsonb_typeof(i) ¦ i @> '{"sku":"a"}' ¦ i ? 'sku' ¦ i['sku'] ¦ (SELECT i->'sku') ¦¦ FROM jsonb_array_elements('[{"sku":"a"},{"sku":"b"},null]') i
SELECT i ¦ i->>'sku' ¦ x ¦ i.x ¦¦ FROM json_array_elements('[{"sku":"a"}]') i(x)
SELECT jsonb_array_elements->>'sku' ¦ jsonb_array_elements.value ¦¦ FROM jsonb_array_elements('[{"sku":"a"}]')
SELECT i->>'sku' FROM ROWS FROM (jsonb_array_elements('[{"sku":"a"}]')) i
SELECT e ¦ e = 'a' ¦ upper(e) ¦ e || '!' ¦ e IS NULL ¦¦ FROM jsonb_array_elements_text('["a",null]') e
SELECT g ¦ g + 1 ¦ to_json(g) ¦ to_json(g.*) ¦ ARRAY[g] ¦¦ FROM generate_series(1,2) g(n)
SELECT u ¦ k ¦ l ¦ m[1] ¦¦ FROM unnest(ARRAY[1.5]) u(a), jsonb_object_keys('{"k":1}') k(b), lower('X') l(c), regexp_matches('ab','(a)') m(d)
SELECT json_agg(g) ¦ array_agg(g) ¦ sum(g) ¦ count(DISTINCT g) ¦¦ FROM generate_series(1,3) g(n)
SELECT i, count(*) FROM jsonb_array_elements_text('["b","a","b"]') i GROUP BY i ORDER BY i
SELECT id, e, e IS NULL FROM {t} LEFT JOIN LATERAL jsonb_array_elements(j->'b') e ON e <> '1' ORDER BY id
SELECT l, NOT l FROM pg_try_advisory_xact_lock(1) l
SELECT (i).value ¦ i.i ¦¦ FROM jsonb_array_elements('[1]') i -- fails

-- With a second column it is a record, as is a row of a table or a subquery.
SELECT to_jsonb(i) ¦ (i).value ¦ i.* ¦¦ FROM jsonb_array_elements('[{"sku":"a"}]') WITH ORDINALITY i
SELECT to_jsonb(i) ¦ i.* ¦¦ FROM ROWS FROM (jsonb_array_elements('[1]'), generate_series(1,2)) i
SELECT g, to_jsonb(g.*) FROM generate_series(5,6) WITH ORDINALITY g
SELECT to_jsonb(u), to_jsonb(e), to_jsonb(q) FROM unnest(ARRAY[1], ARRAY[2]) u(a,b), jsonb_each('{"a":1}') e, (SELECT 1 AS one) q

-- A record is not JSON.
SELECT i->>'sku' ¦ i->'sku' ¦ i->0 ¦ i#>'{sku}' ¦ i#>>'{sku}' ¦ i ? 'sku' ¦ i ?| '{sku}' ¦ i ?& '{sku}' ¦ i @> '{}'::jsonb ¦ i::jsonb ¦ i::json ¦ jsonb_typeof(i) ¦ json_array_length(i) ¦ jsonb_object_keys(i) ¦ json_extract_path_text(i,'sku') ¦¦ FROM jsonb_array_elements('[{"sku":"a"}]') WITH ORDINALITY i -- fails
SELECT r->>'a' ¦ r.*->>'a' ¦ ROW(j)->>'a' ¦ coalesce(r,r)->>'a' ¦ (SELECT r)->>'a' ¦ array_agg(r)->>'a' ¦ (array_agg(r))[1]->>'a' ¦ jsonb_each(j)->>'a' ¦¦ FROM {t} r -- fails
SELECT e->>'a' FROM jsonb_each('{"a":1}') e ¦ i->>'a' FROM ROWS FROM (jsonb_array_elements('[1]'), generate_series(1,2)) i ¦ q->>'a' FROM (SELECT j FROM heap) q ¦ q->>'a' FROM (SELECT 1 AS a, 2 AS "A") q ¦ r->>'a' FROM (SELECT r FROM {t} r) q -- fails
WITH w AS (SELECT r FROM {t} r) SELECT r->>'a' FROM w -- fails

-- The rows that a write finds.
INSERT INTO orders_{t} VALUES (1, '[{"sku":"a"},{"sku":"b"}]'), (2, '[{"sku":"b"}]'), (3, '[]'), (4, '[{"sku":"a"}]')
SELECT id FROM orders_{t} WHERE EXISTS (SELECT 1 FROM jsonb_array_elements(items) i WHERE i->>'sku' = 'a') ORDER BY id
DELETE FROM orders_{t} WHERE NOT EXISTS (SELECT 1 FROM jsonb_array_elements(items) WITH ORDINALITY i WHERE i->>'sku' = 'a') -- fails
UPDATE orders_{t} o SET id = 0 WHERE o->>'sku' IS NULL -- fails
UPDATE orders_{t} SET items = (SELECT jsonb_agg(i) FROM jsonb_array_elements(items) i WHERE i->>'sku' <> 'b') WHERE id = 1
UPDATE orders_{t} SET id = id + 10 FROM jsonb_array_elements('[{"id":4}]') i WHERE id = (i->>'id')::int
DELETE FROM orders_{t} WHERE NOT EXISTS (SELECT 1 FROM jsonb_array_elements(items) i WHERE i->>'sku' = 'a')
SELECT * FROM orders_{t} ORDER BY id
DELETE FROM orders_{t} USING jsonb_array_elements_text('["14"]') i WHERE id::text = i
SELECT * FROM orders_{t} ORDER BY id
