package storagetest

import (
	"os"
	"slices"
	"testing"

	"github.com/dredge/dredge/storage"
)

// Stage writes a file in the store's scratch folder, whose content is its key.
func Stage(store storage.Store, key storage.Key) (storage.Upload, error) {
	if err := os.Mkdir(store.Scratch(), 0o700); err != nil && !os.IsExist(err) {
		return storage.Upload{}, err
	}
	f, err := os.CreateTemp(store.Scratch(), "upload")
	if err != nil {
		return storage.Upload{}, err
	}
	if _, err := f.WriteString(string(key)); err != nil {
		f.Close()
		return storage.Upload{}, err
	}
	return storage.Upload{Path: f.Name(), Key: key}, f.Close()
}

// Fill puts objects whose content is their key.
func Fill(t testing.TB, store storage.Store, keys ...storage.Key) {
	t.Helper()
	must(t, store.Put(t.Context(), stageAll(t, store, keys...)))
}

// Files returns the sorted keys of the objects under a folder.
func Files(t testing.TB, store storage.Store, folder storage.Key) []storage.Key {
	t.Helper()
	var keys []storage.Key
	for entry, err := range store.List(t.Context(), folder) {
		must(t, err)
		if entry.Kind == storage.File {
			keys = append(keys, entry.Key)
		}
	}
	slices.Sort(keys)
	return keys
}

func stageAll(t testing.TB, store storage.Store, keys ...storage.Key) []storage.Upload {
	t.Helper()
	uploads := make([]storage.Upload, len(keys))
	for i, key := range keys {
		var err error
		uploads[i], err = Stage(store, key)
		must(t, err)
	}
	return uploads
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
