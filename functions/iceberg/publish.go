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
		if folded, err := fold(ctx, tx, t); err != nil {
			return none, false, err
		} else if folded {
			continue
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

// fold rewrites the files in which an engine would find deleted rows, and reports whether there were any.
func fold(ctx context.Context, tx *lake.Tx, t *catalog.Table) (bool, error) {
	if files, err := tx.Unfolded(ctx, t); err != nil || len(files) == 0 {
		return false, err
	}
	if err := tx.BeginRewrite(ctx, t); err != nil {
		return false, err
	}
	if t = tx.Definitions().Object(t.ID).Table; t == nil {
		return false, lake.ErrRunAgain
	}
	return true, tx.Fold(ctx, t)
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

// plan returns a table's publication, and the writer of one of its current version. It touches no file.
func plan(ctx context.Context, tx *lake.Tx, t *catalog.Table) (p catalog.Publication, w *writer, err error) {
	store, err := tx.StoreOf(t)
	if err != nil {
		return p, nil, err
	}
	versions, err := tx.Versions(ctx, []*catalog.Table{t}, catalog.Current)
	if err != nil {
		return p, nil, err
	}
	p, err = tx.Publication(ctx, t)
	return p, &writer{table: t, store: store, version: versions[t.ID].Snapshot, now: tx.Lake.Catalog.Now()}, err
}

// repeats reports whether the writer would only repeat a publication. One that lies
// outside MetadataFolder gives the table's whole folder as its location.
func (w *writer) repeats(p catalog.Publication) bool {
	return p.Version == w.version && p.URI == w.uri(p.Path) && strings.HasPrefix(p.Path, lake.MetadataFolder)
}

// describe writes the metadata of a table's current version, unless that is there.
func describe(ctx context.Context, tx *lake.Tx, t *catalog.Table) (_ catalog.Publication, wrote bool, _ error) {
	var none catalog.Publication
	p, w, err := plan(ctx, tx, t)
	if err != nil {
		return none, false, err
	}
	if w.repeats(p) {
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
	if w.schema.widened != "" {
		tx.Notify(withRewriteHint(t, pgerr.Warning("Trino may fail on a filter on column %q of %s, as some files hold it with fewer digits", w.schema.widened, t)))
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

// prepare works out what engines are told of the table, and checks that they would read some files right.
func (w *writer) prepare(files []catalog.File) (err error) {
	if strings.ContainsAny(w.location(), "#?") {
		return refuseColumn(`the path of its storage has a "#" or a "?", where engines take a location to end`)
	}
	if w.schema, err = newSchema(w.table); err != nil {
		return err
	}
	w.specs = newSpecs(w.schema)
	w.mapping, err = w.schema.checkFiles(files)
	return err
}

// write writes all the metadata, and returns the path of its root.
func (w *writer) write(ctx context.Context, tx *lake.Tx) (string, error) {
	files, err := tx.Files(ctx, w.table, catalog.Current, filter.Condition{})
	if err != nil {
		return "", err
	}
	if err := w.prepare(files); err != nil {
		return "", err
	}
	for some := range slices.Chunk(files, manifestFiles) {
		described, err := tx.Describe(ctx, w.table, some)
		if err != nil {
			return "", err
		}
		if err := w.addManifests(described); err != nil {
			return "", err
		}
	}
	list, err := w.addManifestList()
	if err != nil {
		return "", err
	}
	return w.addRoot(list, files)
}

// location is what engines take for the table's folder. It holds no data file, as
// Trino's DROP TABLE deletes all that is there, whatever the table's properties say.
func (w *writer) location() string { return w.uri(lake.PublishedFolder) }

// uri returns the URI of a path in the table's folder. Iceberg takes it as it is, unescaped.
func (w *writer) uri(path string) string {
	uri := w.store.URI(storage.Key(w.table.Path)) + "/" + path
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
	return withRewriteHint(t, err)
}

func withRewriteHint(t *catalog.Table, err *pgerr.Error) *pgerr.Error {
	return err.WithHint("UPDATE %s SET %s = %[2]s rewrites every file, and changes no row and no origin.", t, catalog.QuoteName(t.Columns[0].Name))
}
