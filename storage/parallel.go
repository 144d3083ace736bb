package storage

import (
	"context"
	"sync"
	"sync/atomic"
)

// workers is how many system calls an operation keeps in flight. They wait
// for the disk, so the number of cores does not matter.
const workers = 32

// inParallel calls do for each item. The caller is one of the workers, so a
// single item starts no goroutine.
func inParallel[T any](items []T, do func(T)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
			do(items[i])
		}
	}
	var group sync.WaitGroup
	for range min(workers, len(items)) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
}

// untilFailure is inParallel that starts nothing more after an error or a
// cancellation, and returns the first.
func untilFailure[T any](ctx context.Context, items []T, do func(T) error) error {
	var first atomic.Pointer[error]
	inParallel(items, func(item T) {
		if first.Load() != nil {
			return
		}
		err := ctx.Err()
		if err == nil {
			err = do(item)
		}
		if err != nil {
			first.CompareAndSwap(nil, &err)
		}
	})
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}
