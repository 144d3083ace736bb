// Package heap is the one door through which statements change heap tables and
// sequences in the engine. What passes is in the transaction's log, so a savepoint
// can take it back, and the view can move without losing it.
package heap

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/redo"
)

// Effect is what a statement may do to a table's rows.
type Effect uint8

// The effects.
const (
	// Adds only inserts.
	Adds Effect = iota
	// Rewrites may also update and delete.
	Rewrites
	// RewritesLast is Rewrites by the only statement of a transaction.
	RewritesLast
)

// Door is a transaction's way to its heap tables. It must hold those that it writes.
type Door struct{ tx *catalog.Tx }

// Of returns a transaction's door.
func Of(tx *catalog.Tx) Door { return Door{tx} }

// Write runs a statement on the transaction's connection that writes a table's rows.
func (d Door) Write(ctx context.Context, table *catalog.Relation, effect Effect, statement func() error) error {
	if _, err := d.tx.Look(ctx); err != nil {
		return err
	}
	if effect != Adds {
		if err := d.tx.CheckRewrite(table); err != nil {
			return err
		}
	}
	names := make([]string, len(table.Heap.Columns))
	for i, c := range table.Heap.Columns {
		names[i] = c.Name
	}
	d.tx.NoteWrite()
	d.tx.Unpin() // the statement's scans have pins of their own
	return d.tx.Log().Write(ctx, redo.Write{
		Object: table.EngineObject(), Columns: names, Removes: effect != Adds, Last: effect == RewritesLast,
	}, func() error { return d.tx.Conn().AddKeys(statement) })
}

// Exec is Write for SQL without a result, and returns the number of rows written.
func (d Door) Exec(ctx context.Context, table *catalog.Relation, effect Effect, sql string) (count int64, err error) {
	err = d.Write(ctx, table, effect, func() (err error) {
		count, err = d.tx.Conn().Exec(ctx, sql)
		return err
	})
	return count, err
}

// Build runs statements that make a table, empty, in the place of any that is there.
func (d Door) Build(ctx context.Context, table *catalog.Relation, sql string) error {
	if _, err := d.tx.Look(ctx); err != nil {
		return err
	}
	return d.tx.Log().Define(ctx, table.EngineObject(), sql)
}

// Lifetime returns the word that CREATE needs for a relation, if any.
func Lifetime(r *catalog.Relation) string {
	if r.Temporary {
		return "TEMP "
	}
	return ""
}

// Start makes a sequence, in the place of any that is there. Unlike setval, that is
// taken back by a rollback.
func (d Door) Start(ctx context.Context, r *catalog.Relation, first int64) error {
	if _, err := d.tx.Look(ctx); err != nil {
		return err
	}
	s, cycle := r.Sequence, ""
	if s.Cycle {
		cycle = " CYCLE"
	}
	return d.tx.Log().DefineSequence(ctx, r.EngineObject(), fmt.Sprintf("CREATE OR REPLACE %sSEQUENCE %s INCREMENT %d MINVALUE %d MAXVALUE %d START %d%s",
		Lifetime(r), r.EngineName(), s.Increment, s.Min, s.Max, first, cycle))
}
