package bench

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
		return median(3, func() {
			testlake.Must(t, filepath.WalkDir(l.folder, func(_ string, entry fs.DirEntry, err error) error {
				if err == nil {
					_, err = entry.Info()
				}
				return err
			}))
		})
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

// plainCopy fills the incoming folder, and times a copy of it and one sync.
func plainCopy() baseline {
	return baseline{"copy", func(t testing.TB, l *standardLake) time.Duration {
		testlake.Must(t, os.MkdirAll(l.incoming, 0o700))
		testlake.Must(t, inParallel(2, l.files, func(file int) error {
			return os.WriteFile(filepath.Join(l.incoming, strconv.Itoa(file)+".parquet"), l.parquet, 0o600)
		}))
		syscall.Sync()
		to, began := t.TempDir(), time.Now()
		testlake.Must(t, os.CopyFS(to, os.DirFS(l.incoming)))
		syscall.Sync()
		return time.Since(began)
	}}
}

// median times some runs of work.
func median(runs int, work func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[runs/2]
}
