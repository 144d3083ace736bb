package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dredge/dredge/duck"
)

// stamp tells a table's versions apart, among those made since the catalog was
// opened. Two with the same count of rewrites differ only by appended files.
type stamp struct{ versions, rewrites int64 }

// stamped returns some stamps as the transaction's commit leaves them.
func (w *write) stamped(before map[ID]stamp) map[ID]stamp {
	if len(w.versioned) == 0 {
		return before
	}
	after := maps.Clone(before)
	for id, rewrites := range w.versioned {
		after[id] = stamp{before[id].versions + 1, before[id].rewrites + rewrites}
	}
	return after
}

// index is the files of one version in memory, so that planning a query need not
// scan the catalog. It is shared between transactions, and never changed.
type index struct {
	stamp
	files []File
	// bounds has, for the columns that queries have tested, an entry for each of the first files.
	bounds map[ID][]bounds
	// tooLarge says that files is left empty.
	tooLarge bool
}

// bounds is a column's statistics in one file. Low and high are keys that sort as
// the values do, or empty if they are not known.
type bounds struct {
	values, nulls, nan bool
	low, high          string
}

// maxIndexed is the most files that one index holds, and that all hold together.
const maxIndexed = 250_000

// indexes holds the newest index of each table.
type indexes struct {
	mu      sync.Mutex
	byTable map[ID]*index
}

func (x *indexes) get(table ID) *index {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byTable[table]
}

func (x *indexes) keep(table ID, made *index) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if known := x.byTable[table]; known != nil && known.versions > made.versions {
		return
	}
	delete(x.byTable, table)
	total := len(made.files)
	for _, other := range x.byTable {
		total += len(other.files) + 1
	}
	if total > maxIndexed || x.byTable == nil {
		x.byTable = map[ID]*index{}
	}
	x.byTable[table] = made
}

// indexable reports whether the transaction sees a table as a commit left it.
func (tx *Tx) indexable(t *Table) bool {
	if tx.Locked() {
		if _, changed := tx.write.versioned[t.ID]; changed {
			return false
		}
	}
	return tx.view.stamps != nil && tx.view.defs.Table(t.ID) == t
}

// index returns the index of an indexable table's current version, with the bounds
// of some columns. It is nil if the version is too large.
func (tx *Tx) index(ctx context.Context, t *Table, columns []Column) (*index, error) {
	want, known := tx.view.stamps[t.ID], tx.catalog.indexes.get(t.ID)
	x := &index{stamp: want, bounds: map[ID][]bounds{}}
	extends := known != nil && known.rewrites == want.rewrites && known.versions <= want.versions
	if extends {
		x.files, x.tooLarge = known.files, known.tooLarge
		maps.Copy(x.bounds, known.bounds)
	}
	grown := !extends || known.stamp != want
	if grown && !x.tooLarge {
		if err := tx.addFiles(ctx, t, x); err != nil {
			return nil, err
		}
	}
	for _, c := range columns {
		if len(x.bounds[c.ID]) < len(x.files) {
			if err := tx.addBounds(ctx, c, x); err != nil {
				return nil, err
			}
			grown = true
		}
	}
	if grown {
		tx.catalog.indexes.keep(t.ID, x)
	}
	if x.tooLarge {
		return nil, nil
	}
	return x, nil
}

// addFiles adds the files that are newer than those in an index.
func (tx *Tx) addFiles(ctx context.Context, t *Table, x *index) error {
	var last FileID
	if len(x.files) > 0 {
		last = x.files[len(x.files)-1].ID
	}
	newer, err := tx.files(ctx, t, fmt.Sprintf("%s AND data_file_id > %d LIMIT %d", visibleAt(Current), last, maxIndexed+1))
	if x.files = slices.Concat(x.files, newer); len(x.files) > maxIndexed {
		*x = index{stamp: x.stamp, tooLarge: true}
	}
	return err
}

// addBounds adds a column's bounds for the files that an index has none for.
func (tx *Tx) addBounds(ctx context.Context, c Column, x *index) error {
	files := x.files[len(x.bounds[c.ID]):]
	added := slices.Repeat([]bounds{{values: true, nulls: true}}, len(files))
	low, high := "NULL::BLOB", "NULL::BLOB"
	if Bounded(c.Type) {
		low, high = sortKey(boundValue("min_value", c.Type)), sortKey(boundValue("max_value", c.Type))
	}
	err := tx.conn.Each(ctx, fmt.Sprintf(`
		SELECT data_file_id, value_count > 0, null_count > 0, contains_nan, %s, %s
		FROM pga_file_column_statistics WHERE column_id = %d AND data_file_id >= %d`, low, high, c.ID, files[0].ID), func(r duck.Row) error {
		if i, ok := slices.BinarySearchFunc(files, FileID(r.Int(0)), func(f File, id FileID) int { return int(f.ID - id) }); ok {
			added[i] = bounds{r.Bool(1), r.Bool(2), r.Bool(3), r.Text(4), r.Text(5)}
		}
		return nil
	})
	x.bounds[c.ID] = slices.Concat(x.bounds[c.ID], added)
	return err
}

// sortKey returns an expression for bytes that sort as a value does, or NULL for
// NULL. Without the text at its end, a short key would come as an integer.
func sortKey(value string) string {
	return fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN create_sort_key(%[1]s, 'ASC NULLS LAST', '', 'ASC NULLS LAST') END", value)
}
