package bench

import (
	"flag"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

var commits = flag.Int("commits", 100_000, "the number of small commits after which they are timed again")

// BenchmarkCommits times commits of 100 rows: from one writer into a new table and
// after many, and then from several writers at once.
func BenchmarkCommits(b *testing.B) {
	const timedCommits, crowd = 500, 8
	var early, late, together, memory []sample
	for b.Loop() {
		server := testlake.Spawn(b, b.TempDir())
		w := newWriters(server, crowd)
		each := func(count, conns int) amount {
			var elapsed time.Duration
			for left := count; left > 0; left -= timedCommits {
				elapsed += w.commit(b, byValues, rowsPerFile, min(left, timedCommits), conns)
			}
			return took(elapsed / time.Duration(count))
		}
		first := each(timedCommits, 1)
		together = append(together, sample{each(max(*commits-timedCommits, timedCommits), crowd), first, peakMB(server)})
		early = append(early, sample{first, took(time.Second / 150), 0})
		late = append(late, sample{each(timedCommits, 1), first, peakMB(server)})
		memory = append(memory, sample{megabytes(peakMB(server)), megabytes(300), 0})
		server.Kill()
	}
	record(b, "commit", timedCommits, target{1, "150 a second"}, early...)
	record(b, "commit_later", *commits, target{1.25, "at first"}, late...)
	record(b, "commit_8_writers", *commits, target{0, "one writer"}, together...)
	record(b, "commit_memory", *commits, target{1, "limit"}, memory...)
}
