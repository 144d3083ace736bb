package textfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
	"github.com/dredge/dredge/sql/copyformat"
)

// notation is how a file writes its values. The readers that it makes are each for one goroutine.
type notation struct {
	dates        datetime.Reader
	decimalComma bool
	null         string
}

func (r Reader) notation(d lake.Dialect) notation {
	session := r.Dates()
	dates := datetime.Reader{Order: cmp.Or(d.DateOrder, session.Order), Zone: session.Zone, Loading: true}
	return notation{dates: dates, decimalComma: d.DecimalComma, null: d.Null}
}

func isNumber(t pgdata.Type) bool { return t.Kind >= pgdata.Int8 && t.Kind <= pgdata.Decimal }

// exact is COPY's reader of a type that is not nested, for this notation.
func (n notation) exact(t pgdata.Type) func(string) (parquet.Value, error) {
	read := copyformat.Exact(t, n.dates)
	if !n.decimalComma || !isNumber(t) {
		return read
	}
	return func(text string) (parquet.Value, error) {
		if strings.Contains(text, ".") {
			return parquet.Value{}, copyformat.Invalid(text, t).WithHint("With a decimal comma, a number cannot have a point.")
		}
		return read(n.pointed(text))
	}
}

func (n notation) pointed(number string) string {
	if n.decimalComma {
		return strings.Replace(number, ",", ".", 1)
	}
	return number
}

// engineText is exact for any type, and gives text that the engine casts to it. A nested one goes through JSON.
func (n notation) engineText(t pgdata.Type) func(string) (string, error) {
	if t.Nested() {
		return n.nested(t)
	}
	read := n.exact(t)
	return func(text string) (string, error) {
		value, err := read(text)
		switch {
		case err != nil:
			return "", err
		case isNumber(t):
			return strings.TrimSpace(n.pointed(text)), nil
		case t.Kind >= pgdata.Date && t.Kind <= pgdata.Interval:
			return pgfunc.EngineTime(&n.dates, text, t.Kind)
		case t.Kind == pgdata.Bool:
			return strconv.FormatBool(value.Int32() == 1), nil
		case t.Kind == pgdata.UUID:
			return uuid.UUID(value.ByteArray()).String(), nil
		case t.Kind == pgdata.Blob:
			var escaped []byte
			for _, b := range value.ByteArray() {
				escaped = fmt.Appendf(escaped, `\x%02X`, b)
			}
			return string(escaped), nil
		}
		return string(value.ByteArray()), nil
	}
}

// rowFunc reads the text of one row, which is valid only in the call.
type rowFunc func(row int, text string) error

func textAt(texts *pgdata.Vector, row int) string {
	data := pgdata.Values[pgdata.String](texts)[row].Bytes()
	return unsafe.String(unsafe.SliceData(data), len(data))
}

// each is eachAs for a column whose values are not kept.
func (f *file) each(column int, kind pgdata.Kind, begin func(*duck.Results) rowFunc) string {
	return f.eachAs(column, pgdata.Bool.Type(), kind, begin)
}

// eachAs returns an expression that has the values of a column read as a type, and gives a kind.
// In CSV a blank is NULL, however it is quoted, unless the type is text.
func (f *file) eachAs(column int, t pgdata.Type, kind pgdata.Kind, begin func(*duck.Results) rowFunc) string {
	isNull := func(text string) bool {
		return f.isCSV && t.Kind != pgdata.Text && (text == f.null || strings.TrimSpace(text) == "")
	}
	return f.hook(kind, field(column), func(texts *pgdata.Vector, results duck.Results) (err error) {
		read := begin(&results)
		for row := range texts.Len {
			if texts.IsNull(row) || isNull(textAt(texts, row)) {
				results.SetNull(row)
				continue
			}
			text := textAt(texts, row)
			if !f.isCSV {
				text, err = unquoted(text, t)
			}
			if err == nil {
				err = read(row, text)
			}
			if err != nil {
				f.refused.CompareAndSwap(nil, &refusal{column, strings.Clone(textAt(texts, row)), f.withHint(err, text, t)})
				return err
			}
		}
		return nil
	})
}

// mostDigits is the greatest precision of a decimal that is read as an integer.
const mostDigits = 17

// converted returns an expression for a column as a type. The usual types are written straight into the engine's vectors.
func (f *file) converted(column int, t pgdata.Type) string {
	kind := t.Kind
	switch {
	case kind == pgdata.Text && t.Length == 0 && f.isCSV:
		return field(column)
	case kind >= pgdata.Int8 && kind <= pgdata.Int64, kind == pgdata.Decimal && t.Precision <= mostDigits:
		kind = pgdata.Int64
	case kind.Float():
		kind = pgdata.Float64
	}
	if kind == pgdata.Text || !slices.Contains(duck.HookKinds(), kind) {
		text := f.eachAs(column, t, pgdata.Text, func(results *duck.Results) rowFunc {
			read := f.engineText(t)
			return func(row int, text string) (err error) {
				if text, err = read(text); err == nil {
					results.SetText(row, text)
				}
				return err
			}
		})
		if t.Nested() {
			text = duck.Cast(text, pgdata.JSON.Type())
		}
		return duck.Cast(text, t)
	}
	value := f.eachAs(column, t, kind, func(results *duck.Results) rowFunc {
		read := f.exact(t)
		return func(row int, text string) error {
			value, err := read(text)
			switch kind {
			case pgdata.Date:
				pgdata.Values[int32](&results.Vector)[row] = value.Int32()
			case pgdata.Float64:
				pgdata.Values[float64](&results.Vector)[row] = value.Double()
			default:
				pgdata.Values[int64](&results.Vector)[row] = value.Int64()
			}
			return err
		}
	})
	if t.Kind == pgdata.Decimal {
		lastPlace := duck.Cast(fmt.Sprintf("'1e-%d'", t.Scale), pgdata.DecimalOf(t.Scale+1, t.Scale))
		value = duck.Cast(value, pgdata.DecimalOf(mostDigits+1, 0)) + " * " + lastPlace
	}
	return duck.Cast(value, t)
}

func (f *file) withHint(err error, text string, t pgdata.Type) error {
	switch failure := pgerr.From(err); {
	case errors.Is(err, datetime.ErrAmbiguous):
		failure = pgerr.New(failure.Code, `the order of day, month and year in "%s" is ambiguous`, copyformat.Shorten(text))
		return failure.WithHint("Declare it: date_order => 'DMY' or 'MDY', or in COPY, DATE_ORDER 'DMY'. SET DateStyle = 'ISO, DMY' does so too.")
	case failure.Hint != "":
	case isNumber(t) && strings.Contains(text, ","):
		return failure.WithHint("If that is a decimal comma, declare it: decimal_comma => true, or in COPY, DECIMAL_COMMA. A number with grouped digits must be loaded as text.")
	case f.isCSV && slices.Contains([]string{"NULL", `\N`, "NA", "N/A", "#N/A", "NONE", "-"}, strings.ToUpper(text)):
		return failure.WithHint("If this means NULL, declare it: null_string => '%[1]s', or in COPY, NULL '%[1]s'.", text)
	}
	return err
}

// code matches digits that would not come back from a number: 007, +4930.
var code = regexp.MustCompile(`^\s*(\+|-?0[0-9xXbB])`)

// checkGuesses makes text of each column that has a value which its guessed type would change or
// refuse. An ambiguous date is left for the load to name, since it can be declared.
func (f *file) checkGuesses(ctx context.Context) error {
	if len(f.columns) == 0 {
		return nil
	}
	wrong, counts := make([]atomic.Bool, len(f.columns)), []string{"count(*)"}
	for i, c := range f.columns {
		if c.Type.Kind == pgdata.Text {
			continue
		}
		counts = append(counts, "count("+f.eachAs(i, c.Type, pgdata.Int64, func(*duck.Results) rowFunc {
			read := f.engineText(c.Type)
			return func(_ int, text string) error {
				if _, err := read(text); err != nil && !errors.Is(err, datetime.ErrAmbiguous) || isNumber(c.Type) && code.MatchString(text) {
					wrong[i].Store(true)
				}
				return nil
			}
		})+")")
	}
	if _, err := f.conn.Exec(ctx, "SELECT "+strings.Join(counts, ", ")+" FROM "+f.from); err != nil {
		return err
	}
	for i, c := range f.columns {
		switch {
		case !wrong[i].Load():
		case c.Type.Nested():
			f.columns[i].Type = pgdata.JSON.Type()
		default:
			f.columns[i].Type = pgdata.Text.Type()
		}
	}
	return nil
}
