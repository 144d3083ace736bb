// Package cache keeps the files that a store has fetched, for the next scan.
// That is safe because a data file never changes.
package cache

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

// Cache is a budget of local disk that several stores share. A file in use is
// never evicted, so a large scan overdraws the budget for as long as it runs.
type Cache struct {
	limit int64

	mu      sync.Mutex
	entries map[name]*entry
	idle    list.List // of the entries that nobody uses, least recently used first
	size    int64
}

type name struct {
	store *store
	key   storage.Key
}

type entry struct {
	name   name
	object storage.Object
	// filling is held by whoever is fetching the file, and guards path and release.
	filling chan struct{}
	filled  atomic.Bool
	path    string
	release func()

	users  int
	idleAt *list.Element
}

// New returns a cache of some bytes.
func New(limit int64) *Cache { return &Cache{limit: limit, entries: map[name]*entry{}} }

// Wrap returns a store that fetches through the cache.
func (c *Cache) Wrap(s storage.Store) storage.Store { return &store{Store: s, cache: c} }

type store struct {
	storage.Store
	cache *Cache
}

// fetches is how many missing files a scan fetches at a time.
const fetches = 16

func (s *store) Fetch(ctx context.Context, objects []storage.Object) ([]string, func(), error) {
	if slices.ContainsFunc(objects, func(o storage.Object) bool { return o.Size == 0 }) {
		return s.Store.Fetch(ctx, objects)
	}
	entries := s.cache.use(s, objects)
	release := sync.OnceFunc(func() { s.cache.leave(entries) })
	missing := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.filled.Load() })
	err := parallel.Each(ctx, len(missing), fetches, func(ctx context.Context, i int) error { return s.fill(ctx, missing[i]) })
	if err != nil {
		release()
		return nil, nil, err
	}
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = e.path
	}
	return paths, release, nil
}

// fill fetches a file, unless another scan gets there first.
func (s *store) fill(ctx context.Context, e *entry) error {
	select {
	case e.filling <- struct{}{}:
		defer func() { <-e.filling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if e.filled.Load() {
		return nil
	}
	paths, release, err := s.Store.Fetch(ctx, []storage.Object{e.object})
	if err == nil {
		e.path, e.release = paths[0], release
		e.filled.Store(true)
	}
	return err
}

// Delete removes the local copies too, so that what is erased is gone.
func (s *store) Delete(ctx context.Context, keys []storage.Key) []error {
	s.cache.mu.Lock()
	for _, key := range keys {
		if e := s.cache.entries[name{s, key}]; e != nil {
			s.cache.forget(e)
		}
	}
	s.cache.mu.Unlock()
	return s.Store.Delete(ctx, keys)
}

func (c *Cache) use(s *store, objects []storage.Object) []*entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := make([]*entry, len(objects))
	for i, object := range objects {
		e := c.entries[name{s, object.Key}]
		if e == nil {
			e = &entry{name: name{s, object.Key}, object: object, filling: make(chan struct{}, 1)}
			c.entries[e.name], c.size = e, c.size+e.object.Size
		} else if e.idleAt != nil {
			c.idle.Remove(e.idleAt)
			e.idleAt = nil
		}
		e.users++
		entries[i] = e
	}
	c.evict()
	return entries
}

func (c *Cache) leave(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range entries {
		switch e.users--; {
		case e.users > 0:
		case c.entries[e.name] == e && e.filled.Load():
			e.idleAt = c.idle.PushBack(e)
		default:
			c.forget(e)
		}
	}
	c.evict()
}

func (c *Cache) evict() {
	for c.size > c.limit && c.idle.Len() > 0 {
		oldest, _ := c.idle.Front().Value.(*entry)
		c.forget(oldest)
	}
}

// forget keeps later scans from finding an entry. Its file goes with its last user.
func (c *Cache) forget(e *entry) {
	if c.entries[e.name] == e {
		delete(c.entries, e.name)
	}
	if e.users > 0 {
		return
	}
	if c.size -= e.object.Size; e.idleAt != nil {
		c.idle.Remove(e.idleAt)
	}
	if e.filled.Load() {
		e.release()
	}
}
