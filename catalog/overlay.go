package catalog

import (
	"context"
	"slices"
)

// overlay is how a transaction's current version of a table differs from the one
// that the catalog's rows give.
type overlay struct {
	// ended is the files that its pending changes have ended, and added those that they leave.
	ended     map[FileID]bool
	added     []NewFile
	deletions []Deletion
	// A repeatable transaction does not see the files with from <= id < to.
	from, to FileID
}

func (o *overlay) empty() bool {
	return len(o.ended)+len(o.added)+len(o.deletions) == 0 && o.from == o.to
}

func (o *overlay) hides(f File) bool { return o.ended[f.ID] || o.from <= f.ID && f.ID < o.to }

// thin adds its deletions to those of some files.
func (o *overlay) thin(files []File) {
	if len(o.deletions) == 0 {
		return
	}
	counts := deletedBy(o.deletions)
	for i, f := range files {
		files[i].Deleted += counts[f.ID]
	}
}

// overlay fails if there is no way to show the transaction a table as it should see it.
func (tx *Tx) overlay(ctx context.Context, t *Table) (*overlay, error) {
	o := &overlay{}
	if tx.mode == repeatable && tx.fixed.stamps[t.ID] != tx.view.stamps[t.ID] {
		if tx.fixed.stamps[t.ID].rewrites != tx.view.stamps[t.ID].rewrites {
			return nil, stale("Table " + t.String())
		}
		o.from, o.to = tx.fixed.nextFile, tx.view.nextFile
	}
	var own []change
	for _, c := range tx.pending {
		if c.table != nil && c.table.ID == t.ID {
			own = append(own, c)
		}
	}
	if len(own) == 0 {
		return o, nil
	}
	if err := tx.newJudge().Admit(ctx, tx.needsOf(own)); err != nil {
		return nil, err
	}
	o.ended = map[FileID]bool{}
	for _, c := range own {
		o.added = append(o.added, c.addedTo(t)...)
		o.deletions = append(o.deletions, c.deletions...)
		for _, f := range c.ended {
			o.ended[f.ID] = true
		}
	}
	o.added = slices.DeleteFunc(o.added, func(f NewFile) bool { return o.ended[f.ID] })
	return o, nil
}

// Pending reports whether the transaction has changes to a table that the
// catalog's rows do not show.
func (tx *Tx) Pending(t *Table) bool {
	return slices.ContainsFunc(tx.pending, func(c change) bool { return c.table != nil && c.table.ID == t.ID })
}

// addPending adds the pending changes to some sizes.
func (tx *Tx) addPending(sizes map[ID]Size) {
	for _, c := range tx.pending {
		for _, f := range c.added {
			sizes[c.table.ID] = Size{sizes[c.table.ID].Rows + f.Rows, sizes[c.table.ID].Bytes + f.Size}
		}
		for _, f := range c.ended {
			sizes[c.table.ID] = Size{sizes[c.table.ID].Rows - f.Live(), sizes[c.table.ID].Bytes - f.Size}
		}
		for _, d := range c.deletions {
			sizes[c.table.ID] = Size{sizes[c.table.ID].Rows - d.rows, sizes[c.table.ID].Bytes}
		}
	}
}
