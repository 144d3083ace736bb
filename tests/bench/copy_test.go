package bench

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

const copyColumns = "(id bigint NOT NULL, at timestamptz, customer int, amount numeric(10,2), weight float8, note text)"

// BenchmarkCopy loads CSV through COPY FROM STDIN, each time into a new server. If
// DREDGE_BENCH_POSTGRES is the URL of a PostgreSQL, that loads the same rows, into
// a table that it then drops.
func BenchmarkCopy(b *testing.B) {
	for _, rows := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			data := writeOrders(b, rows)
			for _, kind := range []struct{ name, using string }{{"lake", " USING parquet"}, {"heap", ""}} {
				b.Run(kind.name, func(b *testing.B) {
					server := testlake.Spawn(b, b.TempDir())
					timeCopy(b, server.Connect(), kind.using, data, rows)
					b.ReportMetric(peakMB(server.Process.Pid), "peak-MB")
				})
			}
			if url := os.Getenv("DREDGE_BENCH_POSTGRES"); url != "" {
				b.Run("postgres", func(b *testing.B) { timeCopy(b, testlake.Dial(b, url), "", data, rows) })
			}
		})
	}
}

func timeCopy(b *testing.B, c *testlake.Conn, using string, data io.ReaderAt, rows int) {
	for b.Loop() {
		b.StopTimer()
		c.Do("CREATE TABLE dredge_bench_orders " + copyColumns + using)
		b.StartTimer()
		tag, err := c.PgConn().CopyFrom(b.Context(), io.NewSectionReader(data, 0, 1<<62), "COPY dredge_bench_orders FROM STDIN CSV")
		b.StopTimer()
		if err != nil || tag.RowsAffected() != int64(rows) {
			b.Fatalf("%s: %v", tag, err)
		}
		c.Do("DROP TABLE dredge_bench_orders")
		b.StartTimer()
	}
}

func writeOrders(b *testing.B, rows int) *os.File {
	file, err := os.Create(filepath.Join(b.TempDir(), "orders.csv"))
	testlake.Must(b, err)
	b.Cleanup(func() { _ = file.Close() })
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		at := time.Unix(1_700_000_000+int64(i), 0).UTC().Format("2006-01-02 15:04:05-07")
		_, err := fmt.Fprintf(w, "%d,%s,%d,%d.%02d,%.3f,order %x\n",
			i, at, random.IntN(50_000), random.IntN(1000), random.IntN(100), random.Float64()*50, random.Uint64())
		if err != nil {
			b.Fatal(err)
		}
	}
	testlake.Must(b, w.Flush())
	return file
}
