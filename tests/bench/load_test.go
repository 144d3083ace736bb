package bench

import (
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

// BenchmarkLoadCSV compares add_files with DuckDB's own copy of a CSV file to Parquet, by CPU time.
func BenchmarkLoadCSV(b *testing.B) {
	for _, rows := range []int{2_000_000, 10_000_000} {
		measure(b, strconv.Itoa(rows)+"/load_csv_cpu", rows, target{1.5, "DuckDB"}, func(b *testing.B) sample { return loadCSV(b, rows) })
	}
}

func loadCSV(t testing.TB, rows int) (s sample) {
	dir, engine := t.TempDir(), testlake.Engine(t)
	source := duck.Quote(filepath.Join(dir, "orders.csv"))
	testlake.Must(t, engine.Do(fmt.Sprintf(`
		COPY (SELECT range AS id, 'customer ' || hash(range) %% 100000 AS customer, (hash(range) %% 1000000 / 100.0)::DECIMAL(12,2) AS amount,
		             DATE '2024-01-01' + (range %% 365)::INT AS ordered_on, make_timestamp(1700000000000000 + range * 1000000) AS at
		      FROM range(%d)) TO %s`, rows, source)))
	before := ownCPU(t)
	testlake.Must(t, engine.Do(fmt.Sprintf("COPY (FROM read_csv(%s)) TO %s", source, duck.Quote(filepath.Join(dir, "orders.parquet")))))
	s.baseline = took(ownCPU(t) - before)

	server := testlake.Spawn(t, filepath.Join(dir, "data"))
	c := server.Connect()
	c.Do("CREATE TABLE orders (id bigint, customer text, amount numeric(12,2), ordered_on date, at timestamp) USING parquet")
	c.Want(strconv.Itoa(rows), "SELECT metastore.add_files('orders', %s)", source)
	s.peakMB = peakMB(server)
	server.Kill()
	s.work = took(server.ProcessState.UserTime() + server.ProcessState.SystemTime()) // with its start
	return s
}

func ownCPU(t testing.TB) time.Duration {
	var usage syscall.Rusage
	testlake.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
