package bench

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

const createOrders = "CREATE TABLE orders (id bigint NOT NULL, at timestamptz, customer int, amount numeric(10,2), weight float8, note text)"

// BenchmarkPostgres does the same in Dredge and in PostgreSQL 15, which has its
// default durability and memory.
func BenchmarkPostgres(b *testing.B) {
	postgres := testlake.Postgres(b, "fsync=on", "shared_buffers=128MB")
	level := target{1, "PostgreSQL"}
	for _, rows := range []int{1_000_000, 10_000_000} {
		b.Run(strconv.Itoa(rows), func(b *testing.B) {
			data, dir, peer := writeOrders(b, rows), b.TempDir(), postgres.Connect()
			loaded := false
			load := func(b *testing.B) sample {
				server := testlake.Spawn(b, dir)
				defer server.Kill()
				loaded = true
				baseline := copyIn(b, peer, "", data, rows)
				peer.Do("CHECKPOINT")
				return sample{copyIn(b, server.Connect(), " USING parquet", data, rows), baseline, peakMB(server)}
			}
			measure(b, "copy_csv", rows, level, load)
			measure(b, "send_rows", rows, level, func(b *testing.B) sample {
				if !loaded {
					load(b)
				}
				server := testlake.Spawn(b, dir)
				defer server.Kill()
				peer.Do("VACUUM orders")
				return sample{readAll(b, server.Connect(), rows), readAll(b, peer, rows), peakMB(server)}
			})
		})
	}
	measure(b, "select_1", 1, target{4, "PostgreSQL"}, func(b *testing.B) sample {
		server := testlake.Spawn(b, b.TempDir())
		defer server.Kill()
		return sample{pgbench(b, testlake.URL(server.Address, lake.FirstRole)), pgbench(b, postgres.URL()), peakMB(server)}
	})
}

func copyIn(b *testing.B, c *testlake.Conn, using string, data io.ReaderAt, rows int) amount {
	c.Do("DROP TABLE IF EXISTS orders; " + createOrders + using)
	return took(timed(func() {
		tag, err := c.PgConn().CopyFrom(b.Context(), io.NewSectionReader(data, 0, 1<<62), "COPY orders FROM STDIN CSV")
		if err != nil || tag.RowsAffected() != int64(rows) {
			b.Fatalf("%s: %v", tag, err)
		}
	}))
}

// readAll has pgx receive every row, in the formats that it asks for by default.
func readAll(b *testing.B, c *testlake.Conn, want int) amount {
	return took(timed(func() {
		rows, err := c.Query(b.Context(), "SELECT * FROM orders")
		testlake.Must(b, err)
		got := 0
		for rows.Next() {
			got++
		}
		if rows.Err() != nil || got != want {
			b.Fatalf("%d rows: %v", got, rows.Err())
		}
	}))
}

var tpsLine = regexp.MustCompile(`tps = ([0-9.]+)`)

// pgbench returns the time of a prepared SELECT 1 from one client.
func pgbench(b *testing.B, url string) amount {
	script := filepath.Join(b.TempDir(), "select.sql")
	testlake.Must(b, os.WriteFile(script, []byte("SELECT 1;\n"), 0o600))
	output, err := exec.Command(testlake.Program(b, "pgbench"), "-n", "-M", "prepared", "-T", "2", "-f", script, url).CombinedOutput()
	match := tpsLine.FindSubmatch(output)
	if err != nil || match == nil {
		b.Fatalf("pgbench: %v\n%s", err, output)
	}
	rate, err := strconv.ParseFloat(string(match[1]), 64)
	testlake.Must(b, err)
	return took(time.Duration(float64(time.Second) / rate))
}

func writeOrders(b *testing.B, rows int) *os.File {
	file, err := os.Create(filepath.Join(b.TempDir(), "orders.csv"))
	testlake.Must(b, err)
	b.Cleanup(func() { _ = file.Close() })
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		at := time.Unix(1_700_000_000+int64(i), 0).UTC().Format("2006-01-02 15:04:05-07")
		fmt.Fprintf(w, "%d,%s,%d,%d.%02d,%.3f,order %x\n",
			i, at, random.IntN(50_000), random.IntN(1000), random.IntN(100), random.Float64()*50, random.Uint64())
	}
	testlake.Must(b, w.Flush())
	testlake.Must(b, file.Sync())
	return file
}
