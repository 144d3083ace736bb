package duck

import (
	"context"
	"time"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// Appender adds rows to a table of BIGINT, BOOLEAN, VARCHAR and TIMESTAMPTZ
// columns without going through SQL. Each setter fills the next column, and the
// last column ends the row.
type Appender struct {
	conn    *Conn
	handle  bindings.Appender
	chunk   bindings.DataChunk
	vectors []bindings.Vector
	row     int
	column  int
	failed  bool
}

// Append adds the rows that fill writes to a table.
func (c *Conn) Append(ctx context.Context, schema, table string, fill func(*Appender)) error {
	a := &Appender{conn: c}
	defer bindings.AppenderDestroy(&a.handle)
	if bindings.AppenderCreate(c.handle, schema, table, &a.handle) == bindings.StateError {
		return a.failure(ctx)
	}
	types := make([]bindings.LogicalType, bindings.AppenderColumnCount(a.handle))
	for i := range types {
		types[i] = bindings.AppenderColumnType(a.handle, bindings.IdxT(i))
		defer bindings.DestroyLogicalType(&types[i])
	}
	a.chunk = bindings.CreateDataChunk(types)
	defer bindings.DestroyDataChunk(&a.chunk)
	for i := range types {
		a.vectors = append(a.vectors, bindings.DataChunkGetVector(a.chunk, bindings.IdxT(i)))
	}
	if fill(a); a.column != 0 {
		panic("an unfinished row for " + table)
	}
	if a.flush(); a.failed || bindings.AppenderClose(a.handle) == bindings.StateError {
		return a.failure(ctx)
	}
	return nil
}

func (a *Appender) failure(ctx context.Context) error {
	data := bindings.AppenderErrorData(a.handle)
	defer bindings.DestroyErrorData(&data)
	return a.conn.failure(ctx, bindings.ErrorDataMessage(data))
}

func (a *Appender) flush() {
	if a.row > 0 && !a.failed {
		bindings.DataChunkSetSize(a.chunk, bindings.IdxT(a.row))
		a.failed = bindings.AppendDataChunk(a.handle, a.chunk) == bindings.StateError
	}
	bindings.DataChunkReset(a.chunk)
	a.row = 0
}

// batchRows is how many rows an engine vector holds.
const batchRows = 2048

func (a *Appender) next() *Appender {
	if a.column++; a.column == len(a.vectors) {
		a.column = 0
		if a.row++; a.row == batchRows {
			a.flush()
		}
	}
	return a
}

func set[T pgdata.Element](a *Appender, value T) *Appender {
	unsafe.Slice((*T)(bindings.VectorGetData(a.vectors[a.column])), batchRows)[a.row] = value
	return a.next()
}

// Int writes a BIGINT.
func (a *Appender) Int(n int64) *Appender { return set(a, n) }

// OptionalInt writes a BIGINT, or NULL for zero.
func (a *Appender) OptionalInt(n int64) *Appender {
	if n == 0 {
		return a.Null()
	}
	return a.Int(n)
}

// Bool writes a BOOLEAN.
func (a *Appender) Bool(b bool) *Appender { return set(a, b) }

// Time writes a TIMESTAMPTZ.
func (a *Appender) Time(t time.Time) *Appender { return set(a, t.UnixMicro()) }

// Text writes a VARCHAR, which must be valid UTF-8.
func (a *Appender) Text(s string) *Appender {
	bindings.VectorAssignStringElementLen(a.vectors[a.column], bindings.IdxT(a.row), unsafe.Slice(unsafe.StringData(s), len(s)))
	return a.next()
}

// OptionalText writes a VARCHAR, or NULL for nil.
func (a *Appender) OptionalText(s *string) *Appender {
	if s == nil {
		return a.Null()
	}
	return a.Text(*s)
}

// Null writes NULL.
func (a *Appender) Null() *Appender {
	vector := a.vectors[a.column]
	bindings.VectorEnsureValidityWritable(vector)
	bindings.ValiditySetRowInvalid(bindings.VectorGetValidity(vector), bindings.IdxT(a.row))
	return a.next()
}
