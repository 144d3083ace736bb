// Package iceberg publishes a table as Iceberg metadata, of format version 2,
// over the Parquet files that it already has.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// manifestFiles is how many data files one manifest lists.
const manifestFiles = 5_000

// attemptsUnlocked is how often metadata may be outdated before it is written under the lock.
const attemptsUnlocked = 3

// Publish publishes a table's current version, unless it is published already, and
// reports whether it wrote anything. It takes the writer lock once the files are
// written. If Iceberg cannot represent the table, it fails with 0A000, and the
// transaction can go on.
func Publish(ctx context.Context, tx *lake.Tx, t *catalog.Table) (_ catalog.Publication, wrote bool, _ error) {
	var none catalog.Publication
	renewal := tx.Definitions().IsPublished(t)
	for attempt := 1; ; attempt++ {
		// The transaction's own version has no id until it holds the lock.
		if tx.Pending(t) || attempt > attemptsUnlocked {
			if err := tx.Lock(ctx); err != nil {
				return none, false, err
			}
		}
		defs, err := tx.View(ctx)
		if err != nil {
			return none, false, err
		}
		t = defs.Object(t.ID).Table
		if t == nil {
			return none, false, lake.ErrRunAgain
		}
		unwritten, err := tx.Savepoint(ctx)
		if err != nil {
			return none, false, err
		}
		p, wrote, err := describe(ctx, tx, t)
		if err != nil || !wrote {
			return p, false, err
		}
		switch ok, err := lockFor(ctx, tx, t, p); {
		case err != nil:
			return none, false, err
		case renewal && !tx.Definitions().IsPublished(t):
			return none, false, lake.ErrRunAgain // whoever withdrew it came first
		case ok:
			return p, true, tx.Publish(ctx, t, p)
		}
		if err := tx.RollbackTo(ctx, unwritten); err != nil {
			return none, false, err
		}
	}
}

// lockFor takes the writer lock, and reports whether a publication may still be
// recorded. Its version need not be current any more, as long as it can be tagged.
func lockFor(ctx context.Context, tx *lake.Tx, t *catalog.Table, p catalog.Publication) (bool, error) {
	if err := tx.Lock(ctx); err != nil || tx.Definitions().Object(t.ID).Table == nil {
		return false, err
	}
	versions, err := tx.Versions(ctx, []*catalog.Table{t}, p.Version)
	if err != nil {
		return false, err
	}
	last, err := tx.Publication(ctx, t)
	return versions[t.ID] == catalog.Version{Snapshot: p.Version} && last.Version <= p.Version, err
}

// describe writes the metadata of a table's current version, unless that is there.
func describe(ctx context.Context, tx *lake.Tx, t *catalog.Table) (_ catalog.Publication, wrote bool, _ error) {
	var none catalog.Publication
	store, err := tx.StoreOf(t)
	if err != nil {
		return none, false, err
	}
	versions, err := tx.Versions(ctx, []*catalog.Table{t}, catalog.Current)
	if err != nil {
		return none, false, err
	}
	w := &writer{table: t, store: store, version: versions[t.ID].Snapshot, now: tx.Lake.Catalog.Now()}
	p, err := tx.Publication(ctx, t)
	if err != nil {
		return none, false, err
	}
	if p.Version == w.version && p.URI == w.uri(p.Path) {
		if intact, err := w.intact(ctx, p); intact || err != nil {
			return p, false, err
		}
	}
	p = catalog.Publication{Version: w.version}
	p.Files, err = tx.WriteMetadata(ctx, t, func(add lake.AddMetadata) (err error) {
		w.add = add
		p.Path, err = w.write(ctx, tx)
		return err
	})
	if cause, ok := errors.AsType[unfaithful](err); ok {
		return none, false, cause.explain(t)
	} else if err != nil {
		return none, false, err
	}
	p.URI = w.uri(p.Path)
	return p, true, nil
}

// intact reports whether a publication's files are all there. A restored catalog
// may name some that have since been swept.
func (w *writer) intact(ctx context.Context, p catalog.Publication) (bool, error) {
	keys := make([]storage.Key, len(p.Files))
	for i, f := range p.Files {
		keys[i] = lake.ObjectOf(w.table, f).Key
	}
	_, outcomes := w.store.Stat(ctx, keys)
	switch err := errors.Join(outcomes...); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, w.store.Failure(ctx, err)
	}
	return true, nil
}

// write writes all the metadata, and returns the path of its root.
func (w *writer) write(ctx context.Context, tx *lake.Tx) (string, error) {
	files, err := tx.Files(ctx, w.table, catalog.Current, filter.Condition{})
	if err != nil {
		return "", err
	}
	if w.schema, err = newSchema(w.table); err != nil {
		return "", err
	}
	if w.mapping, err = w.schema.checkFiles(files); err != nil {
		return "", err
	}
	for some := range slices.Chunk(files, manifestFiles) {
		described, err := tx.Describe(ctx, w.table, some)
		if err != nil {
			return "", err
		}
		if err := w.addManifest(described); err != nil {
			return "", err
		}
	}
	list, err := w.addManifestList()
	if err != nil {
		return "", err
	}
	return w.addRoot(list, files)
}

func (w *writer) uri(path string) string { return w.location() + "/" + path }

// location is the URI of the table's folder. Iceberg takes it as it is, unescaped.
func (w *writer) location() string {
	uri := w.store.URI(storage.Key(w.table.Path))
	if strings.HasPrefix(uri, "/") {
		return "file://" + uri
	}
	return uri
}

// unfaithful is why an engine would not read from the files what Dredge does.
type unfaithful struct {
	reason string
	// ofFiles says that the table's own columns are fine.
	ofFiles bool
}

func (u unfaithful) Error() string { return u.reason }

func refuseColumn(format string, args ...any) error {
	return unfaithful{reason: fmt.Sprintf(format, args...)}
}

func refuseFiles(format string, args ...any) error {
	return unfaithful{reason: fmt.Sprintf(format, args...), ofFiles: true}
}

func (u unfaithful) explain(t *catalog.Table) error {
	err := pgerr.New(pgerr.FeatureNotSupported, "table %s cannot be published as Iceberg: %s", t, u.reason)
	if !u.ofFiles {
		return err
	}
	return err.WithHint("UPDATE %s SET %s = %[2]s rewrites every file, and changes no row and no origin.", t, catalog.QuoteName(t.Columns[0].Name))
}
