package lake

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// source is a user's file. It is only ever read.
type source struct {
	// name is its path or URI, of which the first root bytes are what the user
	// named, and the rest what was found there.
	name string
	root int
	// key is its place in store, or if that is nil, on the disk.
	key   string
	store storage.Store
	// disk is set if it is in a local drop folder, where a link may take its place at any time.
	disk *storage.Disk
}

// openedSource is a source that is open until release is called.
type openedSource struct {
	*os.File
	// before describes it as it was opened.
	before  fs.FileInfo
	release func()
}

func (s source) open(ctx context.Context) (*openedSource, error) {
	path, release, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	var file *os.File
	if s.disk != nil {
		file, err = s.disk.Open(ctx, storage.Key(s.key))
	} else {
		file, _, err = openSource(path)
	}
	if err != nil {
		release()
		return nil, err
	}
	opened := &openedSource{File: file, release: func() {
		_ = file.Close() // it was only read
		release()
	}}
	if opened.before, err = file.Stat(); err != nil {
		opened.release()
		return nil, err
	}
	return opened, nil
}

// checkUnchanged fails if the file was written to while it was open. What was read may then end in
// the middle of a value, or mix two versions.
func (o *openedSource) checkUnchanged() error {
	now, err := o.Stat()
	if err == nil && (now.Size() != o.before.Size() || !now.ModTime().Equal(o.before.ModTime())) {
		return pgerr.New(pgerr.ObjectInUse, "it changed while it was read").
			WithHint("Load it when its writer has finished. A folder's files whose names begin with a dot are passed over.")
	}
	return err
}

// fetch makes the file readable at a local path, until release is called.
func (s source) fetch(ctx context.Context) (path string, release func(), err error) {
	if s.store == nil {
		return s.key, func() {}, nil
	}
	paths, release, err := s.store.Fetch(ctx, []storage.Object{{Key: storage.Key(s.key)}})
	if err != nil {
		return "", nil, unreachable{err}
	}
	return paths[0], release, nil
}

// failure returns the error for a source that cannot be loaded.
func (s source) failure(err error) error {
	known := *pgerr.From(err)
	pathErr, isPathErr := errors.AsType[*fs.PathError](err)
	switch {
	case known.Code == pgerr.QueryCanceled || known.Code == pgerr.AdminShutdown:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return pgerr.New(pgerr.UndefinedFile, "file %q does not exist", s.name)
	case errors.As(err, new(unreachable)):
		known.Code = pgerr.IOError
	case errors.Is(err, syscall.ENOSPC):
		known.Code, known.Message = pgerr.DiskFull, syscall.ENOSPC.Error()
	case isPathErr:
		known.Code, known.Message = pgerr.IOError, pathErr.Err.Error()
	case known.Code == pgerr.InternalError:
		known.Code = pgerr.DataException
	}
	known.Message = "cannot load " + `"` + strings.ToValidUTF8(s.name, "?") + `": ` + known.Message
	return &known
}

// unreachable is the error of a store that could not give a source.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// folderKey is a folder named column=value, as Hive, Spark and pyarrow write them.
type folderKey struct {
	column string
	value  *string
	// found says that the folder is below what the user named.
	found bool
}

func (s source) keys() []folderKey {
	var keys []folderKey
	segments, offset := strings.Split(s.name, "/"), 0
	for _, segment := range segments[:len(segments)-1] {
		if column, value, ok := strings.Cut(segment, "="); ok && column != "" {
			key := folderKey{column: unescapeFolder(column), found: offset >= s.root}
			if value != hiveNull {
				key.value = new(unescapeFolder(value))
			}
			keys = append(keys, key)
		}
		offset += len(segment) + 1
	}
	return keys
}

func unescapeFolder(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// passedOver reports whether a name in a folder is a writer's bookkeeping.
func passedOver(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".crc") ||
		strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// findSources returns the files that a path means, in order of their names.
func (tx *Tx) findSources(ctx context.Context, path string) (sources []source, err error) {
	name, inside, _ := strings.Cut(path, "/")
	if folder := tx.Definitions().FolderNamed(name); folder != nil {
		sources, err = tx.folderSources(ctx, folder, inside)
	} else {
		sources, err = tx.namedSources(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 {
		return nil, pgerr.New(pgerr.UndefinedFile, "no files found at %q", path)
	}
	slices.SortFunc(sources, func(a, b source) int { return strings.Compare(a.name, b.name) })
	return sources, nil
}

// namedSources finds files anywhere that the server can read.
func (tx *Tx) namedSources(ctx context.Context, path string) ([]source, error) {
	if err := tx.RequireAdmin("to name a file"); err != nil {
		return nil, err
	}
	location, err := storage.ParseLocation(path)
	if err != nil {
		return nil, err
	}
	if location.Scheme == storage.SchemeS3 {
		return tx.bucketSources(ctx, location)
	}
	sources, err := localSources(ctx, location.Path)
	if err != nil {
		return nil, source{name: path}.failure(err)
	}
	return sources, nil
}

// accessTo says how a bucket is reached: as a storage in it is, and else by the
// standard AWS chain.
func (l *Lake) accessTo(defs *catalog.Definitions, bucket storage.Location) *catalog.Storage {
	access := &catalog.Storage{Name: bucket.String()}
	for _, s := range defs.Storages {
		if theirs, err := l.locate(s); err == nil && bucket.Contains(theirs) {
			access = s
		}
	}
	return access
}

// bucketSources finds objects on S3.
func (tx *Tx) bucketSources(ctx context.Context, location storage.Location) ([]source, error) {
	bucket := storage.Location{Scheme: storage.SchemeS3, Bucket: location.Bucket}
	access := tx.Lake.accessTo(tx.Definitions(), bucket)
	opened, err := tx.Lake.openStore(access, bucket)
	if err != nil {
		return nil, err
	}
	store, key := &Store{Store: opened, Name: access.Name}, storage.Key(location.Path)
	if _, err := storage.Describe(ctx, store, key); err == nil {
		return []source{storeSource(store, key, strings.Count(location.Path, "/")+1)}, nil
	}
	folder := key
	if glob := strings.IndexAny(location.Path, "*?["); glob >= 0 {
		folder = key[:max(strings.LastIndexByte(location.Path[:glob], '/'), 0)]
	}
	sources, err := storeSources(ctx, store, folder, location.Path)
	if err != nil {
		return nil, store.Failure(ctx, err)
	}
	return sources, nil
}

// localSources finds a file, the files in a folder, or those that a glob
// matches. A path that exists is never taken for a glob.
func localSources(ctx context.Context, path string) (sources []source, err error) {
	roots, named := []string{path}, len(path)
	if _, err := os.Stat(path); err != nil {
		if named = strings.IndexAny(path, "*?["); named < 0 {
			return nil, err
		}
		if roots, err = filepath.Glob(path); err != nil {
			return nil, pgerr.New(pgerr.InvalidParameterValue, "it is not a valid glob")
		}
		named = strings.LastIndexByte(path[:named], '/')
		roots = slices.DeleteFunc(roots, func(match string) bool {
			return slices.ContainsFunc(strings.Split(match[named:], "/"), passedOver)
		})
	}
	for _, root := range roots {
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			root += "/" // so that a link to a folder is followed
		}
		err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			switch skip := name != root && passedOver(filepath.Base(name)); {
			case err != nil:
				return err
			case skip && entry.IsDir():
				return fs.SkipDir
			case !skip && !entry.IsDir():
				sources = append(sources, source{name: name, root: named, key: name})
			}
			return context.Cause(ctx)
		})
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}
