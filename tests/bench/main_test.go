// Package bench times the real binary, over a real connection, and prints one
// table of figures at the end.
//
//	go test ./tests/bench -run '^$' -bench . -benchtime 3x -timeout 0
//
// Machines differ and are noisy, so most targets are ratios to a baseline that is
// timed just before the workload.
package bench

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

var fileCounts = flag.String("files", "10000,100000", "the numbers of data files in the standard lakes")

func TestMain(m *testing.M) {
	defer testlake.RemoveBinary()
	s3test.Isolate()
	m.Run()
	figures.print(os.Stdout)
}

// eachLake runs a benchmark on a standard lake of each size.
func eachLake(b *testing.B, run func(*testing.B, *standardLake)) {
	for count := range strings.SplitSeq(*fileCounts, ",") {
		files, err := strconv.Atoi(count)
		testlake.Must(b, err)
		b.Run(count, func(b *testing.B) { run(b, newStandardLake(b, files)) })
	}
}
