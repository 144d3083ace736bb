package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/dredge/dredge/duck"
)

// State is how far an operation has come.
type State string

// An operation's states, in order. Only a sweep is ever seen in the first two.
const (
	Requested State = "requested"
	Inflight  State = "inflight"
	Completed State = "completed"
)

// Operation is an operation that begins and ends without a journal.
type Operation struct {
	Kind  string
	Began time.Time // zero for now
	Done  Tally
	Error string

	id     OperationID // zero for a new one
	tables int         // in pga_operation_table
}

func (tx *Tx) newOperation() OperationID { return OperationID(tx.catalog.nextOperation.Add(1) - 1) }

// RecordOperation records a completed operation.
func (tx *Tx) RecordOperation(ctx context.Context, o Operation) (OperationID, error) {
	op, now := o.id, tx.catalog.Now()
	if op == 0 {
		op = tx.newOperation()
	}
	if o.Began.IsZero() {
		o.Began = now
	}
	return op, tx.exec(ctx, "INSERT INTO pga_operation VALUES (%d, %s, %s, '%s', %s, %s, %d, %[7]d, %d, nullif(%s, ''), %d, NULL)",
		op, duck.Quote(o.Kind), duck.Quote(tx.Author), Completed, duck.Instant(o.Began), duck.Instant(now),
		o.Done.Files, o.Done.Bytes, withoutPartitionValues(duck.Quote(o.Error)), o.tables)
}

// Unfinished returns the sweeps that were requested and have not completed.
func (tx *Tx) Unfinished(ctx context.Context) ([]OperationID, error) {
	return duck.Collect(ctx, tx.conn, unfinishedOperations+" ORDER BY 1", func(r duck.Row) OperationID { return OperationID(r.Int(0)) })
}

const unfinishedOperations = "SELECT operation_id FROM pga_operation WHERE state <> '" + string(Completed) + "'"

// claimedFiles is a relation of the files that unfinished sweeps have yet to delete.
const claimedFiles = `(
	SELECT operation_id, data_file_id, table_id, storage_id, key FROM pga_operation_file
	WHERE operation_id IN (` + unfinishedOperations + `) AND status = 'pending')`

// Progress returns how many of a sweep's files are gone, and how many it has.
func (tx *Tx) Progress(ctx context.Context, op OperationID) (done Tally, total int64, err error) {
	err = tx.conn.Each(ctx, fmt.Sprintf("SELECT files_done, bytes_done, files_total FROM pga_operation WHERE operation_id = %d", op),
		func(r duck.Row) error {
			done, total = Tally{r.Int(0), r.Int(1)}, r.Int(2)
			return nil
		})
	return done, total, err
}
