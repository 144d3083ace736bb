package catalog

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Tx runs one client's transactions, one after another, on one goroutine.
//
// Until it is frozen or locked, a Tx holds nothing between statements: View
// opens a fresh view, and Release gives it up.
type Tx struct {
	// Author is the role that snapshots and operations record.
	Author string
	// LockTimeout bounds the wait for the writer lock. Zero waits for ever.
	LockTimeout time.Duration

	catalog *Catalog
	conn    *duck.Conn
	holder  string

	view   *state // nil without a view
	pin    *Pin
	frozen bool
	write  *write // nil without the writer lock
	// changes counts the statements that have changed the catalog.
	changes int
	// waiting and holding say how the Tx stands to the lock, for other goroutines.
	waiting, holding atomic.Bool

	heaps     []*heapLock
	viewClock int64 // of heapLocks, when the view was opened
	temporary temporary

	scratch     []string // temporary tables
	dropped     int      // how many of them the open transaction has dropped
	nextScratch int
}

// NewTx opens a Tx. A sweep names holder as the reason why a file must stay.
func (c *Catalog) NewTx(holder string) (*Tx, error) {
	conn, err := c.Connect()
	if err != nil {
		return nil, err
	}
	return &Tx{catalog: c, conn: conn, holder: holder}, nil
}

// Close rolls back and frees the Tx.
func (tx *Tx) Close() {
	tx.Rollback()
	tx.conn.Close()
}

// Conn returns the connection on which the transaction runs.
func (tx *Tx) Conn() *duck.Conn { return tx.conn }

// View makes sure that the transaction has a view, and returns its definitions.
func (tx *Tx) View(ctx context.Context) (*Definitions, error) {
	if tx.view != nil {
		return tx.Definitions(), nil
	}
	tx.viewClock = tx.catalog.heaps.clock.Load()
	// The pin comes first, so that it is never newer than what the view sees.
	seen := tx.catalog.published.Load()
	if tx.pin == nil {
		tx.pin = tx.catalog.pins.add(seen.commit, tx.holder)
	}
	if err := tx.conn.Do("BEGIN"); err != nil {
		return nil, err
	}
	tx.view = seen
	if seen.committing || seen != tx.catalog.published.Load() {
		actual, err := readState(ctx, tx.conn, seen)
		if err != nil {
			tx.closeView()
			return nil, err
		}
		tx.view = actual
	}
	return tx.Definitions(), nil
}

// Glance is View for a reader of the catalog alone, which holds no file back.
func (tx *Tx) Glance(ctx context.Context) error {
	_, err := tx.View(ctx)
	tx.pin.Release()
	return err
}

// Definitions returns the definitions of the open view, with the transaction's
// own changes, or else those last committed.
func (tx *Tx) Definitions() *Definitions {
	if tx.view == nil {
		return tx.temporary.over(tx.catalog.Definitions())
	}
	return tx.temporary.over(tx.view.defs)
}

// Freeze keeps the view until the transaction ends, as a write to a heap table
// or a repeatable read needs.
func (tx *Tx) Freeze(ctx context.Context) error {
	_, err := tx.View(ctx)
	tx.frozen = err == nil
	return err
}

// Locked reports whether the transaction holds the writer lock.
func (tx *Tx) Locked() bool { return tx.write != nil }

// LockState reports whether the transaction waits for the writer lock, and
// whether it holds it. Any goroutine may ask.
func (tx *Tx) LockState() (waiting, holding bool) { return tx.waiting.Load(), tx.holding.Load() }

// Changes returns a number that grows whenever the Tx changes the catalog.
func (tx *Tx) Changes() int { return tx.changes }

// Steady reports whether the view lasts until the transaction ends.
func (tx *Tx) Steady() bool { return tx.frozen || tx.Locked() }

// Pin returns a further pin on the view's files, for a reader that may outlive it.
func (tx *Tx) Pin() *Pin { return tx.catalog.pins.add(tx.pin.commit, tx.holder) }

// Release gives up the view and its pin, unless the transaction is steady.
func (tx *Tx) Release() {
	if !tx.Steady() {
		tx.closeView()
		tx.end()
	}
}

// Rollback ends the transaction, taking back what it did.
func (tx *Tx) Rollback() {
	tx.closeView()
	tx.temporary.rollback()
	tx.catalog.heaps.release(tx)
	tx.end()
}

func (tx *Tx) closeView() {
	if tx.view != nil {
		// This fails only if DuckDB has already ended the transaction itself.
		_ = tx.conn.Do("ROLLBACK")
		tx.view = nil
	}
}

// refreshView gives up a view that has written nothing but temporary tables,
// and keeps those.
func (tx *Tx) refreshView() error {
	if tx.view == nil {
		return nil
	}
	tx.view = nil
	return tx.conn.Do("COMMIT")
}

func (tx *Tx) end() {
	tx.pin.Release()
	tx.pin, tx.frozen = nil, false
	tx.unlock()
}

func (tx *Tx) unlock() {
	if tx.Locked() {
		tx.write = nil
		tx.holding.Store(false)
		<-tx.catalog.lock
	}
}

// Lock takes the writer lock, which is held until the transaction ends. Unless
// the view is frozen, it moves on to the newest state.
func (tx *Tx) Lock(ctx context.Context) error {
	if tx.Locked() {
		return nil
	}
	if !tx.frozen {
		if err := tx.refreshView(); err != nil {
			return err
		}
		tx.end() // so that waiting holds no file back
	}
	if err := tx.acquire(ctx); err != nil {
		return err
	}
	latest := tx.catalog.published.Load()
	tx.write = newWrite(latest)
	if _, err := tx.View(ctx); err != nil {
		tx.unlock()
		return err
	}
	if !tx.frozen {
		// The view is the truth even where the last commit's outcome is unknown.
		tx.write.head = tx.view.head
	} else if tx.view.definitions != latest.definitions || latest.committing {
		tx.unlock()
		return stale("Table definitions, roles or options")
	}
	return nil
}

func (tx *Tx) acquire(ctx context.Context) error {
	var timeout <-chan time.Time
	if tx.LockTimeout > 0 {
		timeout = time.After(tx.LockTimeout)
	}
	tx.waiting.Store(true)
	defer tx.waiting.Store(false)
	select {
	case tx.catalog.lock <- struct{}{}:
		tx.holding.Store(true)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timeout:
		return pgerr.New(pgerr.LockNotAvailable, "canceling statement due to lock timeout").
			WithDetail("Another transaction holds the lake's writer lock.")
	}
}

func stale(what string) error {
	return pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
		WithDetail("%s changed after this transaction's view was fixed.", what).
		WithHint("Run the transaction again.")
}

func damaged(format string, args ...any) error {
	return pgerr.New(pgerr.DataCorrupted, "the catalog is damaged: %s", fmt.Sprintf(format, args...))
}

// Stage runs a query into a temporary table, and returns the table's name and
// its number of rows. The table lasts until DropStaged or a rollback.
func (tx *Tx) Stage(ctx context.Context, query string) (string, int64, error) {
	tx.nextScratch++
	name := fmt.Sprintf("temp.staged_%d", tx.nextScratch)
	rows, err := tx.conn.Int(ctx, "CREATE TEMP TABLE "+name+" AS "+query)
	if err == nil {
		tx.scratch = append(tx.scratch, name)
	}
	return name, rows, err
}

// DropStaged drops the temporary tables that Stage made.
func (tx *Tx) DropStaged() {
	if tx.view == nil {
		tx.dropped = 0 // a rollback may have brought some back
	}
	for _, name := range tx.scratch[tx.dropped:] {
		// This fails only in an aborted transaction, after which it is tried again.
		_ = tx.conn.Do("DROP TABLE IF EXISTS " + name)
	}
	if tx.view == nil {
		tx.scratch = nil
	}
	tx.dropped = len(tx.scratch)
}
