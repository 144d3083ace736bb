package lake

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// duplicateBatch bounds how many files must be in the cache at once.
const duplicateBatch = 64

// Duplicate gives some of a table's files a second name in their folders, and returns
// those paths. On one disk the two names share their bytes, and elsewhere they are copied.
func (tx *Tx) Duplicate(ctx context.Context, t *catalog.Table, files []catalog.File) (paths []string, err error) {
	for some := range slices.Chunk(files, duplicateBatch) {
		copies, err := tx.drafting(ctx, t, false, func(ctx context.Context, scratch string) ([]*draft, error) {
			defer tx.InnerLease()()
			sources, err := tx.fetch(ctx, t, some)
			if err != nil {
				return nil, err
			}
			drafts := make([]*draft, len(some))
			return drafts, InParallel(ctx, len(some), func(i int) (err error) {
				drafts[i], err = duplicate(some[i], sources[i], filepath.Join(scratch, strconv.Itoa(i)))
				return err
			})
		})
		if err != nil {
			return nil, err
		}
		for _, f := range copies {
			paths = append(paths, f.Path)
		}
	}
	return paths, nil
}

func duplicate(f catalog.File, source, target string) (*draft, error) {
	damaged := pgerr.New(pgerr.DataCorrupted, "file %d is not as it was written", f.ID).WithHint("metastore.verify(checksums => true) lists such files.")
	info, err := os.Lstat(source)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() != f.Size {
		return nil, damaged
	}
	if os.Link(source, target) != nil {
		if checksum, err := copyFile(source, target); err != nil {
			return nil, err
		} else if checksum != f.Checksum {
			return nil, damaged
		}
	}
	name, err := newPath(nil, nil)
	if err != nil {
		return nil, err
	}
	f.Path = path.Join(path.Dir(f.Path), name)
	return &draft{NewFile: catalog.NewFile{File: f}, local: target}, nil
}

func copyFile(source, target string) (checksum uint32, err error) {
	from, err := os.Open(source)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	_, checksum, err = Checksum(to, from)
	return checksum, errors.Join(err, to.Close())
}
