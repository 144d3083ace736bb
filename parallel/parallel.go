// Package parallel spreads a statement's work over goroutines. A panic in one of
// them goes on in the caller, where it ends the statement and not the process.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Each calls work for each number below n, at most limit at a time. The first
// error ends the context that work is given, and is returned. A call that was
// left out because ctx ended counts as failing with ctx.Err().
func Each(ctx context.Context, n, limit int, work func(context.Context, int) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var taken atomic.Int64
	var failure atomic.Pointer[error]
	var panicked atomic.Pointer[string]
	// Workers that last: a goroutine for each number costs as much as a stat.
	worker := func() {
		defer func() {
			if value := recover(); value != nil {
				panicked.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", value, debug.Stack())))
				stop()
			}
		}()
		for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
			err := running.Err()
			if err == nil {
				err = work(running, i)
			}
			if err != nil {
				failure.CompareAndSwap(nil, new(err))
				stop()
				return
			}
		}
	}
	var others sync.WaitGroup
	for range min(n, limit) - 1 {
		others.Go(worker)
	}
	worker()
	others.Wait()
	if report := panicked.Load(); report != nil {
		panic(*report)
	}
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
