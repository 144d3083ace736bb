package lake

import (
	"context"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// discardWait is how long a rollback waits for S3, whose stalling may be the very
// reason for it. The removal then goes on alone.
const discardWait = 500 * time.Millisecond

// discard removes the files that a failed transaction wrote. What is left is an orphan.
func (l *Lake) discard(files []written) {
	var remote []written
	for _, w := range files {
		if w.store.bucket == nil {
			l.removeWritten(w)
		} else {
			remote = append(remote, w)
		}
	}
	if len(remote) == 0 {
		return
	}
	done := make(chan struct{})
	l.Go(func(context.Context) {
		defer close(done)
		l.removeWritten(remote...)
	})
	select {
	case <-done:
	case <-time.After(discardWait):
	}
}

func (l *Lake) removeWritten(files ...written) {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTime)
	defer cancel()
	for _, w := range files {
		if err := pgerr.Catch(l.Logger, func() error { return w.remove(ctx) }); err != nil {
			l.Logger.Warn("a rollback left files behind", "error", catalog.Redact(err.Error()))
		}
	}
}
