package lake

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// Backup writes a copy of the catalog to a new file, and returns its size.
func (tx *Tx) Backup(ctx context.Context, path string) (size int64, err error) {
	return tx.BackupTo(ctx, Place{URI: path})
}

// BackupTo is Backup for a file that may be in a bucket.
func (tx *Tx) BackupTo(ctx context.Context, to Place) (size int64, err error) {
	if !tx.Lone {
		return 0, pgerr.New(pgerr.ActiveTransaction, "metastore.backup cannot run inside a transaction block")
	}
	if strings.HasPrefix(strings.ToLower(to.URI), "s3:") {
		return tx.backupToBucket(ctx, to)
	}
	if err := checkEndpoint(to.access(), storage.Location{Scheme: storage.SchemeFile}); err != nil {
		return 0, err
	}
	if _, err := os.Lstat(to.URI); err == nil {
		return 0, backupExists(to.URI)
	}
	err = tx.WriteFile(to.URI, func(temporary string) error {
		scratch := temporary + ".tmp"
		if err := os.Mkdir(scratch, 0o700); err != nil {
			return err
		}
		defer tx.Lake.removeScratch(scratch)
		copied, err := tx.Lake.copyCatalog(ctx, scratch)
		if err != nil {
			return err
		}
		size = copied.size
		return errors.Join(syncFile(copied.path), os.Rename(copied.path, temporary))
	})
	if err != nil {
		return 0, err
	}
	return size, FileFailure(syncFile(filepath.Dir(to.URI)))
}

func backupExists(path string) error {
	return pgerr.New(pgerr.DuplicateFile, "%q already exists", path).WithHint("A backup never replaces a file.")
}

func (tx *Tx) backupToBucket(ctx context.Context, to Place) (int64, error) {
	if err := tx.RequireAdmin("to name a file"); err != nil {
		return 0, err
	}
	file, err := storage.ParseLocation(to.URI)
	if err != nil {
		return 0, err
	}
	if file.Path == "" || strings.HasSuffix(to.URI, "/") {
		return 0, pgerr.New(pgerr.InvalidName, "%s is not the name of a file", file).WithHint("Add one, such as catalog.duckdb.")
	}
	store, access, err := tx.Lake.openPlace(tx.Definitions(), to, parentOf(file))
	if err != nil {
		return 0, err
	}
	defer store.Close()
	key := storage.Key(path.Base(file.Path))
	switch _, err := storage.Describe(ctx, store, key); {
	case err == nil:
		return 0, backupExists(file.String())
	case !errors.Is(err, fs.ErrNotExist):
		return 0, store.Failure(ctx, err)
	}
	if tx.Lake.insideAnyStorage(ctx, access, store.location) {
		return 0, pgerr.New(pgerr.InsufficientPrivilege, "cannot write %q inside a data folder or a storage", file)
	}
	copied, err := tx.Lake.putCatalog(ctx, store, func(uint32) storage.Key { return key })
	return copied.size, err
}

// catalogCopy is a copy of the catalog in a local file.
type catalogCopy struct {
	*catalog.Copied
	path     string
	size     int64
	checksum uint32
}

// putCatalog puts a copy of the catalog in a store, under the key for its checksum.
func (l *Lake) putCatalog(ctx context.Context, store *Store, key func(checksum uint32) storage.Key) (catalogCopy, error) {
	scratch, err := store.newScratch()
	if err != nil {
		return catalogCopy{}, FileFailure(err)
	}
	defer l.removeScratch(scratch)
	copied, err := l.copyCatalog(ctx, scratch)
	if err != nil {
		return catalogCopy{}, FileFailure(err)
	}
	if err := store.Put(ctx, []storage.Upload{{Path: copied.path, Key: key(copied.checksum)}}); err != nil {
		return catalogCopy{}, store.Failure(ctx, err)
	}
	return copied, nil
}

// copyCatalog copies the catalog into an empty folder. It holds password verifiers,
// so the folder must be closed to other users.
func (l *Lake) copyCatalog(ctx context.Context, scratch string) (c catalogCopy, err error) {
	if err := l.checkRoom(scratch); err != nil {
		return c, err
	}
	alias, err := l.aliases.of(scratch)
	if err != nil {
		return c, err
	}
	c.path = filepath.Join(scratch, CatalogFile)
	c.Copied, err = l.Catalog.Copy(ctx, duck.Config{
		Path: filepath.Join(alias, CatalogFile), SpillDir: filepath.Join(alias, spillFolder), MemoryLimit: l.config.MemoryLimit,
	})
	if err != nil {
		return c, err
	}
	if c.size, c.checksum, err = checksumFile(c.path); err != nil {
		return c, err
	}
	return c, os.Chmod(c.path, 0o600)
}

func checksumFile(path string) (int64, uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	return Checksum(io.Discard, file)
}

// checkRoom keeps a backup from taking the last of a disk, which a sweep may need.
func (l *Lake) checkRoom(scratch string) error {
	// An estimate: a copy can outgrow its original, and is there twice for a moment.
	needed := uint64(8 << 20)
	for _, name := range []string{CatalogFile, CatalogFile + ".wal"} {
		if info, err := os.Stat(filepath.Join(l.dir, name)); err == nil {
			needed += 3 * uint64(info.Size())
		}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(scratch, &disk); err != nil {
		return &fs.PathError{Op: "measure", Path: scratch, Err: err}
	}
	if l.reserve.Shares(scratch) {
		// What is missing from the reserve is lent to a sweep, and only looks free.
		reserve := l.Disk()
		needed += uint64(max(reserve.Size-reserve.Held, 0))
	}
	// Some network file systems report no size.
	if free := disk.Bavail * uint64(disk.Bsize); disk.Blocks > 0 && free < needed {
		return pgerr.New(pgerr.DiskFull, "a backup needs %s free in %s, which has %s", humanize.Bytes(needed), filepath.Dir(scratch), humanize.Bytes(free))
	}
	return nil
}
