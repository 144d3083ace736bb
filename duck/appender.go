package duck

import (
	"context"
	"time"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// Appender adds rows to a table of BIGINT, BOOLEAN, VARCHAR and TIMESTAMPTZ
// columns. Each setter fills the next column, and the last column ends the row.
type Appender struct {
	cells []cell
	width int
	// spill is called when cells holds a whole batch of rows.
	spill func()
}

type cell struct {
	kind   pgdata.Kind
	number int64
	text   string
}

const (
	// batchRows is how many rows an engine vector holds.
	batchRows = 2048
	// fewCells is the most for which a prepared INSERT is quicker than the engine's
	// appender, which plans a statement each time.
	fewCells = 1536
)

// Append adds the rows that fill writes to a table, whose columns must never change.
func (c *Conn) Append(ctx context.Context, schema, table string, fill func(*Appender)) (err error) {
	if err := c.presence.enter(ctx); err != nil {
		return err
	}
	defer c.presence.leave()
	name := Ident(schema) + "." + Ident(table)
	a := &Appender{}
	if a.width, err = c.width(ctx, name); err != nil {
		return err
	}
	a.spill = func() {
		if err == nil && len(a.cells) > 0 {
			err = c.appendBatch(ctx, schema, table, a)
		}
		a.cells = a.cells[:0]
	}
	if fill(a); len(a.cells)%a.width != 0 {
		panic("an unfinished row for " + table)
	}
	if err == nil && len(a.cells) > 0 && len(a.cells) <= fewCells {
		if c.together != nil {
			c.together.add(name, a)
			return nil
		}
		var alone inserts
		alone.add(name, a)
		return c.insert(ctx, &alone)
	}
	a.spill()
	return err
}

func (c *Conn) width(ctx context.Context, table string) (int, error) {
	known, _ := c.db.widths.Load(table)
	if width, ok := known.(int); ok {
		return width, nil
	}
	columns, err := c.Describe(ctx, "FROM "+table)
	if err == nil {
		c.db.widths.Store(table, len(columns))
	}
	return len(columns), err
}

func (c *Conn) appendBatch(ctx context.Context, schema, table string, a *Appender) error {
	var handle bindings.Appender
	defer bindings.AppenderDestroy(&handle)
	if bindings.AppenderCreate(c.handle, schema, table, &handle) == bindings.StateError {
		return c.appenderFailure(ctx, handle)
	}
	types := make([]bindings.LogicalType, a.width)
	for i := range types {
		types[i] = bindings.AppenderColumnType(handle, bindings.IdxT(i))
		defer bindings.DestroyLogicalType(&types[i])
	}
	chunk := bindings.CreateDataChunk(types)
	defer bindings.DestroyDataChunk(&chunk)
	for column := range a.width {
		a.fillVector(bindings.DataChunkGetVector(chunk, bindings.IdxT(column)), column)
	}
	bindings.DataChunkSetSize(chunk, bindings.IdxT(len(a.cells)/a.width))
	if bindings.AppendDataChunk(handle, chunk) == bindings.StateError || bindings.AppenderClose(handle) == bindings.StateError {
		return c.appenderFailure(ctx, handle)
	}
	return nil
}

func (a *Appender) fillVector(vector bindings.Vector, column int) {
	data := bindings.VectorGetData(vector)
	for row := range len(a.cells) / a.width {
		switch v := a.cells[row*a.width+column]; v.kind {
		case pgdata.Int64, pgdata.TimestampTZ:
			unsafe.Slice((*int64)(data), batchRows)[row] = v.number
		case pgdata.Bool:
			unsafe.Slice((*bool)(data), batchRows)[row] = v.number != 0
		case pgdata.Text:
			bindings.VectorAssignStringElementLen(vector, bindings.IdxT(row), unsafe.Slice(unsafe.StringData(v.text), len(v.text)))
		default:
			bindings.VectorEnsureValidityWritable(vector)
			bindings.ValiditySetRowInvalid(bindings.VectorGetValidity(vector), bindings.IdxT(row))
		}
	}
}

func (a *Appender) add(v cell) *Appender {
	if a.cells = append(a.cells, v); len(a.cells) == batchRows*a.width {
		a.spill()
	}
	return a
}

// Int writes a BIGINT.
func (a *Appender) Int(n int64) *Appender { return a.add(cell{kind: pgdata.Int64, number: n}) }

// OptionalInt writes a BIGINT, or NULL for zero.
func (a *Appender) OptionalInt(n int64) *Appender {
	if n == 0 {
		return a.Null()
	}
	return a.Int(n)
}

// Bool writes a BOOLEAN.
func (a *Appender) Bool(b bool) *Appender {
	if b {
		return a.add(cell{kind: pgdata.Bool, number: 1})
	}
	return a.add(cell{kind: pgdata.Bool})
}

// Time writes a TIMESTAMPTZ.
func (a *Appender) Time(t time.Time) *Appender {
	return a.add(cell{kind: pgdata.TimestampTZ, number: t.UnixMicro()})
}

// Text writes a VARCHAR, which must be valid UTF-8.
func (a *Appender) Text(s string) *Appender { return a.add(cell{kind: pgdata.Text, text: s}) }

// OptionalText writes a VARCHAR, or NULL for nil.
func (a *Appender) OptionalText(s *string) *Appender {
	if s == nil {
		return a.Null()
	}
	return a.Text(*s)
}

// Null writes NULL.
func (a *Appender) Null() *Appender { return a.add(cell{}) }
