package duck

import (
	"fmt"
	"time"

	"github.com/dredge/dredge/pgdata"
)

// Row is one row of a batch. Its getters return the zero value for NULL.
type Row struct {
	Vectors []pgdata.Vector
	Index   int
}

// Null reports whether a column is NULL.
func (r Row) Null(column int) bool { return r.Vectors[column].IsNull(r.Index) }

func get[T pgdata.Element](r Row, column int) (value T) {
	if r.Null(column) {
		return value
	}
	return pgdata.Values[T](&r.Vectors[column])[r.Index]
}

// Int returns a column that is an INTEGER, a BIGINT or a sum of them.
func (r Row) Int(column int) int64 {
	switch kind := r.Vectors[column].Type.Kind; kind {
	case pgdata.Int32:
		return int64(get[int32](r, column))
	case pgdata.Int64, pgdata.Null:
		return get[int64](r, column)
	case pgdata.Int128:
		return int64(get[pgdata.Wide](r, column).Low)
	default:
		panic(fmt.Sprintf("column %d is %s, not an integer", column, kind.Type()))
	}
}

// Bool returns a BOOLEAN column.
func (r Row) Bool(column int) bool { return get[bool](r, column) }

// Text returns a VARCHAR or BLOB column.
func (r Row) Text(column int) string {
	switch kind := r.Vectors[column].Type.Kind; kind {
	case pgdata.Text, pgdata.JSON, pgdata.Blob, pgdata.Null:
	default: // its bytes would be taken for a pointer
		panic(fmt.Sprintf("column %d is %s, not text", column, kind.Type()))
	}
	s := get[pgdata.String](r, column)
	return string(s.Bytes())
}

// OptionalText returns a VARCHAR column, or nil for NULL.
func (r Row) OptionalText(column int) *string {
	if r.Null(column) {
		return nil
	}
	return new(r.Text(column))
}

// Time returns a TIMESTAMPTZ column.
func (r Row) Time(column int) time.Time {
	if r.Null(column) {
		return time.Time{}
	}
	return time.UnixMicro(get[int64](r, column)).UTC()
}

// Ints returns a BIGINT[] column.
func (r Row) Ints(column int) []int64 {
	span := get[pgdata.Range](r, column)
	if span.Length == 0 {
		return nil
	}
	return append([]int64(nil), pgdata.Values[int64](&r.Vectors[column].Children[0])[span.Offset:][:span.Length]...)
}

// Map returns the entries of a MAP column by their keys, which are VARCHAR. An
// entry is a row of its key and its value.
func (r Row) Map(column int) map[string]Row {
	span := get[pgdata.Range](r, column)
	entries := make(map[string]Row, span.Length)
	for i := range span.Length {
		entry := Row{Vectors: r.Vectors[column].Children, Index: int(span.Offset + i)}
		entries[entry.Text(0)] = entry
	}
	return entries
}
