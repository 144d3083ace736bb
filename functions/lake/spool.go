package lake

import (
	"os"
	"path/filepath"
	"strings"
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
func (s *Spool) Rows() string { return "FROM " + readParquet([]string{s.Name()}) }

// Remove closes and deletes the spool.
func (s *Spool) Remove() {
	_ = s.Close() // its contents are no longer wanted
	s.lake.removeScratch(s.Name())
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
