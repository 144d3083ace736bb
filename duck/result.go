package duck

import (
	"context"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// Result is the outcome of a statement, read batch by batch.
type Result struct {
	conn    *Conn
	handle  bindings.Result
	chunk   bindings.DataChunk
	columns []pgdata.Column
	paused  *paused // nil unless other statements may run while it is open
}

// Columns returns the result's columns.
func (r *Result) Columns() (_ []pgdata.Column, err error) {
	if r.columns == nil {
		r.columns, err = readColumns(bindings.ColumnCount(&r.handle), func(i bindings.IdxT) (string, bindings.LogicalType) {
			return bindings.ColumnName(&r.handle, i), bindings.ColumnLogicalType(&r.handle, i)
		})
	}
	return r.columns, err
}

// Changed returns the number of rows that the statement wrote.
func (r *Result) Changed() int64 { return int64(bindings.RowsChanged(&r.handle)) }

// Next returns the next batch, which has no rows at the end.
func (r *Result) Next(ctx context.Context) (pgdata.Batch, error) {
	columns, err := r.Columns()
	if err != nil {
		return pgdata.Batch{}, err
	}
	if ctx.Err() != nil {
		return pgdata.Batch{}, context.Cause(ctx)
	}
	r.dropChunk()
	if r.paused != nil && r.paused.whole {
		r.chunk = r.paused.take()
	} else if err := r.fetch(ctx); err != nil {
		return pgdata.Batch{}, err
	}
	if r.chunk.Ptr == nil {
		return pgdata.Batch{}, nil
	}
	batch := pgdata.Batch{Rows: int(bindings.DataChunkGetSize(r.chunk)), Vectors: make([]pgdata.Vector, len(columns))}
	for i, column := range columns {
		batch.Vectors[i] = view(bindings.DataChunkGetVector(r.chunk, bindings.IdxT(i)), column.Type, batch.Rows)
	}
	return batch, nil
}

func (r *Result) fetch(ctx context.Context) error {
	r.conn.interruptibly(ctx, func() { r.chunk = bindings.FetchChunk(r.handle) })
	if r.chunk.Ptr == nil {
		if p := &r.conn.presence; p.stream == r {
			defer p.endStream()
		}
		if message := bindings.ResultError(&r.handle); message != "" {
			return r.conn.failure(ctx, message)
		}
	}
	return nil
}

// Each calls visit for every remaining row, which is valid only in the call.
func (r *Result) Each(ctx context.Context, visit func(Row) error) error {
	for {
		batch, err := r.Next(ctx)
		if err != nil || batch.Rows == 0 {
			return err
		}
		for i := range batch.Rows {
			if err := visit(Row{Vectors: batch.Vectors, Index: i}); err != nil {
				return err
			}
		}
	}
}

// Close frees the result and its last batch.
func (r *Result) Close() {
	r.dropChunk()
	bindings.DestroyResult(&r.handle)
	if p := &r.conn.presence; p.stream == r {
		// The engine keeps the transaction of a stream that was left half read until the next statement.
		if p.gate != nil && !p.inTransaction {
			_ = r.conn.Do("SELECT 1")
		}
		p.endStream()
	}
	if r.paused != nil {
		r.paused.close()
		r.paused = nil
	}
}

func (r *Result) dropChunk() {
	if r.chunk.Ptr != nil {
		bindings.DestroyDataChunk(&r.chunk)
	}
}

// view points at an engine vector of n values.
func view(source bindings.Vector, t pgdata.Type, n int) pgdata.Vector {
	v := pgdata.Vector{Type: t, Len: n, Data: bindings.VectorGetData(source)}
	if mask := bindings.VectorGetValidity(source); mask != nil {
		v.Valid = unsafe.Slice((*uint64)(mask), (n+63)/64)
	}
	if t.Kind == pgdata.List || t.Kind == pgdata.Map {
		source, n = bindings.ListVectorGetChild(source), int(bindings.ListVectorGetSize(source))
	}
	for i, field := range t.Fields {
		child := source
		if t.Kind != pgdata.List {
			child = bindings.StructVectorGetChild(source, bindings.IdxT(i))
		}
		v.Children = append(v.Children, view(child, field.Type, n))
	}
	return v
}
