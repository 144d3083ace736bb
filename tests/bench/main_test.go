// Package bench times the real binary, over a real connection, on a large lake.
//
//	go test ./tests/bench -run '^$' -bench . -benchtime 1x -files 100000
//
// Machines differ and are noisy, so each workload is also reported as a ratio to
// a baseline that is timed just before it. To add one, add it to workloads.
package bench

import (
	"flag"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

var files = flag.Int("files", 10_000, "the number of data files in the lake")

func TestMain(m *testing.M) {
	defer testlake.RemoveBinary()
	m.Run()
}
