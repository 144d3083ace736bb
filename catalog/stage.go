package catalog

import (
	"context"
	"fmt"
)

// staged is the temporary tables in which statements have held rows.
type staged struct {
	tables []stagedTable
	// spent counts the first of them, which have been dropped. They are remembered
	// while a rollback could bring them back.
	spent int
	made  int
}

type stagedTable struct {
	name string
	// logged says that the transaction's log makes it again.
	logged bool
}

// carried returns the tables that are in use, and that a rollback would lose for good.
func (s *staged) carried() (names []string) {
	for _, t := range s.tables[s.spent:] {
		if !t.logged {
			names = append(names, t.name)
		}
	}
	return names
}

// Stage runs a query into a temporary table, and returns the table's name and
// its number of rows. The table lasts until DropStaged or a rollback.
func (tx *Tx) Stage(ctx context.Context, query string) (string, int64, error) {
	return tx.stageAs(ctx, query, false)
}

// stage is Stage for a query on the catalog, on whose rows a change may be built.
func (tx *Tx) stage(ctx context.Context, query string) (string, int64, error) {
	return tx.stageAs(ctx, query, tx.Locked())
}

func (tx *Tx) stageAs(ctx context.Context, query string, logged bool) (name string, rows int64, err error) {
	tx.staged.made++
	name = fmt.Sprintf("temp.staged_%d", tx.staged.made)
	create := func(ctx context.Context) (err error) {
		rows, err = tx.conn.Int(ctx, "CREATE TEMP TABLE "+name+" AS "+query)
		return err
	}
	if logged {
		err = tx.log.Run(ctx, create)
	} else {
		err = create(ctx)
	}
	if err == nil {
		tx.staged.tables = append(tx.staged.tables, stagedTable{name, logged})
	}
	return name, rows, err
}

// DropStaged drops the temporary tables that Stage made.
func (tx *Tx) DropStaged() {
	from := tx.staged.spent
	tx.staged.spent = len(tx.staged.tables)
	if tx.view != nil {
		tx.dropSpent(from)
		return
	}
	tx.dropSpent(0)
	tx.staged.tables, tx.staged.spent = nil, 0
}

func (tx *Tx) dropSpent(from int) {
	for _, t := range tx.staged.tables[from:tx.staged.spent] {
		// This fails only in an aborted transaction, after which it is tried again.
		_ = tx.conn.Do("DROP TABLE IF EXISTS " + t.name)
	}
}
