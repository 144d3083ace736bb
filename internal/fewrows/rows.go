// Package fewrows writes a few rows as Parquet without the engine, whose planning
// would take many times as long. It covers only the types and values for which it
// gives exactly the schema, rows and bounds that the engine would.
package fewrows

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/pgdata"
)

// The most that one file takes. The engine too never splits so few rows.
const (
	MaxRows  = 2048
	MaxBytes = 1 << 20
)

// Rows has the values of each column, as COPY's converters make them.
type Rows [][]parquet.Value

// Len returns the number of rows.
func (r Rows) Len() int { return len(r[0]) }

// Size returns about how many bytes the rows take in a file, before compression.
func (r Rows) Size() (size int) {
	for _, column := range r {
		size += 8 * len(column)
		for _, v := range column {
			if v.Kind() == parquet.ByteArray {
				size += len(v.ByteArray())
			}
		}
	}
	return size
}

// CoversType reports whether a file can have a column of a type.
func CoversType(t pgdata.Type) bool {
	switch t.Kind {
	case pgdata.Bool, pgdata.Int16, pgdata.Int32, pgdata.Int64, pgdata.Float32, pgdata.Float64, pgdata.Decimal,
		pgdata.Date, pgdata.Time, pgdata.Timestamp, pgdata.TimestampTZ, pgdata.Blob, pgdata.UUID:
		return t.Declared == 0 && t.Length == 0
	case pgdata.Text:
		return t.OID() == pgdata.OIDText || t.OID() == pgdata.OIDVarchar
	case pgdata.JSON:
		return true
	}
	return false
}

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1_000_000
	// The years 1 to 9999, in days since 1970.
	firstDay, endDay = -719162, 2932897
)

// Covers reports whether a file can hold a value, which is not NULL. Left out are
// those whose order or text is the engine's own.
func Covers(t pgdata.Type, v parquet.Value) bool {
	switch t.Kind {
	case pgdata.Float32, pgdata.Float64:
		f := v.Double()
		return !math.IsNaN(f) && !math.IsInf(f, 0) && (f != 0 || !math.Signbit(f))
	case pgdata.Date:
		return v.Int32() >= firstDay && v.Int32() < endDay
	case pgdata.Time:
		return v.Int64() >= 0 && v.Int64() < microsPerDay
	case pgdata.Timestamp, pgdata.TimestampTZ:
		return v.Int64() >= firstDay*microsPerDay && v.Int64() < endDay*microsPerDay
	case pgdata.Text:
		return utf8.Valid(v.ByteArray())
	case pgdata.JSON:
		// The engine refuses half of a surrogate pair, which Go lets pass.
		text := v.ByteArray()
		return utf8.Valid(text) && !bytes.Contains(text, []byte(`\ud`)) && !bytes.Contains(text, []byte(`\uD`))
	}
	return true
}
