package lake

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3"
)

// Store is the open store of a storage.
type Store struct {
	storage.Store
	Name string

	location storage.Location
	marker   marker    // what its marker must say
	bucket   *s3.Store // what lies under the wrappers, if it is on S3
	aliases  *aliases
}

// Root returns the URI of the store's root, with no slash at its end.
func (s *Store) Root() string { return strings.TrimSuffix(s.URI(""), "/") }

// Failure returns an error of the store's as a client should see it.
func (s *Store) Failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if vanished, ok := errors.AsType[vanishedError](err); ok {
		return vanished.error
	}
	code := pgerr.IOError
	if errors.Is(err, syscall.ENOSPC) {
		code = pgerr.DiskFull
	}
	return pgerr.New(code, "storage %q: %w", s.Name, err)
}

// vanishedError is CheckOwner's error, which is already as a client should see it.
type vanishedError struct{ error }

func (v vanishedError) Unwrap() error { return v.error }

// Fetch is the store's, with paths that the engine can read.
func (s *Store) Fetch(ctx context.Context, objects []storage.Object) ([]string, func(), error) {
	paths, release, err := s.Store.Fetch(ctx, objects)
	if err != nil || len(objects) == 0 || objects[0].Size == 0 { // or else they are data files
		return paths, release, err
	}
	err = s.checkPresent(ctx, paths[0])
	for i := 0; i < len(paths) && err == nil; i++ {
		paths[i], err = s.aliases.of(paths[i])
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return paths, release, nil
}

// checkPresent notices that a local storage has vanished, of which the engine could
// say only that a path matches nothing. One file tells: a scan cannot afford to look
// at each.
func (s *Store) checkPresent(ctx context.Context, file string) error {
	if _, err := os.Lstat(file); err == nil || s.bucket != nil {
		return nil
	}
	if err := s.CheckOwner(ctx); pgerr.Is(err, pgerr.IOError) {
		return vanishedError{err}
	}
	return nil
}

// DeletionWarning returns a warning if deleting in the store frees nothing, or may
// free nothing, and else nil.
func (s *Store) DeletionWarning(ctx context.Context) *pgerr.Error {
	keeps, err := s.keepsDeleted(ctx)
	if err != nil && ctx.Err() == nil {
		return pgerr.Warning("cannot tell whether the bucket of storage %q has versioning, under which deleting a file frees no space and erases nothing", s.Name).
			WithDetail("Asking failed with: %v.", err).WithHint("Allow the server s3:GetBucketVersioning.")
	}
	if !keeps {
		return nil
	}
	return pgerr.Warning("the bucket of storage %q has versioning, so deleting a file frees no space and erases nothing", s.Name).
		WithHint("Give the bucket a lifecycle rule that expires noncurrent versions.")
}

func (s *Store) keepsDeleted(ctx context.Context) (bool, error) {
	if s.bucket != nil {
		return s.bucket.Versioned(ctx)
	}
	return s.KeepsDeleted(ctx), nil
}

type stores struct {
	mu   sync.Mutex
	open map[catalog.ID]*Store
}

func (s *stores) close() (err error) {
	for _, store := range s.open {
		err = errors.Join(err, store.Close())
	}
	return err
}

// Store returns a storage's store, for reading. It touches no file.
func (l *Lake) Store(s *catalog.Storage) (*Store, error) {
	l.stores.mu.Lock()
	defer l.stores.mu.Unlock()
	if store := l.stores.open[s.ID]; store != nil {
		return store, nil
	}
	location, err := l.locate(s)
	if err != nil {
		return nil, err
	}
	opened, err := l.openStore(s, location)
	if err != nil {
		return nil, err
	}
	bucket, _ := opened.(*s3.Store)
	if bucket != nil {
		opened = l.cache.Wrap(opened)
	}
	if l.config.Wrap != nil {
		opened = l.config.Wrap(opened)
	}
	store := &Store{Store: opened, Name: s.Name, location: location, bucket: bucket, aliases: &l.aliases, marker: marker{Catalog: l.Catalog.UUID()}}
	if !l.location().Contains(location) {
		store.marker = l.outsideMarker()
	}
	if l.stores.open == nil {
		l.stores.open = map[catalog.ID]*Store{}
	}
	l.stores.open[s.ID] = store
	return store, nil
}

func (l *Lake) openStore(s *catalog.Storage, location storage.Location) (storage.Store, error) {
	var scratch string
	if s.TmpURI != "" {
		tmp, err := storage.ParseLocation(s.TmpURI)
		if err != nil {
			return nil, err
		}
		scratch = filepath.Join(tmp.Path, "dredge-"+l.Catalog.UUID())
	}
	if location.Scheme == storage.SchemeFile {
		return storage.OpenDisk(location.Path, scratch)
	}
	scratch = cmp.Or(scratch, filepath.Join(l.dir, cacheFolder))
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, FileFailure(err)
	}
	store, err := s3.Open(s3.Config{
		Bucket: location.Bucket, Prefix: location.Path, Endpoint: s.Endpoint, Region: s.Region, PathStyle: s.PathStyle, Scratch: scratch,
		StallTimeout: l.config.StallTimeout,
	})
	if err != nil {
		return nil, pgerr.New(pgerr.IOError, "storage %q: %w", s.Name, err)
	}
	return store, nil
}

// location returns where the data folder is.
func (l *Lake) location() storage.Location {
	return storage.Location{Scheme: storage.SchemeFile, Path: l.dir}
}

func (l *Lake) locate(s *catalog.Storage) (storage.Location, error) {
	if strings.Contains(s.URI, "://") {
		return storage.ParseLocation(s.URI)
	}
	return storage.ParseLocation(filepath.Join(l.dir, s.URI))
}

func (s *Store) makeScratch() error {
	// Not MkdirAll, which would make the root of an unmounted volume.
	if err := os.Mkdir(s.Scratch(), 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// newScratch makes a folder for the files of one write.
func (s *Store) newScratch() (string, error) {
	if err := s.makeScratch(); err != nil {
		return "", err
	}
	scratch, err := s.aliases.of(s.Scratch())
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(scratch, scratchPrefix)
}

const scratchPrefix = "dredge-write-"

// clearScratch removes what writes and downloads left behind when the last server died.
func (l *Lake) clearScratch(ctx context.Context) {
	// Sources on S3 come through the cache's folder even if no storage does.
	for _, path := range leftovers(filepath.Join(l.dir, cacheFolder)) {
		l.removeScratch(path)
	}
	for _, s := range l.Catalog.Definitions().Storages {
		store, err := l.Store(s)
		if err != nil {
			l.Logger.Warn("cannot open a storage", "storage", s.Name, "error", err)
			continue
		}
		if info, err := os.Lstat(store.Scratch()); err != nil || !info.IsDir() {
			continue
		}
		paths := leftovers(store.Scratch())
		if len(paths) == 0 || store.location.Scheme == storage.SchemeFile && store.CheckOwner(ctx) != nil {
			continue
		}
		for _, path := range paths {
			l.removeScratch(path)
		}
	}
}

func leftovers(scratch string) (paths []string) {
	entries, _ := os.ReadDir(scratch)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix) || strings.HasPrefix(entry.Name(), s3.FetchedPrefix) {
			paths = append(paths, filepath.Join(scratch, entry.Name()))
		}
	}
	return paths
}

func (l *Lake) removeScratch(dir string) {
	if err := os.RemoveAll(dir); err != nil {
		l.Logger.Warn("cannot remove temporary files", "error", err)
	}
}
