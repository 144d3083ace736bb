-- Parts of a document are as they were written.
SELECT d->'a' ¦ d->>'a' ¦ d->'n' ¦ d->>'big' ¦ d#>>'{a,-1}' ¦ d#>'{a,NULL}' ¦ d->'a'->'0' ¦ d->'a'->>-2 ¦ d->>'k"' ¦ d->>'twice' ¦ d#>>'{}' ¦ d->>'s' ¦ d->0 ¦ d::jsonb->>'n' ¦ d::jsonb->>'e' ¦ d::jsonb#>'{a}' ¦ json_strip_nulls(d) ¦ jsonb_strip_nulls(d::jsonb) ¦¦ FROM (VALUES ('{"a": [1,  {"x" :null}], "n":2.50, "big":0.12345678901234567890123, "e":1e2, "k\"":"q", "twice":1, "twice":null, "s":"\u00e9\n,]"}'::json)) v(d)
SELECT * FROM json_each('{"a": [1,  2], "a":1.10, "b":null}') j, jsonb_each_text('{"z":{"k":1.0},"y":null}') b ORDER BY 1, j.value::text, b.key
SELECT e, t FROM json_array_elements('[ 1.50, {"a" : 1}, null]') WITH ORDINALITY a(e, n) JOIN jsonb_array_elements_text('[1.50, {"a" : 1}, null]') WITH ORDINALITY b(t, n) USING (n) ORDER BY n
SELECT jsonb_set(j, '{a}', '[1]') ¦ jsonb_set(j, '{b,-1}', '"z"') ¦ jsonb_set(j, '{b,9}', '0') ¦ jsonb_set(j, '{new}', '0', false) ¦ jsonb_set(j, '{x,y}', '0') ¦ jsonb_insert(j, '{b,0}', '0', true) ¦ j - 'a' ¦ j - ARRAY['a','b'] ¦ j->'b' #- '{0}' ¦ (j->'b') - -1 ¦ j #- '{a,k}' ¦ j - NULL::text ¦ '["a",1,"a"]'::jsonb - 'a' ¦ json_object('{a,1,b,NULL}') ¦ jsonb_object(ARRAY['k'], ARRAY[s]) ¦¦ FROM {t} ORDER BY id
SELECT jsonb_set('1', '{a}', '1') ¦ jsonb_set('[1]', '{a}', '1') ¦ jsonb_insert('{"a":1}', '{a}', '1') ¦ '{}'::jsonb - 0 ¦ json_object('{a}') ¦ json_build_object(ARRAY[1], 1) ¦ json_array_elements('{}') -- fails
SELECT d FROM unnest('{null,"\"b\"","\"ab\"",10,9.5,-1,-20,-0.5,0,true,false,[],[2],"[1,1]","{\"b\":1}","{\"a\":1,\"b\":0}","\"\""}'::jsonb[]) d ORDER BY d
SELECT '1.0'::jsonb = '1' ¦ '10'::jsonb > '9' ¦ '10'::jsonb BETWEEN '9' AND '11' ¦ '2.0'::jsonb IN ('1', '2') ¦ greatest('10'::jsonb, '9') ¦ '10'::jsonb > ALL (SELECT '9'::jsonb) ¦ '10'::jsonb > ANY (ARRAY['9'::jsonb])
SELECT array_agg(d::text ORDER BY d), min(n) FROM (SELECT d, rank() OVER (ORDER BY d DESC) n FROM unnest('{10,9}'::jsonb[]) d) q
SELECT * FROM jsonb_to_recordset('[{"a":1,"d":"7/4/24","l":[1,null],"j":{"k":1.0}},{"a":null,"s":[1]}]') AS x(a int, d date, l int[], j jsonb, s text)
SELECT id, x.* FROM {t}, jsonb_to_record(j) AS x(a text) ORDER BY id
SELECT * FROM json_to_record('{"a":"x"}') AS x(a int) ¦ * FROM json_to_record('[]') AS x(a int) ¦ * FROM json_to_record('{"a":1}') AS x(a int[]) ¦ * FROM json_to_record('{"a":"long"}') AS x(a varchar(2)) -- fails
SELECT json_agg(q) FROM (VALUES (1), (2)) q
SELECT jsonb_path_query('[1]', '$[0]') ¦ '[1]'::jsonb @? '$[0]' -- differs: SQL/JSON paths
