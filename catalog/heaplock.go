package catalog

import (
	"context"
	"slices"
	"sync"

	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgerr"
)

// HeapMode is how a transaction holds a heap table. Readers hold nothing.
type HeapMode int

// The modes.
const (
	// Shared is for writing rows, which any number of transactions may do.
	Shared HeapMode = iota
	// Exclusive keeps every other writer out. Rebuilding a table needs it: DuckDB
	// would let the copy commit without the rows that were committed meanwhile.
	Exclusive
)

// heapClock tells which heap tables have changed since a view was opened. Their
// commits take no writer lock, and so have no number.
type heapClock struct {
	mu     sync.Mutex
	time   int64
	tables map[ID]heapTimes
}

type heapTimes struct {
	// When a holder last committed, and when an exclusive one did.
	written, rebuilt int64
	// committing counts the commits whose outcome is not yet in those.
	committing int
}

func (h *heapClock) now() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.time
}

// during runs a commit by the holder of some locks.
func (h *heapClock) during(held []locks.Claim, commit func() error) error {
	note := func(committing int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.time++
		for _, claim := range held {
			if claim.Kind != locks.Heap {
				continue
			}
			times := h.tables[ID(claim.First)]
			times.written, times.committing = h.time, times.committing+committing
			if claim.Exclusive {
				times.rebuilt = h.time
			}
			h.tables[ID(claim.First)] = times
		}
	}
	note(1)
	defer note(-1)
	return commit()
}

func (t heapTimes) writtenSince(time int64) bool { return t.written > time || t.committing > 0 }

func (h *heapClock) of(table ID) heapTimes {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.tables[table]
}

func (h *heapClock) writtenSince(time int64) (tables []ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, times := range h.tables {
		if times.writtenSince(time) {
			tables = append(tables, id)
		}
	}
	return tables
}

// LockHeap holds a heap table until the transaction ends. The view may then move,
// so names must be resolved again.
func (tx *Tx) LockHeap(ctx context.Context, r *Relation, mode HeapMode, wait bool) error {
	if r.Temporary {
		return nil
	}
	claim := locks.Claim{Key: locks.Key{Kind: locks.Heap, First: int64(r.ID)}, Exclusive: mode == Exclusive}
	if !wait && !tx.held.Try(claim) {
		return pgerr.New(pgerr.LockNotAvailable, "could not obtain lock on relation %q", r.Name)
	}
	if err := tx.await(ctx, "table "+r.Name, claim); err != nil || tx.view == nil {
		return err
	}
	times := tx.catalog.heaps.of(r.ID)
	behind := times.rebuilt > tx.heapTime || mode == Exclusive && times.written > tx.heapTime
	switch {
	case tx.mode == repeatable && (behind || mode == Exclusive && slices.Contains(tx.missed, r.ID)):
		return stale("Table " + r.Name)
	case behind:
		return tx.catchUp(ctx)
	}
	return nil
}

// Overtaken reports whether a heap table may have rows that the view lacks.
func (tx *Tx) Overtaken(r *Relation) bool { return tx.catalog.heaps.of(r.ID).writtenSince(tx.heapTime) }

// Watch stands in for FOR UPDATE: from now on, the transaction fails if it writes
// a row of the table that another has changed since.
func (tx *Tx) Watch(ctx context.Context, r *Relation) error {
	if _, err := tx.Look(ctx); err != nil {
		return err
	}
	if !slices.Contains(tx.watched, r.ID) {
		tx.watched = append(tx.watched, r.ID)
	}
	return nil
}

// CheckRead fails if a repeatable transaction can no longer see a heap table as it was.
func (tx *Tx) CheckRead(r *Relation) error {
	if tx.mode != repeatable {
		return nil
	}
	return tx.CheckRewrite(r)
}

// CheckRewrite fails if the engine could not tell whether the rows that a statement
// removes from a heap table are still those that the transaction has relied on.
func (tx *Tx) CheckRewrite(r *Relation) error {
	if slices.Contains(tx.missed, r.ID) {
		return stale("Table " + r.Name)
	}
	return nil
}

// EngineObject returns a heap table or a sequence as a transaction's log knows it.
func (r *Relation) EngineObject() redo.Object {
	return redo.Object{ID: int64(r.ID), Name: r.EngineName(), Temporary: r.Temporary}
}

// ErrKeyTaken is the failure of a commit that brings a key which another
// transaction has committed meanwhile.
var ErrKeyTaken = pgerr.New(pgerr.UniqueViolation, "duplicate key value violates unique constraint").
	WithDetail("A concurrent transaction committed the same key first.")
