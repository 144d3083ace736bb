package bench

import (
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// BenchmarkRestore takes back a DELETE that touched one of ten files, in a table of many rows and in one of few.
func BenchmarkRestore(b *testing.B) {
	const files, few, many = 10, 1_000, 500_000
	c := testlake.Spawn(b, b.TempDir()).Connect()
	for table, rows := range map[string]int{"few": few, "many": many} {
		c.Do("CREATE TABLE %s (id bigint, note text) USING parquet", table)
		for file := range files {
			c.Do("INSERT INTO %s SELECT n, md5(n::text) FROM generate_series(%d, %d) n", table, file*rows, (file+1)*rows-1)
		}
	}
	c.Do("SELECT metastore.create_tag('whole')")
	measure(b, "restore_table", files*many, target{1.5, "10,000 rows"}, func(*testing.B) (s sample) {
		c.Do("DELETE FROM few WHERE id = 1; DELETE FROM many WHERE id = 1")
		s.baseline = took(median(1, func() { c.Want("10000", "SELECT metastore.restore_table('few', tag => 'whole')") }))
		s.work = took(median(1, func() { c.Want("5000000", "SELECT metastore.restore_table('many', tag => 'whole')") }))
		return s
	})
}
