package lake

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dredge/dredge/functions/internal/foreign"
)

const spoolPrefix = "dredge-spool-"

// Spool is a temporary Parquet file in the data folder, for a statement's input.
type Spool struct {
	*os.File
	lake *Lake
}

// NewSpool makes an empty spool.
func (l *Lake) NewSpool() (*Spool, error) {
	if err := l.CheckDisk(); err != nil {
		return nil, err
	}
	dir := filepath.Join(l.engineDir, spillFolder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, FileFailure(err)
	}
	file, err := os.CreateTemp(dir, spoolPrefix)
	if err != nil {
		return nil, FileFailure(err)
	}
	return &Spool{file, l}, nil
}

// Rows returns a query for what the spool holds.
func (s *Spool) Rows() string { return "FROM " + foreign.Read(s.Name()) }

// Fill copies input to the spool while the disk has room, and returns its size.
func (s *Spool) Fill(ctx context.Context, input io.Reader) (size int64, err error) {
	err = s.lake.withinRoom(ctx, filepath.Dir(s.Name()), false, func(ctx context.Context) (err error) {
		size, err = io.Copy(s.File, cancellable{ctx, input})
		return err
	})
	return size, err
}

// Remove closes and deletes the spool.
func (s *Spool) Remove() {
	_ = s.Close() // its contents are no longer wanted
	s.lake.removeScratch(s.Name())
}

// inSpill has work fill a new folder beside the spools, which stays until remove is called, unless work fails.
func (l *Lake) inSpill(ctx context.Context, work func(ctx context.Context, dir string) error) (remove func(), err error) {
	parent := filepath.Join(l.engineDir, spillFolder)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, FileFailure(err)
	}
	dir, err := os.MkdirTemp(parent, spoolPrefix)
	if err != nil {
		return nil, FileFailure(err)
	}
	if err := l.withinRoom(ctx, dir, false, func(ctx context.Context) error { return work(ctx, dir) }); err != nil {
		l.removeScratch(dir)
		return nil, FileFailure(err)
	}
	return func() { l.removeScratch(dir) }, nil
}

// clearSpools removes the spools that were in use when the last server died.
func (l *Lake) clearSpools() {
	dir := filepath.Join(l.dir, spillFolder)
	entries, _ := os.ReadDir(dir) // it need not exist
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), spoolPrefix) {
			l.removeScratch(filepath.Join(dir, entry.Name()))
		}
	}
}
