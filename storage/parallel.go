package storage

import (
	"context"

	"github.com/dredge/dredge/parallel"
)

// workers is how many system calls an operation keeps in flight. They wait
// for the disk, so the number of cores does not matter.
const workers = 32

// inParallel calls do for each item.
func inParallel[T any](items []T, do func(T)) {
	_ = untilFailure(context.Background(), items, func(item T) error { // nothing can fail
		do(item)
		return nil
	})
}

// untilFailure is inParallel that starts nothing more after an error or a
// cancellation, and returns the first.
func untilFailure[T any](ctx context.Context, items []T, do func(T) error) error {
	return parallel.Each(ctx, len(items), workers, func(_ context.Context, i int) error { return do(items[i]) })
}
