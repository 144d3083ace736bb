package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// Bounded reports whether columns of a type have bounds. The others have no
// order that their text would keep.
func Bounded(t pgdata.Type) bool {
	return !t.Nested() && t.Kind != pgdata.JSON && t.Kind != pgdata.Interval && t.Kind != pgdata.TimeTZ
}

// BoundText returns an expression for a value as the catalog writes it: as the
// engine's text, with instants in UTC whatever the session's zone.
func BoundText(value string, t pgdata.Type) string {
	if t.Kind == pgdata.TimestampTZ {
		return utcText("timezone('UTC', " + value + ")")
	}
	return "CAST(" + value + " AS VARCHAR)"
}

func utcText(timestamp string) string {
	return fmt.Sprintf("CAST(%[1]s AS VARCHAR) || if(isfinite(%[1]s), '+00', '')", timestamp)
}

// orderType returns the type in which the bounds of a column are compared with
// each other. Instants are all in UTC, and parsing them with a zone is slow.
func orderType(t pgdata.Type) pgdata.Type {
	if t.Kind == pgdata.TimestampTZ {
		return pgdata.Timestamp.Type()
	}
	return t
}

// boundValue returns an expression for a bound as a value of its column's type.
// It is NULL for a bound that a later, wider type wrote.
func boundValue(text string, t pgdata.Type) string {
	value := "TRY_CAST(" + text + " AS " + duck.TypeName(orderType(t)) + ")"
	if t.Kind == pgdata.TimestampTZ {
		return "make_timestamptz(epoch_us(" + value + "))"
	}
	return value
}

// widenBounds returns a statement that keeps a column's bounds true when its
// type changes. Only floats need it: the shortest text of a float32 is another
// number as a float64. Files that are no longer current will never be read in the
// new type, and may be from when the column had a wider one.
func widenBounds(t *Table, column ID, from, to pgdata.Type) string {
	if from.Kind != pgdata.Float32 || to.Kind != pgdata.Float64 {
		return ""
	}
	return fmt.Sprintf(`
		UPDATE pga_file_column_statistics
		SET min_value = min_value::FLOAT::DOUBLE::TEXT, max_value = max_value::FLOAT::DOUBLE::TEXT
		WHERE column_id = %d AND data_file_id IN (SELECT data_file_id FROM pga_data_file WHERE table_id = %d AND end_snapshot IS NULL)`,
		column, t.ID)
}

// compareBounds orders two bounds as their type does. It is not ok for the
// rare ones, such as dates BC, that it leaves to the engine.
func compareBounds(t pgdata.Type, a, b string) (order int, ok bool) {
	switch kind := t.Kind; {
	case kind.Integer() || kind == pgdata.Decimal:
		x, errX := decimal.NewFromString(a)
		y, errY := decimal.NewFromString(b)
		return x.Cmp(y), errX == nil && errY == nil
	case kind.Float():
		x, errX := strconv.ParseFloat(a, 64)
		y, errY := strconv.ParseFloat(b, 64)
		return cmp.Compare(x, y), errX == nil && errY == nil
	case kind == pgdata.Blob:
		return bytes.Compare(blobBytes(a), blobBytes(b)), true
	case kind == pgdata.Date || kind >= pgdata.Timestamp && kind <= pgdata.TimestampNS:
		return strings.Compare(a, b), plainDate(a) && plainDate(b)
	}
	return strings.Compare(a, b), true
}

// plainDate reports whether text begins with a date that sorts as text does.
func plainDate(text string) bool {
	return strings.IndexByte(text, '-') == len("2006") && !strings.Contains(text, "BC")
}

// blobBytes reads the engine's text for a blob, in which \xNN is one byte.
func blobBytes(text string) []byte {
	var blob []byte
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '\\' && i+3 < len(text) {
			n, _ := strconv.ParseUint(text[i+2:i+4], 16, 8)
			b, i = byte(n), i+3
		}
		blob = append(blob, b)
	}
	return blob
}

// maxBoundBytes is the length beyond which a bound is cut.
const maxBoundBytes = 256

// Shorten cuts long bounds so that they still contain every value.
func (s *ColumnStats) Shorten(t pgdata.Type) {
	if s.Min == nil || len(*s.Min) <= maxBoundBytes && len(*s.Max) <= maxBoundBytes {
		return
	}
	if t.Kind != pgdata.Text {
		s.Min, s.Max = nil, nil
		return
	}
	s.Min = new(prefix(*s.Min))
	if len(*s.Max) > maxBoundBytes {
		s.Max = new(above(*s.Max))
	}
}

func prefix(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxBoundBytes)], "")
}

// above returns short text that sorts after the given one, or that text itself
// if there is none.
func above(text string) string {
	runes := []rune(prefix(text))
	for i := len(runes) - 1; i >= 0; i-- {
		if utf8.ValidRune(runes[i] + 1) {
			return string(append(runes[:i], runes[i]+1))
		}
	}
	return text
}
