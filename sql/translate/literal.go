package translate

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// literalOf turns a value in PostgreSQL's text form into a constant of a type.
func (w *walker) literalOf(text string, t pgdata.Type) string {
	trimmed := strings.TrimSpace(text)
	switch {
	case t.Kind == pgdata.Null || t.Kind == pgdata.Text:
		return duck.Quote(text)
	case t.Kind == pgdata.Bool:
		return booleanLiteral(text)
	case t.Kind.Integer():
		return integerLiteral(text, t)
	case t.Kind.Float():
		bits := 64
		if t.Kind == pgdata.Float32 {
			bits = 32
		}
		mantissa, _, _ := strings.Cut(strings.ToLower(trimmed), "e")
		if f, err := strconv.ParseFloat(trimmed, bits); errors.Is(err, strconv.ErrRange) || err == nil && f == 0 && strings.ContainsAny(mantissa, "123456789") {
			fail(pgerr.New(pgerr.NumericOutOfRange, "%q is out of range for type %s", text, label(t)))
		} else if err != nil {
			fail(invalidInput(text, t))
		}
	case t.Kind == pgdata.Decimal:
		if whole, _ := countDigits(text); whole > int(t.Precision-t.Scale) {
			fail(pgerr.New(pgerr.NumericOutOfRange, "numeric field overflow").WithDetail(
				"A field with precision %d, scale %d must round to an absolute value less than 10^%d.",
				t.Precision, t.Scale, t.Precision-t.Scale))
		}
	case t.Kind == pgdata.Blob:
		return "unhex('" + hex.EncodeToString(must(pgdata.ParseBytea(text))) + "')"
	case isTemporal(t):
		trimmed = must(pgfunc.EngineTime(w.dates(), text, t.Kind))
	case t.IsArray() || t.Kind == pgdata.List && strings.HasPrefix(trimmed, "{"):
		if bounds, _, ok := strings.Cut(trimmed, "="); ok && bounds != "" && bounds[0] == '[' && strings.Contains(bounds, ":") && !strings.HasPrefix(bounds, "[1:") {
			fail(pgerr.Unsupported("an array whose first subscript is not 1"))
		}
		return w.itemLiteral(pgdata.Item{Array: append(pgdata.Array{}, must(pgdata.ParseArray(text))...)}, t)
	case t.Kind == pgdata.JSON || t.Nested():
		if !json.Valid([]byte(text)) {
			fail(invalidInput(text, t))
		}
		if isJSONB(t) {
			text = must(pgfunc.Canonical(text))
		}
		return duck.Cast(duck.Cast(duck.Quote(text), pgdata.JSON.Type()), t)
	}
	return duck.Cast(duck.Quote(trimmed), t)
}

func (w *walker) itemLiteral(item pgdata.Item, t pgdata.Type) string {
	switch {
	case item.Null:
		return nullOf(t).SQL
	case item.Array == nil:
		return w.literalOf(item.Text, t)
	case t.Kind != pgdata.List:
		fail(pgerr.Unsupported("a literal of a multidimensional array").WithHint("Write ARRAY[ARRAY[…], …]."))
	}
	return duck.Cast("["+duck.Join(item.Array, func(i pgdata.Item) string { return w.itemLiteral(i, t.Elem()) })+"]", t)
}

func invalidInput(text string, t pgdata.Type) error {
	return pgerr.New(pgerr.InvalidTextRepresentation, "invalid input syntax for type %s: %q", label(t), text)
}

func booleanLiteral(text string) string {
	word := strings.ToLower(strings.TrimSpace(text))
	abbreviates := func(full string) bool { return strings.HasPrefix(full, word) }
	switch {
	case word == "":
	case word == "1", word == "on", abbreviates("true"), abbreviates("yes"):
		return "true"
	case word == "0", word == "of", word == "off", abbreviates("false"), abbreviates("no"):
		return "false"
	}
	fail(invalidInput(text, pgdata.Bool.Type()))
	return ""
}

// integerBits returns how many bits an integer kind has for its magnitude.
func integerBits(k pgdata.Kind) int {
	if k >= pgdata.Uint8 {
		return 8 << (k - pgdata.Uint8)
	}
	return 8<<(k-pgdata.Int8) - 1
}

// maxNumberText keeps absurd input from the quadratic parser of big integers.
const maxNumberText = 1000

func integerLiteral(text string, t pgdata.Type) string {
	if len(text) > maxNumberText {
		fail(invalidInput(text, t))
	}
	n, ok := new(big.Int).SetString(strings.TrimSpace(text), 10)
	if !ok {
		fail(invalidInput(text, t))
	}
	digits, negative := n.String(), n.Sign() < 0
	if negative {
		n.Not(n)
	}
	if n.BitLen() > integerBits(t.Kind) || negative && t.Kind >= pgdata.Uint8 {
		fail(pgerr.New(pgerr.NumericOutOfRange, "value %q is out of range for type %s", text, label(t)))
	}
	if t.Kind == pgdata.Int32 && !negative {
		return digits
	}
	return duck.Cast(digits, t)
}

// countDigits returns how many digits a decimal number has before and after its point.
func countDigits(text string) (whole, fraction int) {
	number := strings.ToLower(strings.TrimSpace(text))
	if number != "" && (number[0] == '-' || number[0] == '+') {
		number = number[1:]
	}
	if number == "nan" || number == "inf" || number == "infinity" {
		fail(pgerr.Unsupported("the numeric value %s", text).WithHint("Use double precision."))
	}
	mantissa, power, scientific := strings.Cut(number, "e")
	before, after, _ := strings.Cut(mantissa, ".")
	exponent, err := strconv.ParseInt(power, 10, 16)
	digits := before + after
	if scientific && err != nil || digits == "" || strings.Trim(digits, "0123456789") != "" {
		fail(invalidInput(text, pgdata.Numeric()))
	}
	fraction = len(after) - int(exponent)
	if significant := strings.TrimLeft(digits, "0"); significant != "" {
		whole = len(significant) - fraction
	}
	return max(whole, 0), max(fraction, 0)
}

// exactType returns the decimal type that keeps a number's digits.
func exactType(text string) pgdata.Type { return decimalWith(countDigits(text)) }

// decimalWith returns a decimal type, giving up fractional digits if it must.
func decimalWith(whole, fraction int) pgdata.Type {
	whole = min(max(whole, 1), pgdata.MaxPrecision)
	fraction = min(fraction, pgdata.MaxPrecision-whole)
	return computed(pgdata.DecimalOf(uint8(whole+fraction), uint8(fraction)))
}
