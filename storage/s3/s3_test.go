package s3_test

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/cache"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/storage/storagetest"
)

func TestMain(m *testing.M) {
	s3test.Isolate()
	m.Run()
}

func TestConformance(t *testing.T) {
	s3test.Each(t, func(t *testing.T, server *s3test.Server) {
		storagetest.Run(t, func(t *testing.T) storage.Store { return cache.New(100).Wrap(server.Open(t, "a b+c/"+t.Name())) })
	})
}

func stageLarge(t *testing.T, store storage.Store) ([]storage.Upload, []byte) {
	t.Helper()
	content := bytes.Repeat([]byte("0123456789abcdefg"), 1<<20)
	path := filepath.Join(store.Scratch(), "large")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return []storage.Upload{{Path: path, Key: "large"}}, content
}

func TestUploadInParts(t *testing.T) {
	s3test.Each(t, func(t *testing.T, server *s3test.Server) {
		store := server.Open(t, "")
		uploads, content := stageLarge(t, store)
		if err := store.Put(t.Context(), uploads); err != nil {
			t.Fatal(err)
		}
		if got, err := store.Read(t.Context(), "large"); err != nil || !bytes.Equal(got, content) {
			t.Errorf("read back %d of %d bytes: %v", len(got), len(content), err)
		}
	})
}

func TestFailedUploadIsAborted(t *testing.T) {
	for _, how := range []string{"refused", "cancelled"} {
		server := s3test.Fake(t)
		ctx, cancel := context.WithCancel(t.Context())
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Get("partNumber") != "2" {
				next.ServeHTTP(w, r)
				return
			}
			if how == "cancelled" {
				cancel()
			}
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		})
		store := server.Open(t, "")
		uploads, _ := stageLarge(t, store)
		err := store.Put(ctx, uploads)
		cancel()
		open, listErr := server.Client.ListMultipartUploads(t.Context(), &awss3.ListMultipartUploadsInput{Bucket: new(s3test.Bucket)})
		if err == nil || listErr != nil || len(open.Uploads) > 0 || len(storagetest.Files(t, store, "")) > 0 {
			t.Errorf("%s: Put gave %v, and the open uploads are %v, %v", how, err, open, listErr)
		}
	}
}

func TestCreateWithoutConditionalWrites(t *testing.T) {
	server, conflicts := s3test.Fake(t), 2
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch conditional := r.Header.Get("If-None-Match") != ""; {
		case conditional && conflicts > 0:
			conflicts--
			s3test.Refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		case conditional:
			s3test.Refuse(w, http.StatusNotImplemented, "NotImplemented")
		default:
			next.ServeHTTP(w, r)
		}
	})
	store := server.Open(t, "")
	if first, second := store.Create(t.Context(), "m", nil), store.Create(t.Context(), "m", nil); first != nil || !errors.Is(second, fs.ErrExist) {
		t.Errorf("got %v, and then %v", first, second)
	}
}

// XML cannot carry these, and a batch would name the neighbour.
func TestDeleteOfControlCharacters(t *testing.T) {
	store := s3test.Fake(t).Open(t, "")
	storagetest.Fill(t, store, "a\x01", "a\uFFFD")
	if err := store.Delete(t.Context(), []storage.Key{"a\x01"})[0]; err != nil {
		t.Fatal(err)
	}
	if left := storagetest.Files(t, store, ""); !slices.Equal(left, []storage.Key{"a\uFFFD"}) {
		t.Errorf("left are %q", left)
	}
}

func TestCache(t *testing.T) {
	server := s3test.Fake(t)
	var downloads atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			downloads.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	store := cache.New(2).Wrap(server.Open(t, ""))
	storagetest.Fill(t, store, "a", "b", "c") // each holds its name
	fetch := func(keys string) func() {
		var objects []storage.Object
		for _, key := range keys {
			objects = append(objects, storage.Object{Key: storage.Key(key), Size: 1, Checksum: crc32.ChecksumIEEE([]byte{byte(key)})})
		}
		_, release, err := store.Fetch(t.Context(), objects)
		if err != nil {
			t.Error(err)
		}
		return release
	}
	want := func(when string, wantDownloads int64, wantFiles int) {
		t.Helper()
		if files, _ := os.ReadDir(store.Scratch()); downloads.Load() != wantDownloads || len(files) != wantFiles {
			t.Errorf("%s: %d downloads and %d files, want %d and %d", when, downloads.Load(), len(files), wantDownloads, wantFiles)
		}
	}
	var scans sync.WaitGroup
	for range 8 {
		scans.Go(func() { fetch("ab")() })
	}
	scans.Wait()
	want("after scans side by side", 2, 2)
	release := fetch("abc")
	want("during a scan that is larger than the cache", 3, 3)
	release()
	want("after it", 3, 2)
	release = fetch("c")
	store.Delete(t.Context(), []storage.Key{"b", "c"})
	want("when a file in use is deleted", 3, 1)
	release()
	want("after its scan", 3, 0)
	if _, _, err := store.Fetch(t.Context(), []storage.Object{{Key: "a", Size: 1, Checksum: 7}}); err == nil {
		t.Error("a wrong checksum passed")
	}
	want("after a wrong checksum", 4, 0)
}
