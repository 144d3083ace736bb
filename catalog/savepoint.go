package catalog

import (
	"context"

	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgerr"
)

// Savepoint is a place in a transaction. It is good until the transaction ends,
// or goes back to an earlier one.
type Savepoint struct {
	work
	mark      *redo.Mark
	locks     int
	watched   int
	temporary []*Relation
}

// Savepoint returns the place that the transaction has reached.
func (tx *Tx) Savepoint(ctx context.Context) (*Savepoint, error) {
	mark, err := tx.log.Mark(ctx)
	if err != nil {
		return nil, err
	}
	return &Savepoint{work: tx.clone(), mark: mark, locks: tx.held.Len(), watched: len(tx.watched), temporary: tx.temporary.open}, nil
}

// RollbackTo takes back what was done since a savepoint, and gives up the locks
// that were taken since. After an error the transaction can only be rolled back.
func (tx *Tx) RollbackTo(ctx context.Context, s *Savepoint) error {
	defer tx.held.Truncate(s.locks)
	tx.work, tx.watched = s.clone(), tx.watched[:s.watched]
	tx.temporary.set(s.temporary)
	if tx.view == nil && !tx.Steady() || tx.view != nil && tx.log.At(s.mark) {
		return nil
	}
	err := tx.redo(ctx, s.mark)
	switch {
	case pgerr.Is(err, pgerr.UniqueViolation):
		return redo.ErrLost.WithDetail("A concurrent transaction has committed a key that this one had written.")
	case err == nil && tx.mode == repeatable && tx.fixed.definitions != tx.view.definitions:
		return stale("Table definitions, roles or options")
	}
	return err
}
