package catalog

import (
	"cmp"
	"context"
	"slices"
)

// Action is what a foreign key does about a key that goes, as confdeltype in pg_constraint.
type Action string

// The actions.
const (
	NoAction   Action = "a"
	Restrict   Action = "r"
	Cascade    Action = "c"
	SetNull    Action = "n"
	SetDefault Action = "d"
)

// Writes reports whether the action changes the rows that refer to the key.
func (a Action) Writes() bool { return a != NoAction && a != Restrict }

// Reference is a foreign key, with the heap table that has it.
type Reference struct {
	Constraint
	Table *Relation
}

// ForeignKeys returns those of a heap table.
func (r *Relation) ForeignKeys() (keys []Reference) {
	for _, c := range r.Heap.Constraints {
		if c.Kind == ForeignKey {
			keys = append(keys, Reference{c, r})
		}
	}
	return keys
}

// Referrers returns the foreign keys that refer to a table.
func (d *Definitions) Referrers(table ID) (keys []Reference) {
	for _, r := range d.Relations {
		if r.Heap != nil {
			keys = append(keys, slices.DeleteFunc(r.ForeignKeys(), func(key Reference) bool { return key.References != table })...)
		}
	}
	return keys
}

// Removal is how a statement can take keys out of a table.
type Removal struct {
	Deletes bool
	// Updates is the columns that it sets.
	Updates []ID
}

// Concerned returns the foreign keys that a removal concerns, also by way of their actions.
func (d *Definitions) Concerned(table ID, removal Removal) (keys []Reference) {
	type step struct {
		key     ID
		deletes bool
	}
	seen := map[step]bool{}
	var visit func(table ID, removal Removal)
	follow := func(key Reference, action Action, deletes bool) {
		if seen[step{key.ID, deletes}] {
			return
		}
		seen[step{key.ID, deletes}] = true
		keys = append(keys, key)
		if deletes && action == Cascade {
			visit(key.Table.ID, Removal{Deletes: true})
		} else if action.Writes() {
			visit(key.Table.ID, Removal{Updates: key.Columns})
		}
	}
	visit = func(table ID, removal Removal) {
		for _, key := range d.Referrers(table) {
			if removal.Deletes {
				follow(key, key.OnDelete, true)
			}
			if slices.ContainsFunc(key.ReferencedColumns, func(c ID) bool { return slices.Contains(removal.Updates, c) }) {
				follow(key, key.OnUpdate, false)
			}
		}
	}
	visit(table, removal)
	return keys
}

// DeletesReach returns the tables whose rows a DELETE from a table can change, by the actions of foreign keys.
func (d *Definitions) DeletesReach(table ID) (tables []*Relation) {
	for _, key := range d.Concerned(table, Removal{Deletes: true}) {
		if key.OnDelete.Writes() || key.OnUpdate.Writes() && key.References != table {
			tables = append(tables, key.Table)
		}
	}
	return tables
}

// HoldReferrers keeps the other writers out of the tables that a removal concerns. So the
// transaction sees every row that refers to a key, and whoever writes such a row later
// sees that the key is gone. The view may then move, so names must be resolved again.
func (tx *Tx) HoldReferrers(ctx context.Context, table ID, removal Removal) error {
	for held := map[ID]bool{}; ; {
		keys := slices.DeleteFunc(tx.Definitions().Concerned(table, removal), func(key Reference) bool { return held[key.Table.ID] })
		if len(keys) == 0 {
			return nil
		}
		first := slices.MinFunc(keys, func(a, b Reference) int { return cmp.Compare(a.Table.ID, b.Table.ID) }).Table
		if err := tx.LockHeap(ctx, first, Exclusive, true); err != nil {
			return err
		}
		held[first.ID] = true
	}
}

// SeeNewest moves the view, if a heap table may have rows that it lacks and should see.
// It reports whether it did.
func (tx *Tx) SeeNewest(ctx context.Context, r *Relation) (bool, error) {
	if tx.mode == repeatable || !tx.Overtaken(r) {
		return false, nil
	}
	return true, tx.catchUp(ctx)
}
