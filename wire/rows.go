package wire

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func formatOf(shape pgdata.Shape, column int) pgdata.Format {
	if len(shape.Formats) == 0 {
		return pgdata.TextFormat
	}
	return shape.Formats[column]
}

func rowDescription(shape pgdata.Shape) *pgproto3.RowDescription {
	fields := make([]pgproto3.FieldDescription, len(shape.Columns))
	for i, column := range shape.Columns {
		size := column.Type.Builtin().Size
		if column.Type.IsArray() {
			size = -1
		}
		fields[i] = pgproto3.FieldDescription{
			Name:         []byte(clean(column.Name)),
			DataTypeOID:  uint32(column.Type.OID()),
			DataTypeSize: size,
			TypeModifier: column.Type.Modifier(),
			Format:       int16(formatOf(shape, i)),
		}
	}
	return &pgproto3.RowDescription{Fields: fields}
}

// result holds the encoders of one result, from its first batch to its last.
type result struct {
	columns  []pgdata.Column
	formats  []pgdata.Format
	zone     *time.Location
	encoders []pgdata.Encoder
}

func newResult(shape pgdata.Shape) *result {
	r := &result{shape.Columns, shape.Formats, shape.Zone, make([]pgdata.Encoder, len(shape.Columns))}
	for i, column := range shape.Columns {
		r.encoders[i] = pgdata.NewEncoder(column.Type, formatOf(shape, i), shape.Zone)
	}
	return r
}

func (r *result) serves(shape pgdata.Shape) bool {
	return r != nil && r.zone == shape.Zone && slices.Equal(r.formats, shape.Formats) &&
		len(r.columns) == len(shape.Columns) && (len(r.columns) == 0 || &r.columns[0] == &shape.Columns[0])
}

// readable reports whether an encoder for one type can read a vector of another.
// Encoders trust the layout, so a mismatch would send stray memory.
func readable(as, held pgdata.Type) bool {
	isString := func(k pgdata.Kind) bool { return k == pgdata.Text || k == pgdata.JSON }
	return held.Kind == pgdata.Null || isString(as.Kind) && isString(held.Kind) ||
		as.Kind == held.Kind && as.Precision == held.Precision && as.Scale == held.Scale &&
			slices.EqualFunc(as.Fields, held.Fields, func(a, b pgdata.Field) bool { return readable(a.Type, b.Type) })
}

// rows frames DataRow messages in place, as pgproto3 would need each value apart.
func (o *output) rows(shape pgdata.Shape, batch pgdata.Batch, from, to int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if from >= to {
		return o.err
	}
	for i, column := range shape.Columns {
		if held := batch.Vectors[i].Type; !readable(column.Type, held) {
			return pgerr.New(pgerr.InternalError, "column %q is described as %s but holds %s", column.Name, column.Type, held)
		}
	}
	if !o.result.serves(shape) {
		o.result = newResult(shape)
	}
	encoders := o.result.encoders
	for row := from; row < to; row++ {
		start := len(o.buffer) + 1
		buffer := append(o.buffer, 'D', 0, 0, 0, 0, byte(len(encoders)>>8), byte(len(encoders))) //nolint:gocritic // a row joins the buffer only when whole
		for i, encoder := range encoders {
			buffer = encoder.AppendSized(buffer, &batch.Vectors[i], row)
		}
		if len(buffer)-start > math.MaxInt32 {
			return pgerr.New(pgerr.ProgramLimitExceeded, "row is larger than 2 GB")
		}
		binary.BigEndian.PutUint32(buffer[start:], uint32(len(buffer)-start))
		if err := o.queued(buffer); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) endResult() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.result = nil
}
