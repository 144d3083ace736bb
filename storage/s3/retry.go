package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// defaultAttempts loses one request in 170 million to a store that fails 15% of them.
	defaultAttempts = 10
	firstPause      = 50 * time.Millisecond
	longestPause    = 2 * time.Second
)

// retry calls try until it succeeds, fails for good or has had its attempts, and
// returns its last error. It begins no attempt after ctx has ended.
//
// It stands in for the SDK's retries, which do not cover the body of a download,
// stop altogether when many requests fail, and cannot be ended without ending
// the request in flight.
func (s *Store) retry(ctx context.Context, try func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, min(2*pause, longestPause) {
		err := try()
		if err == nil || attempt >= s.attempts || !transient(err) {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return err
		}
	}
}

// transient reports whether another attempt may fare better.
func transient(err error) bool {
	if _, broken := errors.AsType[brokenError](err); broken {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		lookup, lookedUp := errors.AsType[*net.DNSError](err)
		return !untrusted && (!lookedUp || !lookup.IsNotFound)
	}
	switch code, status := errorCode(err), httpStatus(err); {
	case strings.HasPrefix(code, "SlowDown"), code == "InternalError", code == "ServiceUnavailable":
		return true // also for one key of a batch, which has no status
	case status == http.StatusConflict, status == http.StatusTooManyRequests:
		return true
	case status == 0:
		return false // the store was not asked, as when there are no credentials
	}
	return awsretry.IsErrorRetryables(awsretry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// send is retry for an operation whose input has no body, and whose answer the SDK reads whole.
func send[In, Out any](ctx context.Context, s *Store, operation func(context.Context, In, ...func(*s3.Options)) (Out, error), in In) (out Out, err error) {
	err = s.retry(ctx, func() error {
		out, err = operation(ctx, in)
		return err
	})
	return out, err
}
