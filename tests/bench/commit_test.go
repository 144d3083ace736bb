package bench

import (
	"flag"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

var commits = flag.Int("commits", 10_000, "the number of small commits after which they are timed again")

// BenchmarkCommits times commits of 100 rows: from one writer into a new table and
// after many, and then from several writers at once.
func BenchmarkCommits(b *testing.B) {
	const timedCommits, writers = 500, 8
	var early, late, together []sample
	for b.Loop() {
		server := testlake.Spawn(b, b.TempDir())
		conns := make([]*testlake.Conn, writers)
		for i := range conns {
			conns[i] = server.Connect()
		}
		conns[0].Do(createEvents, "events")
		done := 0
		each := func(count, writers int) amount {
			elapsed := timed(func() {
				testlake.Must(b, inParallel(writers, count, func(i int) error {
					_, err := conns[i%writers].Try(loadEvents, "events", (done+i)*rowsPerFile)
					return err
				}))
			})
			done += count
			return took(elapsed / time.Duration(count))
		}
		first := each(timedCommits, 1)
		together = append(together, sample{each(max(*commits-done, timedCommits), writers), first, peakMB(server)})
		early = append(early, sample{first, took(time.Second / 150), 0})
		late = append(late, sample{each(timedCommits, 1), first, peakMB(server)})
		server.Kill()
	}
	record(b, "commit", timedCommits, target{1, "150 a second"}, early...)
	record(b, "commit_later", *commits, target{1.25, "at first"}, late...)
	record(b, "commit_8_writers", *commits, target{0, "one writer"}, together...)
}
