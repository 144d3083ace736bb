package s3_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/storage/storagetest"
)

// impatient opens a store that soon gives up on a stalled request.
func impatient(t *testing.T, server *s3test.Server) *s3.Store {
	t.Helper()
	store, err := s3.Open(s3.Config{
		Bucket: s3test.Bucket, Endpoint: server.URL, PathStyle: true, Scratch: t.TempDir(), StallTimeout: 200 * time.Millisecond,
	})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func numbered(n int) (keys []storage.Key) {
	for i := range n {
		keys = append(keys, storage.Key(fmt.Sprintf("%05d", i)))
	}
	return keys
}

// The cancellation comes while the store has the requests, and has yet to act on them.
func TestCancelledDeleteHearsOutItsRequests(t *testing.T) {
	for name, test := range map[string]struct {
		batches         bool
		keys, mostTried int
	}{"in batches": {true, 4100, 4000}, "singly": {false, 40, 16}} {
		t.Run(name, func(t *testing.T) {
			server, keys := s3test.Fake(t), numbered(test.keys)
			store, present := server.Open(t, ""), slices.Concat(keys[:20], keys[len(keys)-20:])
			storagetest.Fill(t, store, present...)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPost && !test.batches {
					s3test.Refuse(w, http.StatusNotImplemented, "NotImplemented")
					return
				}
				cancel()
				next.ServeHTTP(w, r)
			})
			outcomes := store.Delete(ctx, keys)
			left, tried := storagetest.Files(t, store, ""), 0
			for i, err := range outcomes {
				if err == nil {
					tried++
				}
				if err != nil && !errors.Is(err, context.Canceled) || slices.Contains(present, keys[i]) && slices.Contains(left, keys[i]) == (err == nil) {
					t.Fatalf("%s has the outcome %v, and left are %q", keys[i], err, left)
				}
			}
			if tried == 0 || tried > test.mostTried {
				t.Errorf("%d keys were deleted", tried)
			}
		})
	}
}

func TestCancelledDeleteIsNotTriedAgain(t *testing.T) {
	for cause, answer := range map[string]s3test.Interceptor{
		"SlowDown: injected": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			s3test.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
		},
		"SlowDown: this key": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprint(w, "<DeleteResult><Error><Key>a</Key><Code>SlowDown</Code><Message>this key</Message></Error></DeleteResult>")
		},
		"did not answer": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<DeleteResult/>") },
		"stalled": func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			<-r.Context().Done()
		},
	} {
		server := s3test.Fake(t)
		ctx, cancel := context.WithCancel(t.Context())
		var requests atomic.Int64
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			requests.Add(1)
			cancel()
			answer(w, r, next)
		})
		err := impatient(t, server).Delete(ctx, []storage.Key{"a"})[0]
		if err == nil || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), cause) || requests.Load() != 1 {
			t.Errorf("%s: %v, after %d requests", cause, err, requests.Load())
		}
	}
}
