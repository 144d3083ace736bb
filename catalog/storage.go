package catalog

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// Storage is a place for files.
type Storage struct {
	ID   ID
	Name string
	// URI is relative to the data folder for a storage inside it.
	URI    string
	TmpURI string

	Endpoint  string
	Region    string
	PathStyle bool
}

// Folder is a drop folder in a storage, from which files may be loaded.
type Folder struct {
	ID      ID
	Name    string
	Storage ID
	Path    string
}

func (d *Definitions) readStorage(r pga.Storage) error {
	d.Storages = append(d.Storages, &Storage{ID(r.ID), r.Name, r.URI, r.TmpURI, r.Endpoint, r.Region, r.PathStyle})
	return nil
}

func (d *Definitions) readFolder(r pga.Folder) error {
	d.Folders = append(d.Folders, &Folder{ID(r.ID), r.Name, ID(r.Storage), r.Path})
	return nil
}

// Storage returns the storage with an id, or nil.
func (d *Definitions) Storage(id ID) *Storage {
	return find(d.Storages, func(s *Storage) bool { return s.ID == id })
}

// StorageNamed returns the storage with a name, or nil.
func (d *Definitions) StorageNamed(name string) *Storage {
	return find(d.Storages, func(s *Storage) bool { return s.Name == name })
}

// FolderNamed returns the drop folder with a name, or nil.
func (d *Definitions) FolderNamed(name string) *Folder {
	return find(d.Folders, func(f *Folder) bool { return f.Name == name })
}

// AddStorage records a storage.
func (tx *Tx) AddStorage(ctx context.Context, s *Storage) error {
	tx.record("created_storage", s.Name)
	return declare(ctx, tx, pga.Storage{
		ID: int64(s.ID), Begin: int64(tx.Snapshot()), Name: s.Name, URI: s.URI, TmpURI: s.TmpURI, Endpoint: s.Endpoint, Region: s.Region, PathStyle: s.PathStyle,
	})
}

// RemoveStorage ends a storage.
func (tx *Tx) RemoveStorage(ctx context.Context, s *Storage) error {
	tx.record("dropped_storage", fmt.Sprint(s.ID))
	return tx.define(ctx, "UPDATE pga_storage SET end_snapshot = %d WHERE storage_id = %d", tx.Snapshot(), s.ID)
}

// AddFolder records a drop folder.
func (tx *Tx) AddFolder(ctx context.Context, f *Folder) error {
	tx.record("created_folder", f.Name)
	return declare(ctx, tx, pga.Folder{ID: int64(f.ID), Begin: int64(tx.Snapshot()), Path: f.Path, Name: f.Name, Storage: int64(f.Storage)})
}

// RemoveFolder ends a drop folder.
func (tx *Tx) RemoveFolder(ctx context.Context, f *Folder) error {
	tx.record("dropped_folder", fmt.Sprint(f.ID))
	return tx.define(ctx, "%s UPDATE pga_folder SET end_snapshot = %d WHERE folder_id = %d",
		forget(fmt.Sprint(f.ID)), tx.Snapshot(), f.ID)
}

// AnyFile returns the key of one current file in a storage, or with ended, of
// any file there. It is empty if there is none.
func (tx *Tx) AnyFile(ctx context.Context, s *Storage, ended bool) (key string, err error) {
	err = tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT t.path || '/' || f.path FROM pga_data_file f JOIN pga_table t USING (table_id)
		WHERE t.storage_id = %d AND (%t OR f.end_snapshot IS NULL) ORDER BY f.data_file_id LIMIT 1`, s.ID, ended),
		func(r duck.Row) error {
			key = r.Text(0)
			return nil
		})
	return key, err
}

// SetRestored records whether the storages may hold files that another copy of
// the catalog knows, and this one does not.
func (tx *Tx) SetRestored(ctx context.Context, restored bool) error {
	return tx.define(ctx, "UPDATE pga_catalog SET restored = %t", restored)
}
