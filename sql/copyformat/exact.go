package copyformat

import (
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Exact returns COPY's reader of a type that is not nested, in the mode in which it refuses
// whatever PostgreSQL would round or cut. A value may point into its text.
func Exact(t pgdata.Type, dates datetime.Reader) func(text string) (parquet.Value, error) {
	dates.Finest = finestUnit(t.Kind)
	_, convert := converterOf(t, &dates)
	exactly := func(holds func(text string, value parquet.Value) bool) converter {
		return func(text string) (parquet.Value, error) {
			value, err := convert(text)
			if err == nil && !holds(text, value) {
				err = pgerr.New(pgerr.NumericOutOfRange, `type %s cannot hold "%s" exactly`, t.SQLName(), Shorten(text))
			}
			return value, err
		}
	}
	switch {
	case t.Kind == pgdata.Decimal:
		return exactly(func(text string, _ parquet.Value) bool { return decimalPlaces(text) <= int(t.Scale) })
	case t.Kind.Float():
		return exactly(func(text string, value parquet.Value) bool { return sameDigits(text, value.Double(), t.Kind) })
	case t.Kind.Integer():
		return func(text string) (parquet.Value, error) {
			value, err := convert(text)
			// pandas writes the integers of a column that has a NULL as 5.0.
			if err != nil {
				if whole, fraction, _ := strings.Cut(strings.TrimSpace(text), "."); fraction != "" && strings.Trim(fraction, "0") == "" {
					return convert(whole)
				}
			}
			return value, err
		}
	case t.Length > 0 && t.Declared != pgdata.OIDBpchar:
		return func(text string) (parquet.Value, error) {
			if utf8.RuneCountInString(text) > int(t.Length) {
				return parquet.Value{}, pgerr.New(pgerr.StringTooLong, "value too long for type %s", t.SQLName())
			}
			return convert(text)
		}
	}
	return convert
}

// finestUnit returns the least difference between two times of a kind.
func finestUnit(kind pgdata.Kind) time.Duration {
	switch kind {
	case pgdata.TimestampS:
		return time.Second
	case pgdata.TimestampMS:
		return time.Millisecond
	case pgdata.TimestampNS:
		return time.Nanosecond
	}
	return time.Microsecond
}

// decimalPlaces returns how many a valid number needs.
func decimalPlaces(number string) (places int) {
	mantissa, power := cutExponent(strings.TrimSpace(number))
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if places = len(strings.TrimRight(fraction, "0")); power == "" {
		return places
	}
	if places == 0 {
		if strings.Trim(whole, "+-0") == "" {
			return 0
		}
		places = len(strings.TrimRight(whole, "0")) - len(whole)
	}
	exponent, _ := strconv.Atoi(power[1:]) // the converter has read it
	return places - exponent
}

// sameDigits reports whether a float, written to as many digits as its text has, gives those again.
func sameDigits(text string, f float64, kind pgdata.Kind) bool {
	size, safeDigits, leastNormal := 64, 15, 0x1p-1022
	if kind == pgdata.Float32 {
		size, safeDigits, leastNormal = 32, 6, 0x1p-126
	}
	if len(text) <= safeDigits && math.Abs(f) >= leastNormal || f == 0 || math.IsNaN(f) || math.IsInf(f, 0) {
		return true
	}
	significant := func(number string) string {
		mantissa, _ := cutExponent(strings.TrimSpace(number))
		return strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")
	}
	digits := significant(text)
	return digits == significant(strconv.FormatFloat(f, 'e', -1, size)) || digits == significant(strconv.FormatFloat(f, 'e', len(digits)-1, 64))
}

// Decode copies text as UTF-8. A byte-order mark overrules the encoding, which may be empty.
func Decode(to io.Writer, from io.Reader, encoding string) (err error) {
	c := charset{name: "UTF8"}
	if encoding != "" {
		if c, err = charsetNamed(encoding); err != nil {
			return err
		}
	}
	if from, err = c.decode(from); err != nil {
		return err
	}
	buffer, filled := make([]byte, 128<<10), 0
	for {
		n, readErr := from.Read(buffer[filled:])
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		filled += n
		whole := filled
		if readErr == nil { // the last character may go on in the next read
			for whole > max(filled-utf8.UTFMax, 0) && buffer[whole-1] >= utf8.RuneSelf {
				whole--
				if utf8.RuneStart(buffer[whole]) {
					break
				}
			}
		}
		if err := c.check(buffer[:whole]); err != nil {
			return pgerr.From(err).WithHint("Declare the file's encoding: encoding => 'WIN1252', or in COPY, ENCODING 'WIN1252'.")
		}
		if _, err := to.Write(buffer[:whole]); err != nil || readErr != nil {
			return err
		}
		filled = copy(buffer, buffer[whole:filled])
	}
}
