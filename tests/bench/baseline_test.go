package bench

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

// baseline is the plain work on files against which a workload is measured. It
// leaves the lake as it found it.
type baseline struct {
	target
	time func(testing.TB, *standardLake) time.Duration
}

// within is a target that is a time in itself.
func within(limit time.Duration) baseline {
	return baseline{target{1, "limit"}, func(testing.TB, *standardLake) time.Duration { return limit }}
}

// walk lists the lake's files, with a stat of each.
func walk(ratio float64) baseline {
	return baseline{target{ratio, "walk"}, func(t testing.TB, l *standardLake) time.Duration {
		return timed(func() {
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
func unlink(ratio float64) baseline {
	return baseline{target{ratio, "unlink"}, func(t testing.TB, l *standardLake) time.Duration {
		defer l.restoreFiles(t)
		return timed(func() {
			testlake.Must(t, inParallel(32, l.half(), func(file int) error { return syscall.Unlink(l.path(file)) }))
		})
	}}
}

// plainCopy fills the incoming folder, and times a copy of it and one sync.
func plainCopy(ratio float64) baseline {
	return baseline{target{ratio, "copy"}, func(t testing.TB, l *standardLake) time.Duration {
		testlake.Must(t, os.MkdirAll(l.incoming, 0o700))
		testlake.Must(t, inParallel(2, l.files, func(file int) error {
			return os.WriteFile(filepath.Join(l.incoming, strconv.Itoa(file)+".parquet"), l.parquet, 0o600)
		}))
		syncDisk(t)
		to := t.TempDir()
		return timed(func() {
			testlake.Must(t, os.CopyFS(to, os.DirFS(l.incoming)))
			syncDisk(t)
		})
	}}
}

// bareSum has a bare DuckDB sum a column of the same files.
func bareSum(ratio float64) baseline {
	return baseline{target{ratio, "DuckDB"}, func(t testing.TB, l *standardLake) time.Duration {
		paths := make([]string, l.files)
		for i := range paths {
			paths[i] = l.path(i)
		}
		engine, query := testlake.Engine(t), "SELECT sum(account) FROM read_parquet("+duck.Texts(paths)+")"
		return median(3, func() {
			_, err := engine.Int(context.Background(), query)
			testlake.Must(t, err)
		})
	}}
}
