// Package commit decides which transactions may commit, and gathers those that
// wait into groups. It knows nothing of how the catalog stores them.
package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// The ids of the catalog.
type (
	// TableID identifies a lake table.
	TableID int64
	// ColumnID identifies a column, whatever it is called.
	ColumnID int64
	// FileID identifies a committed data file.
	FileID int64
	// CheckID identifies a check constraint, whatever it and its columns are called.
	CheckID int64
)

// Change is what one write needs of the lake. With no Inputs it is an append.
type Change struct {
	Table TableID
	// Name is the table's, as the write knew it.
	Name string
	// Displaced says that the name is now another relation's.
	Displaced bool
	// Incomplete says that it rewrote files without a column that they have, and that the table now has again.
	Incomplete bool
	// Written is the columns of its new files, or nil if it has none.
	Written []Written
	// Checked is the constraints that their rows are known to meet.
	Checked []CheckID
	// Inputs is the files that it ends or deletes rows from, and Deleted the rows that they had lost before.
	Inputs  []FileID
	Deleted int64
	// Rewrites is the table's count when the inputs were seen to be current.
	Rewrites int64
}

// Written is a column of a change's new files.
type Written struct {
	ID       ColumnID
	Type     pgdata.Type
	HasNulls bool
}

// Table is a live table, as the newest commit left it.
type Table struct {
	Columns []Column
	Checks  []CheckID
	// Rewrites counts its changes other than appends.
	Rewrites int64
}

// Column is a column of a Table.
type Column struct {
	ID      ColumnID
	Type    pgdata.Type
	NotNull bool
	// HasInitial says that it is not NULL in a file that is older than it.
	HasInitial bool
}

// Lake is the newest state.
type Lake interface {
	// Table returns a table, unless it has been dropped.
	Table(TableID) (Table, bool)
	// Current returns how many of some files are current, and how many rows those have lost.
	Current(context.Context, TableID, []FileID) (files int, deleted int64, err error)
}

// ErrConflict is in the chain of every refusal. The work would succeed if it
// were done again on the newest state.
var ErrConflict = pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
	WithDetail("The table changed while the statement ran.").WithHint("Run the statement again.")

func conflict(c Change, what string) error {
	return pgerr.New(pgerr.SerializationFailure, "%w", ErrConflict).
		WithDetail("Another transaction has %s.", fmt.Sprintf(what, c.Name)).WithHint("Run the transaction again.")
}

// Judge admits transactions to one commit, each after those before it.
type Judge struct {
	Lake  Lake
	ended map[FileID]bool
}

// Admit fails unless all of a transaction's changes can follow those admitted
// so far. One that fails leaves no trace.
func (j *Judge) Admit(ctx context.Context, changes []Change) error {
	for _, c := range changes {
		if err := j.check(ctx, c); err != nil {
			return err
		}
	}
	if j.ended == nil {
		j.ended = map[FileID]bool{}
	}
	for _, c := range changes {
		for _, id := range c.Inputs {
			j.ended[id] = true
		}
	}
	return nil
}

func (j *Judge) check(ctx context.Context, c Change) error {
	const replaced = "replaced files of table %s that this one replaces"
	t, ok := j.Lake.Table(c.Table)
	switch {
	case !ok:
		return conflict(c, "dropped table %s")
	case c.Displaced:
		return conflict(c, "put something else in the place of table %s")
	case c.Incomplete, c.Written != nil && slices.ContainsFunc(t.Columns, func(column Column) bool { return !fits(c.Written, column) }):
		return conflict(c, "changed the columns of table %s so that the new rows do not fit")
	case c.Written != nil && slices.ContainsFunc(t.Checks, func(id CheckID) bool { return !slices.Contains(c.Checked, id) }):
		return conflict(c, "added a check constraint to table %s since the new rows were checked")
	case slices.ContainsFunc(c.Inputs, func(id FileID) bool { return j.ended[id] }):
		return conflict(c, replaced)
	case len(c.Inputs) == 0 || t.Rewrites == c.Rewrites:
		return nil
	}
	current, deleted, err := j.Lake.Current(ctx, c.Table, c.Inputs)
	if err == nil && (current < len(c.Inputs) || deleted != c.Deleted) {
		return conflict(c, replaced)
	}
	return err
}

// fits reports whether files suit a column as it is now. They need not have it:
// they then count as older than it, like any file that was there when it was added.
func fits(written []Written, c Column) bool {
	i := slices.IndexFunc(written, func(w Written) bool { return w.ID == c.ID })
	if i < 0 {
		return c.HasInitial || !c.NotNull
	}
	w := written[i]
	return w.Type.Equal(c.Type) && maxLength(w.Type) == maxLength(c.Type) && (!w.HasNulls || !c.NotNull)
}

func maxLength(t pgdata.Type) int32 {
	if t.IsArray() {
		return t.Elem().Length
	}
	return t.Length
}
