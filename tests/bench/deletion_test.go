package bench

import (
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// BenchmarkWriteModes times merge_on_read: a scan with 1% of the rows deleted against one
// with none, and the update of one row against copy_on_write.
func BenchmarkWriteModes(b *testing.B) {
	const rows = 5_000_000
	server := testlake.Spawn(b, b.TempDir())
	c := server.Connect()
	c.Do(`CREATE TABLE copied USING parquet AS
		SELECT n AS id, n %% 1000 AS shop, (n * 7919 %% 10007) / 100.0::float8 AS amount, 'item ' || n %% 5000 AS label FROM generate_series(1::bigint, %d) n`, rows)
	c.Do("CREATE TABLE thinned USING parquet AS TABLE copied")
	c.Do("SELECT metastore.set_option('write_mode', 'merge_on_read', table_name => 'thinned')")
	c.Do("DELETE FROM thinned WHERE id % 100 = 0")
	compare := func(name string, goal target, runs int, sql string) {
		measure(b, name, rows, goal, func(*testing.B) sample {
			baseline := median(runs, func() { c.Do(sql, "copied") })
			return sample{took(median(runs, func() { c.Do(sql, "thinned") })), took(baseline), peakMB(server)}
		})
	}
	compare("sum_with_deletions", target{1.5, "none"}, 9, "SELECT sum(amount) FROM %s")
	compare("group_with_deletions", target{1.5, "none"}, 9, "SELECT shop, sum(amount), max(id), min(label) FROM %s GROUP BY shop")
	compare("update_merge_on_read", target{0, "copy_on_write"}, 1, "UPDATE %s SET amount = 0 WHERE id = 77")
}
