// Package faulty wraps a storage.Store so that a test can watch, delay or fail
// its calls beneath unchanged code.
package faulty

import (
	"context"
	"errors"
	"iter"

	"github.com/dredge/dredge/storage"
)

// Op names what a store is asked to do.
type Op string

// The operations. Most are a method of storage.Store, seen once with all its keys.
const (
	Put     Op = "put"
	Fetch   Op = "fetch"
	Read    Op = "read"
	Create  Op = "create"
	Replace Op = "replace"
	Prune   Op = "prune"
	// Stat is seen for each key.
	Stat Op = "stat"
	// Delete is seen for each key, in order, and each key is deleted before
	// the next is seen. An error is that key's outcome alone.
	Delete Op = "delete"
	// List is seen before and after the listed folder, and before each folder
	// under it. An error makes that folder unreadable.
	List Op = "list"
	// Entry is seen before a listing yields an entry.
	Entry Op = "entry"
)

// ErrHide is returned by a hook to leave an Entry or the content of a List's
// folder out of a listing.
var ErrHide = errors.New("hidden from the listing")

// Call is what a hook sees.
type Call struct {
	Op    Op
	Keys  []storage.Key
	After bool // the real call has been made, and succeeded
}

// Hook may block, and may be called concurrently. An error before the real
// call prevents it; an error after it is reported although the work was done.
type Hook func(ctx context.Context, call Call) error

// Wrap returns a store that consults hook around each call to inner.
func Wrap(inner storage.Store, hook Hook) storage.Store {
	return &store{Store: inner, hook: hook}
}

type store struct {
	storage.Store
	hook Hook
}

func (s *store) around(ctx context.Context, op Op, keys []storage.Key, do func() error) error {
	if err := s.hook(ctx, Call{Op: op, Keys: keys}); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return s.hook(ctx, Call{Op: op, Keys: keys, After: true})
}

func (s *store) Put(ctx context.Context, uploads []storage.Upload) error {
	keys := make([]storage.Key, len(uploads))
	for i, upload := range uploads {
		keys[i] = upload.Key
	}
	return s.around(ctx, Put, keys, func() error { return s.Store.Put(ctx, uploads) })
}

func (s *store) Fetch(ctx context.Context, objects []storage.Object) (paths []string, release func(), err error) {
	keys := make([]storage.Key, len(objects))
	for i, object := range objects {
		keys[i] = object.Key
	}
	fetched := false
	err = s.around(ctx, Fetch, keys, func() error {
		paths, release, err = s.Store.Fetch(ctx, objects)
		fetched = err == nil
		return err
	})
	if err != nil {
		if fetched {
			release()
		}
		return nil, nil, err
	}
	return paths, release, nil
}

func (s *store) Read(ctx context.Context, key storage.Key) (content []byte, err error) {
	err = s.around(ctx, Read, []storage.Key{key}, func() error {
		content, err = s.Store.Read(ctx, key)
		return err
	})
	if err != nil {
		return nil, err
	}
	return content, nil
}

func (s *store) Create(ctx context.Context, key storage.Key, content []byte) error {
	return s.around(ctx, Create, []storage.Key{key}, func() error { return s.Store.Create(ctx, key, content) })
}

func (s *store) Replace(ctx context.Context, key storage.Key, content []byte) error {
	return s.around(ctx, Replace, []storage.Key{key}, func() error { return s.Store.Replace(ctx, key, content) })
}

func (s *store) Stat(ctx context.Context, keys []storage.Key) ([]storage.Info, []error) {
	infos, outcomes := make([]storage.Info, len(keys)), make([]error, len(keys))
	for i, key := range keys {
		outcomes[i] = s.around(ctx, Stat, []storage.Key{key}, func() (err error) {
			infos[i], err = storage.Describe(ctx, s.Store, key)
			return err
		})
	}
	return infos, outcomes
}

func (s *store) Prune(ctx context.Context, folders []storage.Key) error {
	return s.around(ctx, Prune, folders, func() error { return s.Store.Prune(ctx, folders) })
}

func (s *store) Delete(ctx context.Context, keys []storage.Key) []error {
	outcomes := make([]error, len(keys))
	for i, key := range keys {
		one := []storage.Key{key}
		outcomes[i] = s.around(ctx, Delete, one, func() error { return s.Store.Delete(ctx, one)[0] })
	}
	return outcomes
}

func (s *store) List(ctx context.Context, top storage.Key) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		stopped := false
		report := func(entry storage.Entry, err error) {
			stopped = stopped || !errors.Is(err, ErrHide) && !yield(entry, err)
		}
		passes := func(folder storage.Key, after bool) bool {
			err := s.hook(ctx, Call{Op: List, Keys: []storage.Key{folder}, After: after})
			if err != nil {
				report(storage.Entry{Key: folder, Kind: storage.Folder}, err)
			}
			return err == nil
		}
		// Folders are worked out from keys, because a store need not report them.
		known := map[storage.Key]bool{top: true, "": true}
		var readable func(storage.Key) bool
		readable = func(folder storage.Key) bool {
			if _, ok := known[folder]; !ok {
				known[folder] = readable(folder.Dir()) && passes(folder, false)
			}
			return known[folder]
		}

		if !passes(top, false) {
			return
		}
		for entry, err := range s.Store.List(ctx, top) {
			if err != nil {
				report(entry, err)
			} else if readable(entry.Key.Dir()) {
				report(entry, s.hook(ctx, Call{Op: Entry, Keys: []storage.Key{entry.Key}}))
				if entry.Kind == storage.Folder {
					readable(entry.Key) // so that an empty folder can fail too
				}
			}
			if stopped {
				return
			}
		}
		passes(top, true)
	}
}
