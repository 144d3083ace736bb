package bench

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// BenchmarkScale expires and sweeps half of a catalog of N files and snapshots, and
// of one ten times as large, while another connection commits. The files are in the
// catalog only, so this is the catalog's share of the work.
func BenchmarkScale(b *testing.B) {
	for _, n := range []int{*files, 10 * *files} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			l := newStandardLake(b, n)
			l.restoreCatalog(b, onlyLoads)
			server := testlake.Spawn(b, l.dir)
			c, other := server.Connect(), server.Connect()
			other.Do("CREATE TABLE small (n int) USING parquet")
			stop, commits := make(chan struct{}), make(chan int)
			go func() {
				for count := 0; ; count++ {
					select {
					case <-stop:
						commits <- count
						return
					default:
					}
					if _, err := other.Try("INSERT INTO small VALUES (1)"); err != nil {
						b.Error(err)
					}
				}
			}()
			for _, step := range [][2]string{
				{"expire", fmt.Sprintf("SELECT metastore.expire_snapshot(%s, 'events')", l.loadedAt(l.half()))},
				// The other connection's statement of the moment may hold the files back once.
				{"sweep", "SELECT pg_sleep(0.2); SELECT metastore.delete_expired_files('events')"},
			} {
				b.ReportMetric(median(1, func() { c.Want(strconv.Itoa(l.half()), step[1]) }).Seconds(), "s-"+step[0])
			}
			close(stop)
			b.ReportMetric(float64(<-commits), "commits-meanwhile")
			b.ReportMetric(peakMB(server.Process.Pid), "peak-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
