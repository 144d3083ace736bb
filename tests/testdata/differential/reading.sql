-- Dates, times and intervals are read alike as constants and from a column.
SELECT v::date, v::timestamp, v::timestamptz FROM unnest(ARRAY['2024-07-04 9:15 pm', '7/4/2024 12:01:02 AM', '07/04/69', '7-4-70', '4-Jul-24', 'July 4, 2024', '4 jul 2024 23:59:60', '20240704', '240704 0915', '20240704T091500.25-07', '2024.186', '2024/7/4', 'J2460496.5', 'Thu, 04 Jul 2024 09:15:00 EDT', 'Thu Jul 04 09:15:00 2024 CET DST', '2024-07-04 09:15 america/new_york', '2024-07-04 09:15 UTC+3', '2024-07-04 09:15 -0330', '2010-07-04 09:15 MSK', '0044-03-15 10:00 BC', '12345-01-02', '2024-07-04 24:00', '2024-07-04T09:15:00.1234567Z', 'epoch', '-infinity']) v
SELECT '2024-07-04 9:15 pm'::timestamp ¦ '07/04/69'::date ¦ 'Thu, 04 Jul 2024 09:15:00 EDT'::timestamptz ¦ '{7/4/24, "Jul 5 2024"}'::date[] ¦ 'tomorrow 10:00'::timestamp - 'today'::timestamp ¦¦
SELECT v::time, v::timetz FROM unnest(ARRAY['9:15 PM', '12:00 am', '091500', 'T091500.5', '09:15 PST', '09:15:01+05:30', '2024-07-04 09:15 Europe/Paris', 'allballs', '24:00', '23:59:59.9999999']) v
SELECT v::interval FROM unnest(ARRAY['1 year - 1 day', '10:00 3 days', '2-3', '-2-3 +4 -5:06:07', '3 4:05', '1.5 months', '1.26 years', '0.5 weeks ago', '@ 1h 30m', '90', '1:30.5', 'P1Y2M3W4DT5H6M7.5S', 'P0001-02-03T04:05:06', 'PT-1.5H', '2 centuries 1 decade', '2562047788:00:54']) v
SELECT '13/13/2024'::date ¦ '2023-02-29'::date ¦ '2024-07-04 13:00 pm'::timestamp ¦ '2024-07-04 25:00'::timestamp ¦ '2024-07-04 09:15+16'::timestamptz ¦ '2024-07-04 09:15 Mars/Base'::timestamptz ¦ '2024-07'::date ¦ '0000-01-01'::date ¦ '09:15'::date ¦ '2024-07-04'::time ¦ '09:15 Europe/Paris'::timetz ¦ '1 day 2 days'::interval ¦ '3000000000 days'::interval ¦ 'ago'::interval ¦ ''::interval ¦ v::date FROM (VALUES ('2024-02-30')) t(v) ¦ v::timestamp FROM (VALUES ('soon')) t(v) -- fails
SELECT timestamptz '2024-07-04 12:00Z' AT TIME ZONE z, timestamp '2024-11-03 01:30' AT TIME ZONE z FROM unnest(ARRAY['PST', 'bst', 'UTC+3', '-05:30', 'America/New_York', 'asia/tokyo', 'MSK', 'EST5EDT']) z
SELECT timestamptz '2024-07-04 12:00Z' AT TIME ZONE 'CET' ¦ timestamp '2024-07-04 12:00' AT TIME ZONE 'IST' ¦ timestamptz 'infinity' AT TIME ZONE 'PDT' ¦ timestamp '2024-07-04 12:00' AT TIME ZONE 'europe/paris' ¦¦
SELECT now() AT TIME ZONE 'Mars/Base' ¦ now() AT TIME ZONE interval '1 day' -- fails
SET DateStyle = 'ISO, DMY'
SELECT '03/04/2024'::date, '3.4.24 10:00'::timestamp, '2024-03-04'::date, v::date FROM (VALUES ('03-04-05')) t(v)
SET DateStyle = ISO
SHOW DateStyle
SET DateStyle = YMD
SELECT '03/04/05'::date, '24-Mar-15'::date, v::date FROM (VALUES ('03-04-05')) t(v)
SET DateStyle = 'DMY, MDY' -- fails
RESET DateStyle
