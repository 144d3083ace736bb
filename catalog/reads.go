package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dredge/dredge/pgerr"
)

// read is a table whose rows a statement has read, as of a commit. What the statement
// writes may be copies of them, and so must not commit after an erasure of the table.
type read struct {
	table ID
	name  string
	seen  CommitID
}

// Seen returns the commit whose lake tables the statement reads.
func (tx *Tx) Seen() CommitID {
	if tx.fixed == nil && tx.lookout != nil && tx.lookout.view != nil {
		return tx.lookout.view.commit
	}
	return cmp.Or(tx.fixed, tx.view, tx.catalog.published.Load().state).commit
}

// NoteRead says that the statement has been given the rows of a lake or heap table.
func (tx *Tx) NoteRead(o Object) {
	_, name := o.Name()
	r := read{table: o.ID(), name: name, seen: tx.Seen()}
	if o.Table == nil && tx.view != nil {
		r.seen = min(r.seen, tx.view.commit)
	}
	tx.reads = append(tx.reads, r)
}

// NoteWrite says that the statement stores rows.
func (tx *Tx) NoteWrite() {
	for _, r := range tx.reads {
		if !slices.ContainsFunc(tx.copied, func(known read) bool { return known.table == r.table && known.seen <= r.seen }) {
			tx.copied = append(slices.Clip(tx.copied), r)
		}
	}
}

// checkUnerased fails if a table has had an erasure since it was read.
func (s *state) checkUnerased(copied []read) error {
	for _, r := range copied {
		if s.erased[r.table] > r.seen {
			return pgerr.New(pgerr.SerializationFailure, "%w", ErrConflict).
				WithDetail("Rows have been erased from table %s since this transaction read it for a write.", r.name).
				WithHint("Run the transaction again.")
		}
	}
	return nil
}

// erasedAfter returns what state.erased will be after the commit.
func (w *write) erasedAfter() map[ID]CommitID {
	if len(w.erased) == 0 {
		return w.view.erased
	}
	erased := map[ID]CommitID{}
	maps.Copy(erased, w.view.erased)
	for _, table := range w.erased {
		erased[table] = w.commit + 1
	}
	return erased
}
