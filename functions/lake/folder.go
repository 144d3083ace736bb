package lake

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// Folder returns the drop folder with a name.
func (tx *Tx) Folder(name string) (*catalog.Folder, error) {
	if f := tx.Definitions().FolderNamed(name); f != nil {
		return f, nil
	}
	return nil, pgerr.New(pgerr.UndefinedObject, "folder %q does not exist", name)
}

// overlap reports whether one of two folders of a storage lies in the other.
func overlap(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

// InDropFolder reports whether a folder of a storage shares anything with a drop folder.
func (tx *Tx) InDropFolder(s *catalog.Storage, folder string) bool {
	return slices.ContainsFunc(tx.Definitions().Folders, func(f *catalog.Folder) bool { return f.Storage == s.ID && overlap(f.Path, folder) })
}

// AddFolder declares a drop folder. It may share nothing with a table's folder,
// as the right to load from it would be a right to read the table.
func (tx *Tx) AddFolder(ctx context.Context, name, storageName, folderPath string) error {
	if err := tx.Lock(ctx); err != nil {
		return err
	}
	s, err := tx.Storage(storageName)
	if err != nil {
		return err
	}
	f := &catalog.Folder{ID: tx.Lake.Catalog.NewID(), Name: name, Storage: s.ID, Path: strings.Trim(folderPath, "/")}
	switch err := checkName("folder", name); {
	case err != nil:
		return err
	case strings.ContainsAny(name, "/:") || strings.HasPrefix(name, "."):
		return pgerr.New(pgerr.InvalidName, "the name of a folder cannot begin with a dot, or hold a slash or a colon")
	case tx.Definitions().FolderNamed(name) != nil:
		return pgerr.New(pgerr.DuplicateObject, "folder %q already exists", name)
	case !storage.Key(f.Path).Valid() || strings.HasPrefix(f.Path, "."):
		return pgerr.New(pgerr.InvalidParameterValue, "%q is not a folder inside the storage", folderPath).
			WithHint("Give a path relative to the storage's root, such as 'incoming'.")
	}
	for _, t := range tx.Definitions().Tables {
		if t.Storage == s.ID && overlap(f.Path, t.Path) {
			return pgerr.New(pgerr.InvalidParameterValue, "%q overlaps the folder of table %s", folderPath, t)
		}
	}
	store, err := tx.Lake.OwnedStore(ctx, s)
	if err != nil {
		return err
	}
	if store.location.Scheme == storage.SchemeFile {
		if err := storage.MakeRoot(filepath.Join(store.location.Path, f.Path)); err != nil {
			return store.Failure(ctx, err)
		}
	}
	return tx.Tx.AddFolder(ctx, f)
}

// folderSources finds the files at a path inside a drop folder.
func (tx *Tx) folderSources(ctx context.Context, f *catalog.Folder, inside string) ([]source, error) {
	if err := tx.require(catalog.Select, f.ID, "folder "+f.Name); err != nil {
		return nil, err
	}
	store, err := tx.Lake.Store(tx.Definitions().Storage(f.Storage))
	if err != nil {
		return nil, err
	}
	pattern := strings.TrimSuffix(f.Path+"/"+inside, "/")
	if !storage.Key(pattern).Valid() {
		return nil, pgerr.New(pgerr.InvalidParameterValue, "%q is not a path inside the folder %q", inside, f.Name)
	}
	sources, err := storeSources(ctx, store, storage.Key(f.Path), pattern)
	if err != nil {
		return nil, store.Failure(ctx, err)
	}
	if store.location.Scheme != storage.SchemeFile {
		return sources, nil
	}
	disk, err := storage.OpenDisk(store.location.Path, "")
	for i := range sources {
		sources[i].disk = disk
	}
	return sources, err
}

// storeSources finds, below a folder of a store, the object that a pattern names,
// or else the objects at or below what it matches. It follows no link.
func storeSources(ctx context.Context, store storage.Store, folder storage.Key, pattern string) (sources []source, err error) {
	var matched []source
	parts := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' })
	literal := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, "*?[") })
	if literal < 0 {
		literal = len(parts)
	}
	for entry, err := range store.List(ctx, folder) {
		if err != nil {
			return nil, err
		}
		segments := strings.Split(string(entry.Key), "/")
		if entry.Kind != storage.File || len(segments) < len(parts) {
			continue
		}
		head := strings.Join(segments[:len(parts)], "/")
		switch ok, _ := path.Match(pattern, head); {
		case head == pattern && !slices.ContainsFunc(segments[len(parts):], passedOver):
			sources = append(sources, storeSource(store, entry.Key, len(parts)))
		case ok && !slices.ContainsFunc(segments[literal:], passedOver):
			matched = append(matched, storeSource(store, entry.Key, literal))
		}
	}
	if len(sources) == 0 {
		return matched, nil
	}
	return sources, nil
}

// storeSource is an object of whose key the user named some segments.
func storeSource(store storage.Store, key storage.Key, named int) source {
	name := store.URI(key)
	found := strings.Join(strings.Split(string(key), "/")[named:], "/")
	return source{name: name, root: len(name) - len(found), key: string(key), store: store}
}
