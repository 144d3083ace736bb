package lake

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/dredge/dredge/pgerr"
)

// Backup writes a copy of the catalog to a new file, and returns its size.
func (tx *Tx) Backup(ctx context.Context, path string) (size int64, err error) {
	if !tx.Lone {
		return 0, pgerr.New(pgerr.ActiveTransaction, "metastore.backup cannot run inside a transaction block")
	}
	if _, err := os.Lstat(path); err == nil {
		return 0, pgerr.New(pgerr.DuplicateFile, "%q already exists", path).WithHint("A backup never replaces a file.")
	}
	err = tx.WriteFile(path, func(temporary string) error {
		defer tx.Lake.removeScratch(temporary + ".wal")
		alias, err := tx.Lake.aliases.of(temporary)
		if err != nil {
			return err
		}
		if err := tx.Lake.Catalog.Backup(ctx, alias); err != nil {
			return err
		}
		info, err := os.Stat(temporary)
		if err != nil {
			return err
		}
		size = info.Size()
		// It holds password verifiers.
		return errors.Join(os.Chmod(temporary, 0o600), syncFile(temporary))
	})
	if err != nil {
		return 0, err
	}
	return size, FileFailure(syncFile(filepath.Dir(path)))
}
