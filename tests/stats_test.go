package tests

import (
	"fmt"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// A file that Dredge writes takes its statistics from the writer, and one that it
// loads from a reading of every value. Loading a written file must give the same.
func TestWrittenStatisticsEqualThoseThatAreRead(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("SET TimeZone = 'Asia/Tokyo'")
	const statistics = `
		SELECT value_count, null_count, min_value, max_value, contains_nan
		FROM pga_file_column_statistics JOIN pga_table USING (table_id) WHERE table_name = '%s' ORDER BY column_id`
	for i, columns := range []string{
		`n::smallint, -n::bigint * 1000000007, n > 5, n > 0, (n / 7.0)::numeric(6,2), (-n / 7.0)::numeric(38,12), (n * 0.1)::real, n * 1e300::float8`,
		`date '2025-01-01' - n * 200, timestamp '2025-01-01' + n * interval '1.5 ms', timestamptz '2025-01-01' - n * interval '1 year',
			time '00:00' + n * interval '1 s', md5(n::text)::uuid, n * interval '1 day', timetz '10:00:00+03', '{}'::jsonb`,
		`'infinity'::timestamptz, '-infinity'::date, '-Infinity'::float8, NULL::int, '', 'é' || n, repeat('x', 256)`,
		// Whole row groups have only NULL, or a NaN, or text that is too long for a bound.
		`CASE WHEN n > 2500 THEN n END, CASE WHEN n < 100 THEN n::text END`,
		`CASE WHEN n <= 2100 THEN 'NaN' ELSE n::float8 END`,
		`CASE WHEN n = 3000 THEN 'NaN' ELSE n::real END`,
		`CASE WHEN n = 3000 THEN repeat('z', 70000) ELSE 'a' END`,
		`CASE WHEN n = 3000 THEN repeat('0', 300) ELSE 'a' END`,
		`CASE WHEN n < 9 THEN repeat(U&'\+10FFFF', 100) ELSE 'a' END`,
		`n::text::bytea`,
		`CASE WHEN n > 5 THEN ARRAY[n, NULL] END`,
	} {
		written, read := fmt.Sprint("written_", i), fmt.Sprint("read_", i)
		c.Do("SELECT metastore.set_option('target_file_size', '500kB')")
		c.Do("CREATE TABLE %s USING parquet AS SELECT * FROM (SELECT %s FROM generate_series(1, 5000) n) q(%s)", written, columns, columnNames(c, columns))
		c.Do("SELECT metastore.add_table('%[1]s', 'default', '%[2]s'); SELECT metastore.add_files('%[1]s', path) FROM metastore.list_files('%[2]s')", read, written)
		c.Want(c.Do(statistics, read), statistics, written)
	}
	c.Want("0", "SELECT metastore.verify()")
}

// columnNames returns a name for each item of a select list over n.
func columnNames(c *testlake.Conn, list string) string {
	description, err := c.PgConn().Prepare(c.T.Context(), "", "SELECT "+list+" FROM generate_series(1, 1) n", nil)
	testlake.Must(c.T, err)
	names := `"a ""quoted"". name"`
	for i := range description.Fields[1:] {
		names += fmt.Sprint(", c", i)
	}
	return names
}
