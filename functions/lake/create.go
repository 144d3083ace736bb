package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dredge/dredge/catalog"
)

// create makes a new catalog. It gets its name only when it is whole, so that a
// first start that is killed leaves nothing that looks like a damaged lake.
func (l *Lake) create(ctx context.Context) error {
	for _, trace := range []string{filepath.Join(defaultFolder, string(markerKey)), CatalogFile + ".wal", restoreNote} {
		if _, err := os.Lstat(filepath.Join(l.dir, trace)); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the data folder %s has held a lake, but its %s is missing: restore it from a backup", l.dir, CatalogFile)
		}
	}
	config := l.catalogConfig(CatalogFile + ".new")
	config.Create = true
	draft := config.Engine.Path
	if err := errors.Join(os.RemoveAll(draft), os.RemoveAll(draft+".wal")); err != nil {
		return err
	}
	verifier, err := l.config.FirstVerifier()
	if err != nil {
		return err
	}
	c, err := catalog.Open(ctx, config)
	if err != nil {
		return err
	}
	err = populate(ctx, c, verifier)
	if c.Close(); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(l.dir, CatalogFile)); err != nil {
		return err
	}
	return errors.Join(syncFile(l.dir), syncFile(filepath.Dir(l.dir)))
}

// populate commits snapshot 0.
func populate(ctx context.Context, c *catalog.Catalog, verifier string) error {
	tx, err := c.NewTx("the first start")
	if err != nil {
		return err
	}
	defer tx.Close()
	tx.Author = FirstRole
	if err := tx.Lock(ctx); err != nil {
		return err
	}
	admin := &catalog.Role{ID: c.NewID(), Name: catalog.AdminRole}
	first := &catalog.Role{ID: c.NewID(), Name: FirstRole, Login: true, Verifier: verifier}
	public := &catalog.Schema{ID: c.NewID(), Name: DefaultSchema}
	err = errors.Join(
		tx.PutRole(ctx, admin),
		tx.PutRole(ctx, first),
		tx.AddSchema(ctx, public),
		tx.AddStorage(ctx, &catalog.Storage{ID: c.NewID(), Name: DefaultStorage, URI: defaultFolder}),
		tx.SetGrants(ctx, nil, []catalog.Grant{
			{Object: admin.ID, Role: first.ID, Privilege: catalog.Member},
			{Object: public.ID, Role: admin.ID, Privilege: catalog.Owner},
			{Object: public.ID, Role: catalog.Public, Privilege: catalog.Usage},
		}),
	)
	if err != nil {
		return err
	}
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	return tx.Conn().Do("CHECKPOINT")
}

// claimDefaultStorage gives the default storage its marker, for as long as the
// lake has never been written to. Later, a missing marker means a missing volume.
func (l *Lake) claimDefaultStorage(ctx context.Context) error {
	if l.Catalog.LastCommit() > 1 {
		return nil
	}
	s := l.Catalog.Definitions().StorageNamed(DefaultStorage)
	if _, err := l.OwnedStore(ctx, s); err == nil {
		return nil // without a write, for which there may be no room
	}
	_, err := l.claim(ctx, s)
	return err
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
