package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dredge/dredge/storage"
)

// Restore takes over the copies that an earlier process left in some scratch folders,
// as far as they fit. It must come before the first Fetch.
//
// If there are any, it calls wanted, which is to call keep for each object that may
// still be read. Every other copy is removed, even if wanted fails.
func (c *Cache) Restore(folders []string, wanted func(keep func(storage.Store, storage.Object)) error) error {
	left, err := findCopies(folders)
	if len(left) == 0 {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var kept []*entry
	err = errors.Join(err, wanted(func(s storage.Store, object storage.Object) {
		name := nameOf(s, object.Key)
		stem := name.stem()
		if len(left[stem]) == 0 || c.entries[name] != nil {
			return
		}
		path := left[stem][0]
		info, err := os.Lstat(string(path))
		if err != nil || info.Size() != object.Size {
			return
		}
		left[stem] = left[stem][1:]
		e := c.add(name, object, path)
		e.touched = info.ModTime()
		kept = append(kept, e)
	}))
	for _, paths := range left {
		for _, path := range paths {
			err = errors.Join(err, path.remove())
		}
	}
	slices.SortFunc(kept, func(a, b *entry) int { return a.touched.Compare(b.touched) })
	for _, e := range kept {
		e.idleAt = c.idle.PushBack(e)
	}
	c.evict()
	return err
}

// findCopies returns the copies in some folders, by their stems.
func findCopies(folders []string) (copies map[string][]copyPath, failure error) {
	copies = map[string][]copyPath{}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		files, err := os.ReadDir(folder)
		if !errors.Is(err, fs.ErrNotExist) {
			failure = errors.Join(failure, err)
		}
		for _, file := range files {
			if strings.HasPrefix(file.Name(), copyPrefix) {
				path := copyPath(filepath.Join(folder, file.Name()))
				copies[path.stem()] = append(copies[path.stem()], path)
			}
		}
	}
	return copies, failure
}
