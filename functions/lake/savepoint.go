package lake

import (
	"context"

	"github.com/dredge/dredge/catalog"
)

// Savepoint is a place in a transaction.
type Savepoint struct {
	catalog                                                  *catalog.Savepoint
	written, onRollback, beforeCommit, afterCommit, withheld int
}

// Savepoint returns the place that the transaction has reached.
func (tx *Tx) Savepoint(ctx context.Context) (Savepoint, error) {
	point, err := tx.Tx.Savepoint(ctx)
	return Savepoint{point, len(tx.written), len(tx.onRollback), len(tx.beforeCommit), len(tx.afterCommit), len(tx.withheld)}, err
}

// RollbackTo takes back what was done since a savepoint, and removes the files that
// were written since. After an error the transaction can only be rolled back.
func (tx *Tx) RollbackTo(ctx context.Context, s Savepoint) (err error) {
	tx.undo(s, func() { err = tx.Tx.RollbackTo(ctx, s.catalog) })
	return err
}
