package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/internal/backups"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3"
)

const (
	// restoreNote has an id for the restore that made a data folder. It is written first,
	// so that what a killed restore leaves is never taken for a new lake.
	restoreNote   = "restore-id"
	restoreFolder = "restoring"
)

// Restored is what Restore did.
type Restored struct {
	// From is the backup, and Taken its time, or if its name does not say, its last snapshot's.
	From  string
	Taken time.Time
	// Damaged has the newer backups that were passed over.
	Damaged []string
	// Definitions are those of the restored lake.
	Definitions *catalog.Definitions
	// Outside has the names of the storages that must be adopted, and Empty of those in
	// the data folder that lack their files.
	Outside, Empty []string
}

// Restore makes the data folder of a config from a backup, or from the newest whole
// one in a place, and puts the lake on hold. It writes nowhere else. FirstVerifier, if
// it is set, gives FirstRole a new password.
func Restore(ctx context.Context, from Place, config Config) (done Restored, err error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	source, err := storage.ParseLocation(from.URI)
	if err != nil {
		return done, err
	}
	access := from.access()
	if err := checkEndpoint(access, source); err != nil {
		return done, err
	}
	l, err := beginRestore(config)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, l.endRestore()) }()
	if done, err = l.fetchNewest(ctx, access, source); err != nil {
		return done, err
	}
	if err := l.prepareRestored(ctx, &done); err != nil {
		return done, fmt.Errorf("cannot restore %s: %w", done.From, err)
	}
	draft := filepath.Join(l.dir, restoreFolder, CatalogFile)
	if err := syncFile(draft); err != nil {
		return done, err
	}
	if err := os.Rename(draft, filepath.Join(l.dir, CatalogFile)); err != nil {
		return done, err
	}
	return done, errors.Join(syncFile(l.dir), syncFile(filepath.Dir(l.dir)))
}

// beginRestore takes a data folder, which may hold only a copy of the default storage
// and what an unfinished restore left.
func beginRestore(config Config) (*Lake, error) {
	location, err := storage.ParseLocation(filepath.Clean(config.Dir))
	if err != nil {
		return nil, err
	}
	l := &Lake{Logger: config.Logger, config: config, dir: location.Path}
	if location.Scheme != storage.SchemeFile || strings.Contains(l.dir, "?") {
		return nil, errors.New("the data folder must be a local path without a question mark")
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	// Before the lock too, which would leave its file in a stranger's folder.
	if err := checkVacant(l.dir); err != nil {
		return nil, err
	}
	if err := l.openReserve(); err != nil {
		return nil, err
	}
	if l.lock, err = lockFolder(l.dir); err != nil {
		return nil, err
	}
	if err := checkVacant(l.dir); err != nil {
		return nil, errors.Join(err, l.lock.Close())
	}
	l.restoreID = uuid.NewString()
	scratch := filepath.Join(l.dir, restoreFolder)
	err = errors.Join(writeNote(l.dir, restoreNote, l.restoreID), os.RemoveAll(scratch), os.Mkdir(scratch, 0o700))
	if err == nil {
		l.engineDir, err = l.aliases.of(scratch)
	}
	if err != nil {
		return nil, errors.Join(err, l.endRestore())
	}
	return l, nil
}

func checkVacant(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	allowed := []string{defaultFolder, "lost+found", lockFile, reserveFile, restoreNote}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == restoreNote }) {
		allowed = append(allowed, restoreFolder)
	}
	for _, entry := range entries {
		if !slices.Contains(allowed, entry.Name()) {
			return fmt.Errorf("the data folder %s is not empty, as it has %s: choose a new one, and move into it the folder %q if you still have that",
				dir, entry.Name(), defaultFolder)
		}
	}
	return nil
}

func (l *Lake) endRestore() error {
	return errors.Join(os.RemoveAll(filepath.Join(l.dir, restoreFolder)), l.stores.close(), l.aliases.close(), l.lock.Close())
}

// fetchNewest copies a backup into the restore's folder. It passes over one only if it
// is damaged: any other failure may pass, and an older backup loses more.
func (l *Lake) fetchNewest(ctx context.Context, access *catalog.Storage, source storage.Location) (done Restored, err error) {
	store, keys, err := l.findBackups(ctx, access, source)
	if err != nil {
		return done, err
	}
	defer store.Close()
	for _, key := range keys {
		checksum, err := l.fetchBackup(ctx, store, key)
		if err != nil {
			return done, err
		}
		if name, scheduled := backups.Parse(key); !scheduled || name.Checksum == checksum {
			done.From, done.Taken = store.URI(key), name.Taken
			return done, nil
		}
		done.Damaged = append(done.Damaged, store.URI(key))
	}
	return done, fmt.Errorf("%s has no backup that is whole", access.Name)
}

// findBackups returns the file that a source names, or else the backups in it, the newest first.
func (l *Lake) findBackups(ctx context.Context, access *catalog.Storage, source storage.Location) (storage.Store, []storage.Key, error) {
	if parent := parentOf(source); parent != source {
		store, err := l.openSource(access, parent)
		if err != nil {
			return nil, nil, err
		}
		key := storage.Key(filepath.Base(source.Path))
		if _, err := storage.Describe(ctx, store, key); err == nil {
			return store, []storage.Key{key}, nil
		}
		_ = store.Close() // and what went wrong, the listing meets too
	}
	store, err := l.openSource(access, source)
	if err != nil {
		return nil, nil, err
	}
	names, err := backups.List(ctx, store)
	switch {
	case errors.Is(err, storage.ErrNoRoot):
		err = fmt.Errorf("%s does not exist", access.Name)
	case err != nil:
	case len(names) == 0:
		err = fmt.Errorf("%s has no scheduled backup: for one that metastore.backup made, name its file", access.Name)
	case slices.ContainsFunc(names, func(n backups.Name) bool { return n.Catalog != names[0].Catalog }):
		err = fmt.Errorf("%s has backups of several catalogs: name one file", access.Name)
	}
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	keys := make([]storage.Key, len(names))
	for i, name := range names {
		keys[i] = name.Key()
	}
	return store, keys, nil
}

func (l *Lake) openSource(access *catalog.Storage, folder storage.Location) (storage.Store, error) {
	if folder.Scheme == storage.SchemeFile {
		return storage.OpenDisk(folder.Path, "")
	}
	return s3.Open(s3.Config{
		Bucket: folder.Bucket, Prefix: folder.Path, Endpoint: access.Endpoint, Region: access.Region, PathStyle: access.PathStyle,
		Scratch: l.engineDir, StallTimeout: l.config.StallTimeout,
	})
}

func (l *Lake) fetchBackup(ctx context.Context, store storage.Store, key storage.Key) (checksum uint32, err error) {
	paths, release, err := store.Fetch(ctx, []storage.Object{{Key: key}})
	if err != nil {
		return 0, err
	}
	defer release()
	source, err := os.Open(paths[0])
	if err != nil {
		return 0, err
	}
	defer source.Close()
	draft, err := os.OpenFile(filepath.Join(l.engineDir, CatalogFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	_, checksum, err = Checksum(draft, source)
	return checksum, errors.Join(err, draft.Close())
}

// prepareRestored checks the fetched catalog, puts it on hold, and leaves it in one file.
func (l *Lake) prepareRestored(ctx context.Context, done *Restored) (err error) {
	if l.Catalog, err = catalog.Open(ctx, l.catalogConfig(CatalogFile)); err != nil {
		return err
	}
	defer l.Catalog.Close()
	if !l.Catalog.Definitions().Restored {
		return errors.New("it is a catalog's own file, and not a backup")
	}
	tx, err := l.NewTx("a restore")
	if err != nil {
		return err
	}
	defer tx.Close()
	tx.Author = "restore"
	if err := tx.ReadThrough(ctx); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	if done.Taken.IsZero() {
		done.Taken = l.Catalog.LastSnapshotTime()
	}
	if err := tx.Atomically(ctx, func() error { return tx.holdRestored(ctx, done.Taken) }); err != nil {
		return err
	}
	done.Definitions = l.Catalog.Definitions()
	for _, s := range done.Definitions.Storages {
		if err := tx.restoreStorage(ctx, s, done); err != nil {
			return err
		}
	}
	return tx.Conn().Do("CHECKPOINT")
}

func (tx *Tx) holdRestored(ctx context.Context, taken time.Time) error {
	if err := tx.Lock(ctx); err != nil {
		return err
	}
	if tx.Lake.config.FirstVerifier != nil {
		if err := tx.resetFirstPassword(ctx); err != nil {
			return err
		}
	}
	if _, err := tx.RecordOperation(ctx, catalog.Operation{Kind: "restore"}); err != nil {
		return err
	}
	return tx.HoldRestored(ctx, taken)
}

func (tx *Tx) resetFirstPassword(ctx context.Context) (err error) {
	first := tx.Definitions().RoleNamed(FirstRole)
	if first == nil {
		return fmt.Errorf("it has no role %s to give a password", FirstRole)
	}
	role := *first
	if role.Verifier, err = tx.Lake.config.FirstVerifier(); err != nil {
		return err
	}
	return tx.PutRole(ctx, &role)
}

// restoreStorage gives a storage in the data folder its marker, even if its files are
// lost, so that it can be used again. The hold keeps them from being written off.
func (tx *Tx) restoreStorage(ctx context.Context, s *catalog.Storage, done *Restored) error {
	if strings.Contains(s.URI, "://") {
		done.Outside = append(done.Outside, s.Name)
		return nil
	}
	store, err := tx.Lake.Store(s)
	if err != nil {
		return err
	}
	if tx.checkMounted(ctx, s, store) != nil {
		done.Empty = append(done.Empty, s.Name)
	}
	if store.marker.DataFolder != "" { // a link leads out of the data folder
		done.Outside = append(done.Outside, s.Name)
		return nil
	}
	_, err = tx.Lake.claim(ctx, s)
	if pgerr.Is(err, pgerr.NotInPrerequisiteState) {
		return fmt.Errorf("%s is a storage of another lake", store.Root())
	}
	return err
}
