package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/storage"
)

// DroppedColumn returns a name for reading a dropped column, which no other column has.
func DroppedColumn(id catalog.ID) string { return fmt.Sprint(hiddenPrefix, "dropped_", id) }

// SearchPast has search read a scan, with the hidden columns, of all of a table's files
// that hold rows which are no longer current. They are read whole, deleted rows too, and as
// having the table's columns of now.
//
// No pin keeps a file that is queued already, so a sweep may overtake the search.
func (tx *Tx) SearchPast(ctx context.Context, t *catalog.Table, search func(scan string) error) error {
	history, queued, err := tx.PastFiles(ctx, t)
	if err != nil {
		return err
	}
	if queued, err = tx.stillStored(ctx, t, queued); err != nil {
		return err
	}
	files := slices.Concat(history, queued)
	for i := range files {
		files[i].Deleted = 0
	}
	scan, err := tx.scanFiles(ctx, Version{t, catalog.Current}, files, true)
	if err == nil {
		err = search(scan)
	}
	if err == nil {
		return nil
	}
	if left, again := tx.stillStored(ctx, t, queued); again == nil && len(left) < len(queued) {
		return ErrRunAgain
	}
	return err
}

// stillStored returns those of a table's files that its storage has.
func (tx *Tx) stillStored(ctx context.Context, t *catalog.Table, files []catalog.File) (stored []catalog.File, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	store, err := tx.StoreOf(t)
	if err != nil {
		return nil, err
	}
	keys := make([]storage.Key, len(files))
	for i, f := range files {
		keys[i] = ObjectOf(t, f).Key
	}
	_, outcomes := store.Stat(ctx, keys)
	for i, err := range outcomes {
		if err == nil {
			stored = append(stored, files[i])
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, store.Failure(ctx, err)
		}
	}
	if len(stored) < len(files) {
		return stored, store.CheckOwner(ctx) // an unmounted volume lacks them all
	}
	return stored, nil
}
