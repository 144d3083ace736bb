CREATE TABLE heap (
    id int, i2 smallint, i8 bigint, n numeric(10,2), u numeric, f4 real, f8 float, s text, v varchar(5), c char(4), b boolean,
    d date, t time, ts timestamp, tz timestamptz, iv interval, bin bytea, uid uuid, j jsonb, ia int[], sa text[]
);
INSERT INTO heap VALUES
    (1, 7, 9000000000, 12.50, 1.23456, 1.5, 2.5, 'Hello World', 'a_b', 'ab', true, '2024-02-29', '13:04:05.25',
     '2024-02-29 13:04:05.25', '2024-03-10 06:30:00+00', '1 year 2 months 3 days 04:05:06.5', '\x4142',
     'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": [1, 2], "a":"x"}', '{1,2,3}', '{a,"b c",NULL}'),
    (2, -3, -5, -0.75, 100, -0.25, -3.5, 'ünï, it''s', 'axb', 'abcd', false, '1999-12-31', '00:00:00',
     '1999-12-31 23:59:59', '2021-01-03 00:00:00+05:30', '-1 month 2 days', '',
     '00000000-0000-0000-0000-000000000001', '{"a": {"k": null}}', '{}', '{""}');
INSERT INTO heap (id) VALUES (3);
CREATE TABLE orders_heap (id int, items jsonb);
CREATE TABLE m_heap (id bigint NOT NULL, v varchar(6) DEFAULT 'none', n numeric(6,2));
