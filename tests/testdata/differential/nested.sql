SELECT '{1,2}'::int[] ¦ '{"a b",NULL,"c\"d"}'::text[] ¦ ARRAY[1,2.5]::float[] ¦ ARRAY['a','b c'] ¦ ARRAY[true,NULL] ¦ ARRAY[]::int[] ¦ ARRAY[date '2024-01-01'] ¦ ARRAY[interval '1 mon'] ¦ ARRAY['\x41'::bytea] ¦ 1=ANY('{1,2}') ¦ 3=ANY('{1,NULL}') ¦ 1<ALL('{2,3}') ¦ 1<>ALL('{}'::int[]) ¦ ARRAY[1,2]<ARRAY[1,3] ¦ ARRAY[1,NULL]=ARRAY[1,NULL] ¦ ARRAY(SELECT 1 WHERE false) ¦ ARRAY(SELECT id FROM heap ORDER BY id DESC)
SELECT ia[1] ¦ ia[0] ¦ ia[-1] ¦ ia[2:] ¦ ia[:2] ¦ ia[2:9] ¦ ia::text ¦ sa::text ¦ ia::text[] ¦ ia::text::int[] ¦ ia||4 ¦ 0||ia ¦ ia||ia ¦ ia||'{9}' ¦ ia@>'{1}' ¦ ia<@'{1,2,3,4}' ¦ ia&&'{3,4}' ¦ id=ANY(ia) ¦ 'a'=ANY(sa) ¦ id>ALL(ia) ¦ cardinality(ia) ¦ array_length(ia,1) ¦ array_length(ia,2) ¦ array_lower(ia,1) ¦ array_upper(sa,1) ¦ array_ndims(ia) ¦ array_append(ia,NULL) ¦ array_prepend(0,ia) ¦ array_cat(ia,NULL) ¦ array_position(ia,2) ¦ array_position(sa,NULL) ¦ array_positions(ia,2) ¦ array_remove(sa,NULL) ¦ array_remove(ia,2) ¦ array_replace(ia,2,5) ¦ array_to_string(ia,', ') ¦ array_to_string(sa,',','*') ¦ array_to_string(ARRAY[b],',') ¦ array_to_string(ARRAY[f8*2,u],',') ¦¦ FROM {t} ORDER BY id
SELECT unnest(sa), generate_subscripts(sa,1) ¦ generate_series(1,id) ¦¦ FROM {t} ORDER BY id, 1
SELECT '{1'::int[] ¦ '{a}'::int[] ¦ ARRAY[] ¦ ARRAY[1,true] ¦ (1)[1] ¦ generate_series(1,2,0) ¦ '{'::json ¦ '{'::jsonb ¦ json_build_object('a') ¦ json_build_object(NULL,1) ¦ json_array_length('{}') -- fails
SELECT g+1 FROM generate_series(1,3) g
SELECT * FROM generate_series(5,1,-2) WITH ORDINALITY
SELECT * FROM generate_series(1::int8,2), generate_series(timestamp '2024-01-31','2024-04-01','1 month') t ORDER BY 1, 2
SELECT generate_series(date '2024-01-01',date '2024-01-02','1 day') ¦ generate_series(1,2), generate_series(1,3) ¦ generate_series(1,NULL)
SELECT * FROM unnest('{a,b}'::text[],ARRAY[1]) u(x,y)
SELECT * FROM string_to_array('a,b',',') s
SELECT id, e FROM {t}, unnest(ia) e ORDER BY 1, 2
SELECT '{"b":1,  "a":2}'::json ¦ '{"bb":1e2,"c":[1.50,{}],"c":"\u00e9\n"}'::jsonb ¦ '{"a":1,"b":2}'::jsonb='{"b":2,"a":1}' ¦ '{"b":1,"a":2}'::json::jsonb ¦ '[1,2]'::jsonb->-1 ¦ '[1,2]'::json->>0 ¦ '{"a":{"b":1}}'::json#>>'{a,b}' ¦ '["a"]'::jsonb?'a' ¦ '1'::jsonb::int ¦ '{"a":null}'::jsonb->'a' ¦ '{"a":null}'::jsonb->>'a' ¦ '[1,[2]]'::jsonb@>'1' ¦ '[1]'::jsonb||'2' ¦ json_build_object() ¦ json_build_array()
SELECT j->'b' ¦ j->>'a' ¦ j->'b'->>1 ¦ j#>'{b,0}' ¦ j#>>'{a}' ¦ j['b'] ¦ j?'b' ¦ j?|'{b,z}' ¦ j?&'{a,b}' ¦ j@>'{"b":[2]}' ¦ j<@j ¦ j||'{"a":1}' ¦ j::text ¦ j::json ¦ jsonb_typeof(j->'a') ¦ json_typeof(to_json(n)) ¦ jsonb_array_length(j->'b') ¦ json_array_length(to_json(ia)) ¦ jsonb_extract_path(j,'b') ¦ jsonb_extract_path_text(j,'b','0') ¦ json_extract_path(j::json,'b','1') ¦ json_extract_path_text(j::json,'b','1') ¦ jsonb_pretty(j) ¦¦ FROM {t} ORDER BY id
SELECT jsonb_object_keys(j) ¦ json_object_keys(j::json) ¦ jsonb_array_elements(j->'b') ¦ json_array_elements(to_json(ia)) ¦ jsonb_array_elements_text(j->'b') ¦ json_array_elements_text(to_json(sa)) ¦¦ FROM {t} ORDER BY id
SELECT to_json(s) ¦ to_json(u) ¦ to_json(f8*2) ¦ to_json(ts) ¦ to_json(tz) ¦ to_json(iv) ¦ to_json(bin) ¦ to_jsonb(sa) ¦ array_to_json(ia) ¦ json_build_object('id',id,'n',n,id,d,'j',j,'x',NULL) ¦ jsonb_build_object('s',s,'b',b,'aa',ia) ¦ json_build_array(id,s,uid) ¦ jsonb_build_array(id,NULL) ¦¦ FROM {t} ORDER BY id
SELECT row_to_json(q) ¦ to_jsonb(q) ¦¦ FROM (SELECT id, n, ts, sa FROM {t}) q ORDER BY id
SELECT json_agg(s ORDER BY id) ¦ jsonb_agg(j ORDER BY id) ¦ json_agg(DISTINCT b) ¦ json_agg(json_build_object('a',id) ORDER BY id) ¦ json_object_agg(id,n ORDER BY id) ¦ jsonb_object_agg(id,ts) ¦¦ FROM {t}
SELECT e.* FROM {t}, jsonb_each(j) e ORDER BY id, key
SELECT * FROM json_each_text('{"a":1,"b":"x"}'), json_each('{"c":true}') e(k,v), jsonb_each_text('{"d":[1,2]}') f(l,w) ORDER BY 1
SELECT ARRAY[[1,2],[3,4]] ¦ q FROM (SELECT 1 AS n) q -- differs: Arrays of arrays, and rows whose fields have names, are sent as `json`
SELECT (information_schema._pg_expandarray(ARRAY[5,6])).n ¦ count(*) FROM pg_partition_ancestors('heap'::regclass)
