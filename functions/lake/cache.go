package lake

import (
	"context"
	"path/filepath"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/storage"
)

// restoreCache keeps the cached copies of the files that a readable version needs.
// The rest go, since no sweep would come for those that the catalog does not know.
func (l *Lake) restoreCache(ctx context.Context) {
	folders, stores := []string{filepath.Join(l.dir, cacheFolder)}, map[catalog.ID]*Store{}
	for _, s := range l.Catalog.Definitions().Storages {
		if store, err := l.Store(s); err == nil && store.bucket != nil {
			folders = append(folders, store.Scratch())
			stores[s.ID] = store
		}
	}
	err := l.cache.Restore(folders, func(keep func(storage.Store, storage.Object)) error { return l.eachNeeded(ctx, stores, keep) })
	if err != nil {
		l.Logger.Warn("cannot restore the cache", "error", err)
	}
}

// eachNeeded calls visit for the files in some storages that a readable version needs.
func (l *Lake) eachNeeded(ctx context.Context, stores map[catalog.ID]*Store, visit func(storage.Store, storage.Object)) error {
	tx, err := l.NewTx("start-up")
	if err != nil {
		return err
	}
	defer tx.Close()
	definitions, err := tx.View(ctx)
	if err != nil {
		return err
	}
	var tables []*catalog.Table
	byID := map[catalog.ID]*catalog.Table{}
	for _, t := range definitions.Tables {
		if stores[t.Storage] != nil {
			tables = append(tables, t)
			byID[t.ID] = t
		}
	}
	if len(tables) == 0 {
		return nil
	}
	return tx.EachKnown(ctx, tables, func(k catalog.Known) {
		if t := byID[k.Table]; k.Needed {
			visit(stores[t.Storage], ObjectOf(t, k.File))
		}
	})
}
