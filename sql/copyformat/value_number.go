package copyformat

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func numberError(err error, text string, t pgdata.Type) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return pgerr.New(pgerr.NumericOutOfRange, `value "%s" is out of range for type %s`, Shorten(text), t.Builtin().SQLName)
	}
	return Invalid(text, t)
}

func integerConverter(t pgdata.Type) (parquet.Node, converter) {
	switch {
	case t.Kind == pgdata.Int128:
		return parquet.String(), func(text string) (parquet.Value, error) {
			const maxText = 100 // big integers parse in quadratic time
			digits := strings.TrimSpace(text)
			n, ok := new(big.Int).SetString(digits[:min(len(digits), maxText)], 10)
			if !ok {
				return parquet.Value{}, Invalid(text, t)
			}
			if n.BitLen() > 127 || len(digits) > maxText {
				return parquet.Value{}, numberError(strconv.ErrRange, text, t)
			}
			return textValue(n.String()), nil
		}
	case t.Kind >= pgdata.Uint8:
		return parquet.Uint(64), func(text string) (parquet.Value, error) {
			n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "+"), 10, 8<<(t.Kind-pgdata.Uint8))
			return parquet.Int64Value(int64(n)), numberError(err, text, t)
		}
	}
	return parquet.Int(64), func(text string) (parquet.Value, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 8<<(t.Kind-pgdata.Int8))
		return parquet.Int64Value(n), numberError(err, text, t)
	}
}

func floatConverter(t pgdata.Type) converter {
	size := 64
	if t.Kind == pgdata.Float32 {
		size = 32
	}
	return func(text string) (parquet.Value, error) {
		f, err := strconv.ParseFloat(strings.TrimSpace(text), size)
		if strings.IndexByte(text, '_') >= 0 {
			err = strconv.ErrSyntax
		}
		if f == 0 && err == nil {
			if mantissa, _ := cutExponent(text); strings.ContainsAny(mantissa, "123456789") {
				err = strconv.ErrRange
			}
		}
		return parquet.DoubleValue(f), numberError(err, text, t)
	}
}

// cutExponent cuts a number before its "e", if it has one.
func cutExponent(number string) (mantissa, exponent string) {
	for i := range len(number) {
		if number[i] == 'e' || number[i] == 'E' {
			return number[:i], number[i:]
		}
	}
	return number, ""
}

// maxInt64Digits is the greatest precision that Parquet holds in 64 bits.
const maxInt64Digits = 18

func decimalConverter(t pgdata.Type) (parquet.Node, converter) {
	if t.Precision <= maxInt64Digits {
		return parquet.Decimal(int(t.Scale), maxInt64Digits, parquet.Int64Type), func(text string) (parquet.Value, error) {
			n, err := parseDecimal(text, t)
			return parquet.Int64Value(int64(n.low)), err
		}
	}
	return parquet.Decimal(int(t.Scale), int(t.Precision), parquet.FixedLenByteArrayType(16)), func(text string) (parquet.Value, error) {
		n, err := parseDecimal(text, t)
		if err == nil && n == (wide{}) && t.Equal(pgdata.Numeric()) {
			if mantissa, _ := cutExponent(text); strings.ContainsAny(mantissa, "123456789") {
				err = pgerr.Unsupported("a numeric that is too small for %d decimal places", t.Scale).WithHint("Declare more, as in numeric(38,20).")
			}
		}
		data := binary.BigEndian.AppendUint64(make([]byte, 0, 16), n.high)
		return parquet.FixedLenByteArrayValue(binary.BigEndian.AppendUint64(data, n.low)), err
	}
}

// wide is a 128-bit integer in two's complement.
type wide struct{ high, low uint64 }

func (w wide) mulAdd(factor, term uint64) wide {
	high, low := bits.Mul64(w.low, factor)
	low, carry := bits.Add64(low, term, 0)
	return wide{w.high*factor + high + carry, low}
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return true
}

// parseDecimal returns a number in units of its type's last place, rounded half
// away from zero.
func parseDecimal(text string, t pgdata.Type) (n wide, err error) {
	number := strings.TrimSpace(text)
	negative := strings.HasPrefix(number, "-")
	if negative || strings.HasPrefix(number, "+") {
		number = number[1:]
	}
	mantissa, power := cutExponent(number)
	whole, fraction, _ := strings.Cut(mantissa, ".")
	var exponent int64
	if power != "" {
		exponent, err = strconv.ParseInt(power[1:], 10, 16)
	}
	if err != nil || len(whole)+len(fraction) == 0 || !allDigits(whole) || !allDigits(fraction) {
		if word := strings.ToLower(number); word == "nan" || word == "inf" || word == "infinity" {
			return n, pgerr.Unsupported("the numeric value %s", text).WithHint("Use double precision, or the NULL option if it means NULL.")
		}
		return n, Invalid(text, t)
	}
	digit := func(i int) uint64 {
		switch {
		case i < 0 || i >= len(whole)+len(fraction):
			return 0
		case i < len(whole):
			return uint64(whole[i] - '0')
		}
		return uint64(fraction[i-len(whole)] - '0')
	}
	kept, significant, nines := len(whole)+int(exponent)+int(t.Scale), 0, 0
	for i := 0; i < kept && significant <= int(t.Precision); i++ {
		d := digit(i)
		if n = n.mulAdd(10, d); n != (wide{}) {
			significant++
		}
		if d == 9 {
			nines++
		}
	}
	if digit(kept) >= 5 {
		if n = n.mulAdd(1, 1); nines == significant {
			significant++
		}
	}
	if significant > int(t.Precision) {
		return n, pgerr.New(pgerr.NumericOutOfRange, "numeric field overflow").WithDetail(
			"A field with precision %d, scale %d must round to an absolute value less than 10^%d.", t.Precision, t.Scale, t.Precision-t.Scale)
	}
	if negative {
		n = wide{^n.high, ^n.low}.mulAdd(1, 1)
	}
	return n, nil
}
