package s3_test

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/storage/storagetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sendHalf carries a request out, and sends the first half of the answer's body. Of
// an answer without one it sends nothing.
func sendHalf(w http.ResponseWriter, r *http.Request, next http.Handler) {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	if body := answer.Body.Bytes(); len(body) > 0 && r.Method != http.MethodHead {
		maps.Copy(w.Header(), answer.Header())
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
	}
}

var troubles = map[string]s3test.Interceptor{
	"SlowDown": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		s3test.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
	},
	"a proxy's error":         func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) },
	"a reset before the work": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	"a lost answer": func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	},
	"a reset in the answer": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sendHalf(w, r, next)
		panic(http.ErrAbortHandler)
	},
	"a stall in the answer": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sendHalf(w, r, next)
		<-r.Context().Done()
	},
}

// firstAttempts troubles each request the first time that it is seen.
func firstAttempts(trouble s3test.Interceptor) s3test.Interceptor {
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path+"?"+r.URL.RawQuery, true); again {
			next.ServeHTTP(w, r)
		} else {
			trouble(w, r, next)
		}
	}
}

// useEverything sends each kind of request, and checks what comes of it.
func useEverything(t *testing.T, store storage.Store) {
	t.Helper()
	ctx := t.Context()
	must(t, store.Create(ctx, "marker", []byte("mine")))
	if err := store.Create(ctx, "marker", []byte("mine")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create gave %v", err)
	}
	uploads, content := stageLarge(t, store)
	must(t, store.Put(ctx, uploads))
	storagetest.Fill(t, store, "a b", "single\x01")
	paths, release, err := store.Fetch(ctx, []storage.Object{{Key: "large", Size: int64(len(content)), Checksum: crc32.ChecksumIEEE(content)}})
	must(t, err)
	defer release()
	if got, err := os.ReadFile(paths[0]); err != nil || !bytes.Equal(got, content) {
		t.Errorf("fetched %d of %d bytes: %v", len(got), len(content), err)
	}
	if got, err := store.Read(ctx, "a b"); err != nil || string(got) != "a b" {
		t.Errorf("read %q, %v", got, err)
	}
	if info, err := storage.Describe(ctx, store, "a b"); err != nil || info.Size != 3 {
		t.Errorf("Stat gave %v, %v", info, err)
	}
	must(t, errors.Join(store.Delete(ctx, []storage.Key{"a b", "large", "single\x01"})...))
	if left := storagetest.Files(t, store, ""); !slices.Equal(left, []storage.Key{"marker"}) {
		t.Errorf("left are %q", left)
	}
}

func TestEveryRequestOutlastsEveryTrouble(t *testing.T) {
	// A busy machine makes stalls of its own.
	t.Setenv("AWS_MAX_ATTEMPTS", "")
	for name, trouble := range troubles {
		t.Run(name, func(t *testing.T) {
			server := s3test.Fake(t)
			server.Intercept(firstAttempts(trouble))
			store := server.Open(t, "")
			if strings.Contains(name, "stall") {
				store = impatient(t, server)
			}
			useEverything(t, store)
			if _, err := store.Versioned(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

// So many requests would use up the SDK's allowance of retries.
func TestSteadyThrottling(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "")
	server, random := s3test.Fake(t), rand.New(rand.NewPCG(1, 1))
	var mu sync.Mutex
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		throttled := random.IntN(100) < 15
		mu.Unlock()
		if throttled {
			troubles["SlowDown"](w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	store, keys := server.Open(t, ""), numbered(1000)
	storagetest.Fill(t, store, keys...)
	_, outcomes := store.Stat(t.Context(), keys)
	must(t, errors.Join(outcomes...))
}

func TestLostAnswerDoesNotWinAnothersKey(t *testing.T) {
	server := s3test.Fake(t)
	var lost atomic.Bool
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && !lost.Swap(true) {
			_ = server.Open(t, "").Replace(r.Context(), "marker", []byte("theirs"))
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	if err := server.Open(t, "").Create(t.Context(), "marker", []byte("mine")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
}

func TestVanishedUploadFails(t *testing.T) {
	server := s3test.Fake(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
			s3test.Refuse(w, http.StatusNotFound, "NoSuchUpload")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	store := server.Open(t, "")
	uploads, _ := stageLarge(t, store)
	if err := store.Put(t.Context(), uploads); err == nil || !strings.Contains(err.Error(), "NoSuchUpload") {
		t.Errorf("got %v", err)
	}
}

// The store takes no byte of a write, and answers no abort.
func TestStalledWrite(t *testing.T) {
	server, over := s3test.Fake(t), make(chan struct{})
	defer close(over)
	ctx, cancel := context.WithCancel(t.Context())
	var aborting atomic.Pointer[http.Request]
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.Method {
		case http.MethodPost:
			next.ServeHTTP(w, r)
			return
		case http.MethodDelete:
			aborting.Store(r)
		}
		cancel()
		<-over
	})
	store := server.Open(t, "")
	uploads, content := stageLarge(t, store)
	if err := store.Put(ctx, uploads); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Put gave %v", err)
	}
	for aborting.Load() == nil {
		time.Sleep(time.Millisecond)
	}
	abort := aborting.Load().Context()
	if abort.Err() != nil {
		t.Error("Put waited until the abort had failed")
	}
	must(t, store.Close())
	<-abort.Done()

	if err := impatient(t, server).Replace(t.Context(), "large", content); err == nil || !strings.Contains(err.Error(), "stalled") {
		t.Errorf("a stalled write gave %v", err)
	}
}

func TestSlowAnswerIsNoStall(t *testing.T) {
	server := s3test.Fake(t)
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for range 50 {
			_, _ = io.WriteString(w, "x")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(10 * time.Millisecond)
		}
	})
	if got, err := impatient(t, server).Read(t.Context(), "a"); err != nil || len(got) != 50 {
		t.Errorf("read %q, %v", got, err)
	}
}

// An erasure finds a partition value in a record only as its key spells it, and a URL spells it otherwise.
func TestErrorsSpellAKeyOneWay(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	const key = "t/email=marker/f"
	for name, trouble := range troubles {
		if strings.Contains(name, "stall") {
			continue
		}
		server := s3test.Fake(t)
		store := server.Open(t, "")
		storagetest.Fill(t, store, key)
		server.Intercept(trouble)
		_, readErr := store.Read(t.Context(), key)
		_, outcomes := store.Stat(t.Context(), []storage.Key{key})
		err := errors.Join(readErr, outcomes[0], store.Replace(t.Context(), key, nil))
		if err == nil || strings.Contains(strings.ReplaceAll(err.Error(), key, ""), "marker") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
