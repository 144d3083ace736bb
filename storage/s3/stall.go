package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// DefaultStallTimeout is the default of Config.StallTimeout.
const DefaultStallTimeout = 20 * time.Second

// postPatience multiplies the timeout for a POST: a store works for a long time
// on deleting a thousand keys, or on joining the parts of an upload.
const postPatience = 3

// brokenError says that a request did not get its whole answer. The store may
// have carried it out all the same.
type brokenError struct{ cause error }

func (b brokenError) Error() string { return b.cause.Error() }
func (b brokenError) Unwrap() error { return b.cause }

// watchedClient ends a request that stops moving, in either direction. It sets
// no limit on one that moves, since a file can be of any size.
type watchedClient struct {
	client  s3.HTTPClient
	timeout time.Duration
}

func (c watchedClient) Do(request *http.Request) (*http.Response, error) {
	timeout := c.timeout
	if request.Method == http.MethodPost {
		timeout *= postPatience
	}
	w := newWatch(request.Context(), timeout)
	request = request.Clone(w.ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, w}
	}
	response, err := c.client.Do(request)
	if err != nil {
		defer w.end()
		return nil, w.broken(err)
	}
	response.Body = receivedBody{response.Body, w}
	return response, nil
}

// watch is the timer of one request.
type watch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func newWatch(ctx context.Context, timeout time.Duration) *watch {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("the store stalled for %v", timeout)) })
	return &watch{ctx: ctx, cancel: cancel, timer: timer, timeout: timeout}
}

func (w *watch) restart() { w.timer.Reset(w.timeout) }

func (w *watch) end() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watch) broken(err error) error {
	if w.ctx.Err() != nil {
		err = context.Cause(w.ctx)
	} else if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err // without the URL, which has the key in a spelling that no redaction finds
	}
	return brokenError{err}
}

type sentBody struct {
	io.ReadCloser
	watch *watch
}

func (b sentBody) Read(p []byte) (int, error) {
	defer b.watch.restart()
	return b.ReadCloser.Read(p)
}

type receivedBody struct {
	io.ReadCloser
	watch *watch
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.watch.restart()
	defer b.watch.timer.Stop() // a slow local disk is not the store's fault
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.watch.broken(err)
	}
	return n, err
}

func (b receivedBody) Close() error {
	defer b.watch.end()
	return b.ReadCloser.Close()
}
