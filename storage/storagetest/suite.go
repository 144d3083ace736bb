// Package storagetest checks that a storage.Store keeps its contract. It asks
// for nothing that an object store without folders cannot give.
package storagetest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/dredge/dredge/storage"
)

// Run runs the suite. Each call of open returns a new, empty store, which Run closes.
func Run(t *testing.T, open func(t *testing.T) storage.Store) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, storage.Store)
	}{
		{"PutAndFetch", putAndFetch},
		{"CreateAndReplace", createAndReplace},
		{"OneCreateWins", oneCreateWins},
		{"Missing", missing},
		{"List", list},
		{"Delete", deleteMany},
		{"Prune", prune},
		{"InvalidKeys", invalidKeys},
		{"Cancelled", cancelled},
		{"CancelledDelete", cancelledDelete},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := open(t)
			test.run(t, store)
			must(t, store.Close())
		})
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantContent(t *testing.T, store storage.Store, key storage.Key, want string) {
	t.Helper()
	if got, err := store.Read(t.Context(), key); err != nil || string(got) != want {
		t.Errorf("Read(%q) = %q, %v; want %q", key, got, err, want)
	}
}

func wantFiles(t *testing.T, store storage.Store, folder storage.Key, want ...storage.Key) {
	t.Helper()
	if got := Files(t, store, folder); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("files under %q are %q, want %q", folder, got, want)
	}
}

func putAndFetch(t *testing.T, store storage.Store) {
	keys := []storage.Key{"t/a b", "t/a%20b", "t/a+b", "t/a[1]", "t/*", "t/é", "t/a&<b>?#"}
	for _, value := range []string{"a b", "a%20b", "a+b", "a/b", "a[1]", "*", "007", "..", "é", ""} {
		keys = append(keys, storage.Key("t").Join("k="+storage.Escape(value), "f"))
	}
	uploads := stageAll(t, store, keys...)
	must(t, store.Put(t.Context(), uploads))
	must(t, store.Put(t.Context(), nil))
	wantFiles(t, store, "t", keys...)

	var objects []storage.Object
	for _, key := range keys {
		objects = append(objects, storage.Object{Key: key, Size: int64(len(key)), Checksum: crc32.ChecksumIEEE([]byte(key))})
	}
	paths, release, err := store.Fetch(t.Context(), objects)
	must(t, err)
	for i, key := range keys {
		if got, err := os.ReadFile(paths[i]); err != nil || string(got) != string(key) {
			t.Errorf("fetched %q holds %q, %v", key, got, err)
		}
		if info, err := storage.Describe(t.Context(), store, key); err != nil || info.Size != int64(len(key)) || info.Modified.IsZero() {
			t.Errorf("Stat(%q) = %+v, %v", key, info, err)
		}
		_, err := os.Lstat(uploads[i].Path)
		wantError(t, "the local file after Put", err, fs.ErrNotExist)
	}
	release()
	must(t, errors.Join(store.Delete(t.Context(), keys)...))
	wantFiles(t, store, "t")
}

func createAndReplace(t *testing.T, store storage.Store) {
	ctx := t.Context()
	for _, key := range []storage.Key{"marker", "a/b/marker"} {
		must(t, store.Create(ctx, key, []byte("first")))
		wantError(t, "a second Create", store.Create(ctx, key, []byte("second")), fs.ErrExist)
		wantContent(t, store, key, "first")
		must(t, store.Replace(ctx, key, []byte("x")))
		wantContent(t, store, key, "x")
	}
	must(t, store.Replace(ctx, "new/empty", nil))
	wantContent(t, store, "new/empty", "")
	wantFiles(t, store, "", "marker", "a/b/marker", "new/empty")
}

func oneCreateWins(t *testing.T, store storage.Store) {
	outcomes := make([]error, 8)
	var group sync.WaitGroup
	for i := range outcomes {
		group.Go(func() { outcomes[i] = store.Create(t.Context(), "a/marker", fmt.Append(nil, i)) })
	}
	group.Wait()
	winner := slices.Index(outcomes, nil)
	wantContent(t, store, "a/marker", fmt.Sprint(winner))
	for i, err := range outcomes {
		if i != winner {
			wantError(t, "a losing Create", err, fs.ErrExist)
		}
	}
}

func missing(t *testing.T, store storage.Store) {
	Fill(t, store, "t/f")
	for _, key := range []storage.Key{"f", "t/g", "u/v/f"} {
		_, err := store.Read(t.Context(), key)
		wantError(t, "Read", err, fs.ErrNotExist)
		_, err = storage.Describe(t.Context(), store, key)
		wantError(t, "Stat", err, fs.ErrNotExist)
		if err := store.Delete(t.Context(), []storage.Key{key})[0]; err != nil {
			wantError(t, "Delete", err, fs.ErrNotExist)
		}
		wantFiles(t, store, key)
	}
	if _, err := storage.Describe(t.Context(), store, "t"); err == nil {
		t.Error("Stat took a folder for an object")
	}
	if err := store.Put(t.Context(), []storage.Upload{{Path: store.Scratch() + "/absent", Key: "t/g"}}); err == nil {
		t.Error("Put of a missing local file succeeded")
	}
	wantFiles(t, store, "", "t/f")
}

func list(t *testing.T, store storage.Store) {
	keys := []storage.Key{"s/t/f", "s/t/a/b/f", "s/t2/f", "s/t_backup/f", "s/t.f", "f"}
	Fill(t, store, keys...)
	wantFiles(t, store, "", keys...)
	wantFiles(t, store, "s/t", keys[:2]...)
	for entry, err := range store.List(t.Context(), "s") {
		must(t, err)
		if entry.Kind == storage.File && entry.Info != nil && entry.Info.Size != int64(len(entry.Key)) {
			t.Errorf("%q is listed with size %d", entry.Key, entry.Info.Size)
		}
		if entry.Key == "s/t/a/b/f" {
			break // a listing that went on would panic
		}
	}
}

func deleteMany(t *testing.T, store storage.Store) {
	var keys []storage.Key
	for i := range 1100 { // more than a page of a listing, or a batch of deletes
		keys = append(keys, storage.Key(fmt.Sprintf("t/%d/%d", i/1050, i)))
	}
	Fill(t, store, keys...)
	wantFiles(t, store, "t", keys...)
	outcomes := store.Delete(t.Context(), keys[1:])
	if len(outcomes) != len(keys)-1 {
		t.Fatalf("%d outcomes for %d keys", len(outcomes), len(keys)-1)
	}
	must(t, errors.Join(outcomes...))
	wantFiles(t, store, "t", keys[0])
	if outcomes := store.Delete(t.Context(), nil); len(outcomes) != 0 {
		t.Errorf("outcomes for no keys: %v", outcomes)
	}
}

func prune(t *testing.T, store storage.Store) {
	Fill(t, store, "s/t/a/f", "s/t/b/f", "s/u/f")
	must(t, errors.Join(store.Delete(t.Context(), []storage.Key{"s/t/a/f", "s/t/b/f"})...))
	must(t, store.Prune(t.Context(), []storage.Key{"s/t/a", "s/t/b", "s/u", "s/u/f", "absent/x", ""}))
	wantFiles(t, store, "", "s/u/f")
	for entry, err := range store.List(t.Context(), "s") {
		if err != nil || entry.Key != "s/u" && entry.Key != "s/u/f" {
			t.Errorf("after Prune: %q, %v", entry.Key, err)
		}
	}
}

// attempts tries each operation on a key, and returns the errors by name.
func attempts(ctx context.Context, t *testing.T, store storage.Store, key storage.Key) map[string]error {
	uploads := stageAll(t, store, key)
	defer func() { must(t, os.RemoveAll(uploads[0].Path)) }()
	errs := map[string]error{
		"Put":     store.Put(ctx, uploads),
		"Create":  store.Create(ctx, key, nil),
		"Replace": store.Replace(ctx, key, nil),
		"Delete":  store.Delete(ctx, []storage.Key{key})[0],
		"List":    nil,
	}
	_, errs["Read"] = store.Read(ctx, key)
	_, errs["Stat"] = storage.Describe(ctx, store, key)
	for _, err := range store.List(ctx, key) {
		errs["List"] = err
	}
	return errs
}

func invalidKeys(t *testing.T, store storage.Store) {
	Fill(t, store, "t/f", "t/g")
	for _, key := range []storage.Key{"", ".", "..", "/t/f", "t/f/", "t//f", "t/./f", "t/../t/f", "t/f\x00", "t/\xff"} {
		errs := attempts(t.Context(), t, store, key)
		_, _, errs["Fetch"] = store.Fetch(t.Context(), []storage.Object{{Key: key}})
		if key == "" {
			delete(errs, "List") // the root is a folder
		} else {
			errs["Prune"] = store.Prune(t.Context(), []storage.Key{key})
		}
		for op, err := range errs {
			wantError(t, fmt.Sprintf("%s(%q)", op, key), err, storage.ErrInvalidKey)
		}
	}
	outcomes := store.Delete(t.Context(), []storage.Key{"t//f", "t/g"})
	wantError(t, "an invalid key in a batch", outcomes[0], storage.ErrInvalidKey)
	must(t, outcomes[1])
	wantFiles(t, store, "", "t/f")
}

func cancelled(t *testing.T, store storage.Store) {
	Fill(t, store, "t/f")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for op, err := range attempts(ctx, t, store, "t/f") {
		wantError(t, op, err, context.Canceled)
	}
	wantContent(t, store, "t/f", "t/f")
}

// cancelledDelete cancels as soon as one object has gone. Wherever that finds the
// store, its outcomes must be the truth.
func cancelledDelete(t *testing.T, store storage.Store) {
	var keys []storage.Key
	for i := range 300 {
		keys = append(keys, storage.Key(fmt.Sprintf("t/%d", i)))
	}
	Fill(t, store, keys...)
	ctx, cancel := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		for err := error(nil); err == nil; {
			_, err = storage.Describe(ctx, store, keys[0])
		}
	})
	outcomes := store.Delete(ctx, keys)
	cancel()
	watcher.Wait()
	var untried []storage.Key
	for i, err := range outcomes {
		if err != nil {
			wantError(t, "an outcome", err, context.Canceled)
			untried = append(untried, keys[i])
		}
	}
	wantFiles(t, store, "t", untried...)
}
