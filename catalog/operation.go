package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/dredge/dredge/catalog/internal/pga"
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

func (tx *Tx) newOperation() OperationID {
	if tx.Rehearsing() {
		return OperationID(tx.catalog.nextOperation.Load())
	}
	return OperationID(tx.catalog.nextOperation.Add(1) - 1)
}

// RecordOperation records a completed operation.
func (tx *Tx) RecordOperation(ctx context.Context, o Operation) (OperationID, error) {
	op, now := o.id, tx.Now()
	if op == 0 {
		op = tx.newOperation()
	}
	if o.Began.IsZero() {
		o.Began = now
	}
	return op, tx.change(ctx, change{operation: pga.Operation{
		ID: int64(op), Kind: o.Kind, Role: tx.Author, State: string(Completed), Requested: o.Began, Completed: now, FilesTotal: o.Done.Files,
		FilesDone: o.Done.Files, BytesDone: o.Done.Bytes, Error: Redact(o.Error), Tables: int64(o.tables),
	}})
}

// Detail is part of the record of an operation: what it was asked to do to a table
// and did, or a warning about it.
type Detail struct {
	// Table is nil for the lake.
	Table *Table
	// Arguments are written as in a call, with each age as the time that it came to.
	Arguments   string
	RowsRemoved int64
	Warning     string
}

// Explain adds to the record of an operation, unless that is zero.
func (tx *Tx) Explain(ctx context.Context, op OperationID, details []Detail) error {
	if op == 0 || len(details) == 0 {
		return nil
	}
	rows := make([]pga.OperationDetail, len(details))
	for i, d := range details {
		rows[i] = pga.OperationDetail{
			Operation: int64(op), Arguments: d.Arguments, RowsRemoved: d.RowsRemoved,
			Warning: Redact(d.Warning),
		}
		if d.Table != nil {
			rows[i].Table, rows[i].TableName = int64(d.Table.ID), d.Table.String()
		}
	}
	return tx.change(ctx, change{details: rows})
}

// Unfinished returns the sweeps that were requested and have not completed.
func (tx *Tx) Unfinished(ctx context.Context) ([]OperationID, error) {
	return duck.Collect(ctx, tx.conn, unfinishedOperations+" ORDER BY 1", func(r duck.Row) OperationID { return OperationID(r.Int(0)) })
}

const unfinishedOperations = "SELECT operation_id FROM pga_operation WHERE state <> '" + string(Completed) + "'"

// claimedFiles returns a relation of the files that running sweeps have yet to delete.
func (tx *Tx) claimedFiles() string {
	running := unfinishedOperations
	if ops := tx.catalog.abandoned.list(); len(ops) > 0 {
		running += " EXCEPT SELECT unnest(" + duck.Ints(ops) + ")"
	}
	return fmt.Sprintf(`(
		SELECT operation_id, data_file_id, table_id, storage_id, key FROM pga_operation_file
		WHERE operation_id IN (%s) AND status = '%s')`, running, Pending)
}

// Progress returns how many of a sweep's files are gone, and how many it has.
func (tx *Tx) Progress(ctx context.Context, op OperationID) (done Tally, total int64, err error) {
	err = tx.conn.Each(ctx, fmt.Sprintf("SELECT files_done, bytes_done, files_total FROM pga_operation WHERE operation_id = %d", op),
		func(r duck.Row) error {
			done, total = Tally{r.Int(0), r.Int(1)}, r.Int(2)
			return nil
		})
	return done, total, err
}

// Warned returns the tables, and Lake for the lake, about which the operations of this
// transaction's author have warned, since one of them.
func (tx *Tx) Warned(ctx context.Context, after OperationID) ([]ID, error) {
	return duck.Collect(ctx, tx.conn, fmt.Sprintf(`
		SELECT DISTINCT table_id FROM pga_operation_detail JOIN pga_operation USING (operation_id)
		WHERE operation_id > %d AND role_name = %s AND warning IS NOT NULL`, after, duck.Quote(tx.Author)), func(r duck.Row) ID { return ID(r.Int(0)) })
}
