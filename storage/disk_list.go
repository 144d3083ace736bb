package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
)

// listBatch is how many names a listing holds for each level of folders.
const listBatch = 1024

// List implements Store. It reads names only, so no entry has an Info. A
// folder comes before its content. A missing root is an error, not empty.
func (d *Disk) List(ctx context.Context, key Key) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		l := listing{disk: d, yield: yield}
		if key != "" && !key.Valid() {
			l.fail(key, ErrInvalidKey)
			return
		}
		root, err := d.openRoot(ctx)
		if err != nil {
			l.fail(key, err)
			return
		}
		defer root.close()
		l.walk(ctx, root, key, key)
	}
}

// listing is one run of List. Its methods report whether to go on.
type listing struct {
	disk  *Disk
	yield func(Entry, error) bool
}

func (l listing) fail(key Key, err error) bool {
	return l.yield(Entry{Key: key, Kind: Folder}, l.disk.failure("list", key, err))
}

// walk lists the folder key, which lies at relative under parent.
func (l listing) walk(ctx context.Context, parent folder, relative, key Key) bool {
	current, err := parent.descend(relative, folder.child)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || l.fail(key, err)
	}
	file := os.NewFile(uintptr(current), l.disk.URI(key))
	defer file.Close()
	for {
		if err := ctx.Err(); err != nil {
			l.fail(key, err)
			return false
		}
		batch, err := file.ReadDir(listBatch)
		for _, found := range batch {
			entry := Entry{Key: key.Join(found.Name()), Kind: kindOf(found)}
			if !l.yield(entry, nil) || entry.Kind == Folder && !l.walk(ctx, current, Key(found.Name()), entry.Key) {
				return false
			}
		}
		if err != nil {
			// A folder that is pruned while it is open reads as missing.
			return errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || l.fail(key, err)
		}
	}
}

func kindOf(found fs.DirEntry) EntryKind {
	switch {
	case !validSegment(found.Name()):
		return Other
	case found.Type().IsRegular():
		return File
	case found.IsDir():
		return Folder
	default:
		return Other
	}
}
