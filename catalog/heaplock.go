package catalog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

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

// heapLocks is who holds each heap table.
type heapLocks struct {
	clock atomic.Int64 // counts the transactions that have let go of tables

	mu       sync.Mutex
	tables   map[ID]*heapLock
	released chan struct{} // closed when a transaction lets go
}

type heapLock struct {
	holders map[*Tx]struct{}
	// sole holds the table exclusively, or waits for the other holders to end.
	sole *Tx
	// When the last holder let go, and the last exclusive one.
	written, rebuilt int64
}

// try takes a table. If it cannot, it returns a channel that says when to try
// again, and else the time of the last change that the holder must have seen.
func (h *heapLocks) try(tx *Tx, table ID, mode HeapMode) (retry <-chan struct{}, changed int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tables == nil {
		h.tables, h.released = map[ID]*heapLock{}, make(chan struct{})
	}
	l := h.tables[table]
	if l == nil {
		l = &heapLock{holders: map[*Tx]struct{}{}}
		h.tables[table] = l
	}
	_, holds := l.holders[tx]
	if l.sole != nil && l.sole != tx && (!holds || mode == Exclusive) {
		return h.released, 0
	}
	if !holds {
		l.holders[tx], tx.heaps = struct{}{}, append(tx.heaps, l)
	}
	if mode == Shared {
		return nil, l.rebuilt
	}
	if l.sole = tx; len(l.holders) > 1 {
		return h.released, 0
	}
	return nil, l.written
}

func (h *heapLocks) release(tx *Tx) {
	if len(tx.heaps) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.Add(1)
	for _, l := range tx.heaps {
		delete(l.holders, tx)
		if l.written = now; l.sole == tx {
			l.sole, l.rebuilt = nil, now
		}
	}
	close(h.released)
	h.released, tx.heaps = make(chan struct{}), nil
}

// LockHeap holds a heap table until the transaction ends. Only a transaction
// that holds nothing waits, so there is no deadlock; any other fails with 40001.
// A view that is not steady may be given up, so names must be resolved again.
func (tx *Tx) LockHeap(ctx context.Context, r *Relation, mode HeapMode, wait bool) error {
	if r.Temporary {
		return nil
	}
	holdsNothing := !tx.Steady() && len(tx.heaps) == 0
	var timeout <-chan time.Time
	if tx.LockTimeout > 0 {
		timeout = time.After(tx.LockTimeout)
	}
	for {
		retry, changed := tx.catalog.heaps.try(tx, r.ID, mode)
		switch {
		case retry == nil && changed <= tx.viewClock:
			return nil
		case retry != nil && !wait:
			return pgerr.New(pgerr.LockNotAvailable, "could not obtain lock on relation %q", r.Name)
		case retry != nil && !holdsNothing:
			return pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
				WithDetail("Another transaction holds table %s.", r.Name).WithHint("Run the transaction again.")
		case tx.Steady():
			return stale("Table " + r.Name)
		}
		if tx.Release(); retry == nil {
			return nil
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout:
			return pgerr.New(pgerr.LockNotAvailable, "canceling statement due to lock timeout").
				WithDetail("Another transaction holds table %s.", r.Name)
		}
	}
}

// Overtaken reports whether a heap table may have rows that the view lacks.
func (tx *Tx) Overtaken(r *Relation) bool {
	h := &tx.catalog.heaps
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.tables[r.ID]
	return l != nil && (l.written > tx.viewClock || len(l.holders) > 1)
}

// ErrKeyTaken is the failure of a commit that brings a key which another
// transaction has committed meanwhile.
var ErrKeyTaken = pgerr.New(pgerr.UniqueViolation, "duplicate key value violates unique constraint").
	WithDetail("A concurrent transaction committed the same key first.")
