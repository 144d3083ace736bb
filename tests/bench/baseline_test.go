package bench

import (
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

// baseline is the plain work on files against which a workload is measured. It
// leaves the lake as it found it.
type baseline struct {
	name string
	time func(testing.TB, *standardLake) time.Duration
}

// walk lists the lake's files, with a stat of each. It is short, and so the
// median of three.
func walk() baseline {
	return baseline{"walk", func(t testing.TB, l *standardLake) time.Duration {
		var times [3]time.Duration
		for i := range times {
			began := time.Now()
			testlake.Must(t, filepath.WalkDir(l.folder, func(_ string, entry fs.DirEntry, err error) error {
				if err == nil {
					_, err = entry.Info()
				}
				return err
			}))
			times[i] = time.Since(began)
		}
		slices.Sort(times[:])
		return times[1]
	}}
}

// unlink deletes the older half of the files, on 32 goroutines.
func unlink() baseline {
	return baseline{"unlink", func(t testing.TB, l *standardLake) time.Duration {
		defer l.restoreFiles(t)
		began := time.Now()
		testlake.Must(t, inParallel(32, l.half(), func(file int) error { return syscall.Unlink(l.path(file)) }))
		return time.Since(began)
	}}
}
