package copyformat

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// converter reads a value in PostgreSQL's text form. The result may point into text.
type converter func(text string) (parquet.Value, error)

// Unchecked reports whether a type is spooled as text that may fail to cast.
// Structs, maps and lists of them are spooled as JSON.
func Unchecked(t pgdata.Type) bool {
	if t.IsArray() {
		t = t.Elem()
	}
	return t.Nested()
}

// Invalid returns the error for text that is no value of a type.
func Invalid(text string, t pgdata.Type) *pgerr.Error {
	code, kind := pgerr.InvalidTextRepresentation, t.Builtin().Kind
	if kind >= pgdata.Date && kind <= pgdata.Interval {
		code = pgerr.InvalidDatetimeFormat
	}
	return pgerr.New(code, `invalid input syntax for type %s: "%s"`, t.Builtin().SQLName, Shorten(text))
}

// Converter returns COPY's reader of a type that is not an array. A value may point into its text.
func Converter(t pgdata.Type, dates *datetime.Reader) func(text string) (parquet.Value, error) {
	_, convert := converterOf(t, dates)
	return convert
}

// converterOf returns how the spool holds a type that is not an array.
func converterOf(t pgdata.Type, dates *datetime.Reader) (parquet.Node, converter) {
	switch kind := t.Kind; {
	case kind.Integer():
		return integerConverter(t)
	case kind.Float():
		return parquet.Leaf(parquet.DoubleType), floatConverter(t)
	case kind == pgdata.Decimal:
		return decimalConverter(t)
	case kind >= pgdata.Date && kind <= pgdata.Interval:
		return timeConverter(t, dates)
	case kind == pgdata.Bool:
		return parquet.Int(32), toBool
	case kind == pgdata.UUID:
		return parquet.UUID(), toUUID
	case kind == pgdata.Blob:
		return parquet.Leaf(parquet.ByteArrayType), toBytes
	case t.Declared == pgdata.OIDJSONB:
		return parquet.String(), toJSONB
	case kind == pgdata.JSON || t.Nested():
		return parquet.String(), toJSON
	}
	return parquet.String(), textConverter(t)
}

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func textValue(text string) parquet.Value { return parquet.ByteArrayValue(bytesOf(text)) }

func textConverter(t pgdata.Type) converter {
	limit := int(t.Length)
	return func(text string) (parquet.Value, error) {
		if limit > 0 && len(text) > limit {
			// Spaces beyond the limit are cut off without a complaint.
			kept := len(text) - max(utf8.RuneCountInString(text)-limit, 0)
			if strings.Trim(text[kept:], " ") != "" {
				return parquet.Value{}, pgerr.New(pgerr.StringTooLong, "value too long for type %s", t.SQLName())
			}
			text = text[:kept]
		}
		if t.Declared == pgdata.OIDBpchar && limit > 0 {
			text = strings.TrimRight(text, " ") // it is padded on its way out
		}
		return textValue(text), nil
	}
}

func toBool(text string) (parquet.Value, error) {
	switch value, ok := pgdata.ParseBool(text); {
	case !ok:
		return parquet.Value{}, Invalid(text, pgdata.Bool.Type())
	case value:
		return parquet.Int32Value(1), nil
	}
	return parquet.Int32Value(0), nil
}

func toUUID(text string) (parquet.Value, error) {
	digits := text
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		digits = text[1 : len(text)-1]
	}
	digits = strings.ReplaceAll(digits, "-", "")
	id, err := uuid.Parse(digits)
	if err != nil {
		return parquet.Value{}, Invalid(text, pgdata.UUID.Type())
	}
	return parquet.FixedLenByteArrayValue(id[:]), nil
}

func toBytes(text string) (parquet.Value, error) {
	data, err := pgdata.ParseBytea(text)
	return parquet.ByteArrayValue(data), err
}

func toJSON(text string) (parquet.Value, error) {
	if !json.Valid(bytesOf(text)) {
		return parquet.Value{}, Invalid(text, pgdata.JSON.Type())
	}
	return textValue(text), nil
}

func toJSONB(text string) (parquet.Value, error) {
	canonical, err := pgfunc.Canonical(text)
	if err != nil {
		return parquet.Value{}, Invalid(text, pgdata.JSON.Type())
	}
	return textValue(canonical), nil
}
