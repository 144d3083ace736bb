package catalog

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgerr"
)

// Tx runs one client's transactions, one after another, on one goroutine.
//
// A transaction is a view, a list of pending changes to lake tables, and a log of
// what it has done in the engine. While that log is empty it holds nothing between
// statements: View opens a fresh view, and Release gives it up.
type Tx struct {
	// Author is the role that snapshots and operations record.
	Author string
	// LockTimeout bounds the wait for a lock. Zero waits for ever.
	LockTimeout time.Duration

	catalog *Catalog
	conn    *duck.Conn
	holder  string
	owner   *locks.Owner
	held    *locks.Stack // to the end of the transaction
	log     *redo.Log
	// lookout is nil until it is needed. See reader.
	lookout *Tx
	// serves says that it is another's lookout.
	serves bool

	sight
	work
	temporary temporary
	staged    staged
	// drafts counts the files that have been given a provisional id.
	drafts FileID
	// reads is what the statement has read.
	reads []read
	// pretended is nil while the transaction goes by the catalog's clock.
	pretended func() time.Time
}

// work is what a transaction has done outside the engine.
type work struct {
	// pending is the changes that wait for the writer lock. Under it there are none.
	pending []change
	write   *write // nil without the writer lock
	// copied is what its statements that store rows have read.
	copied []read
}

func (w work) clone() work {
	w.pending = slices.Clip(w.pending)
	if w.write != nil {
		copied := *w.write
		copied.changes, copied.sweeps = slices.Clip(copied.changes), slices.Clip(copied.sweeps)
		copied.versioned, copied.stats = maps.Clone(copied.versioned), maps.Clone(copied.stats)
		w.write = &copied
	}
	return w
}

// NewTx opens a Tx. A sweep names holder as the reason why a file must stay.
func (c *Catalog) NewTx(holder string) (*Tx, error) {
	conn, err := c.Connect()
	if err != nil {
		return nil, err
	}
	owner := c.locks.NewOwner()
	return &Tx{catalog: c, conn: conn, holder: holder, owner: owner, held: owner.NewStack(), log: redo.New(conn, c.Connect, owner)}, nil
}

// Close rolls back and frees the Tx.
func (tx *Tx) Close() {
	tx.Rollback()
	tx.conn.Close()
	if tx.lookout != nil {
		tx.lookout.Close()
	}
}

// Conn returns the connection on which the transaction runs.
func (tx *Tx) Conn() *duck.Conn { return tx.conn }

// Log returns the log through which every write on Conn must go, unless the
// transaction is frozen.
func (tx *Tx) Log() *redo.Log { return tx.log }

// Owner returns the transaction's client as the table of locks knows it.
func (tx *Tx) Owner() *locks.Owner { return tx.owner }

// Changes returns a number that grows whenever the Tx changes the catalog.
func (tx *Tx) Changes() int { return tx.log.Changes() + len(tx.pending) }

// Uncommitted reports whether the transaction has anything to commit, or is about to.
func (tx *Tx) Uncommitted() bool { return tx.Locked() || len(tx.pending) > 0 || !tx.log.Empty() }

// Rollback ends the transaction, taking back what it did.
func (tx *Tx) Rollback() {
	tx.closeView()
	tx.temporary.rollback()
	tx.log.Reset()
	tx.Unpin()
	tx.pin.Release()
	tx.sight, tx.work = sight{}, work{}
	tx.held.Truncate(0)
}

func stale(what string) error {
	return pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
		WithDetail("%s changed after this transaction's view was fixed.", what).
		WithHint("Run the transaction again.")
}

func damaged(format string, args ...any) error {
	return pgerr.New(pgerr.DataCorrupted, "the catalog is damaged: %s", fmt.Sprintf(format, args...))
}
