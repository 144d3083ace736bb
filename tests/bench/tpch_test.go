package bench

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

var tpchScale = flag.Float64("tpch", 1, "the scale factor of TPC-H")

// BenchmarkTPCH runs the 22 queries in Dredge, and in a bare DuckDB on the lake's
// own files. The data and the queries come from DuckDB's generator.
func BenchmarkTPCH(b *testing.B) {
	ctx, dir := b.Context(), b.TempDir()
	generator, engine := testlake.Engine(b), testlake.Engine(b)
	server := testlake.Spawn(b, b.TempDir())
	c := server.Connect()
	testlake.Must(b, generator.Do(fmt.Sprintf("CALL dbgen(sf = %g)", *tpchScale)))
	for _, table := range []string{"customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"} {
		source := duck.Quote(filepath.Join(dir, table+".parquet"))
		testlake.Must(b, generator.Do(fmt.Sprintf("COPY %[1]s TO %[2]s; DROP TABLE %[1]s", table, source)))
		c.Do("SELECT metastore.add_table('%[1]s', 'default', %[2]s); SELECT metastore.add_files('%[1]s', %[2]s)", table, source)
		files := strings.Split(c.Do("SELECT path FROM metastore.list_files('%s')", table), "\n")
		testlake.Must(b, engine.Do(fmt.Sprintf("CREATE VIEW %s AS FROM read_parquet(%s)", table, duck.Texts(files))))
	}
	queries, err := duck.Collect(ctx, engine, "SELECT query FROM tpch_queries()", func(r duck.Row) string { return r.Text(0) })
	testlake.Must(b, err)

	var samples []sample
	for b.Loop() {
		var total, bareTotal time.Duration
		for i, query := range queries {
			var want []struct{}
			var got string
			bare := timed(func() { want, err = duck.Collect(ctx, engine, query, func(duck.Row) struct{} { return struct{}{} }) })
			work := timed(func() { got = c.Do(query) })
			if rows := strings.Count(got, "\n") + 1; err != nil || rows != max(len(want), 1) {
				b.Fatalf("query %d gave %d rows, and in DuckDB %d and error %v", i+1, rows, len(want), err)
			}
			if total, bareTotal = total+work, bareTotal+bare; testing.Verbose() {
				b.Logf("query %d: %v, and in DuckDB %v", i+1, work, bare)
			}
		}
		samples = append(samples, sample{took(total), took(bareTotal), peakMB(server)})
	}
	record(b, "tpch", len(queries), target{1.1, "DuckDB"}, samples...)
}
