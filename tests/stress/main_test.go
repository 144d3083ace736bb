// Package stress tries the whole product under crashes, crowds and bad input.
package stress

import (
	"flag"
	"testing"

	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

var seed = flag.Uint64("seed", 1, "the seed of the random workloads")

func TestMain(m *testing.M) {
	defer testlake.RemoveBinary()
	s3test.Isolate()
	m.Run()
}

// parallelUnlessShort is for a test that gains nothing from the race detector.
func parallelUnlessShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short")
	}
	t.Parallel()
}
