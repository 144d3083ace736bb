package pgdata

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

func integerEncoder(kind Kind, write func([]byte, int64) []byte) Encoder {
	switch kind {
	case Int8:
		return widened[int8](write)
	case Int16:
		return widened[int16](write)
	case Int32:
		return widened[int32](write)
	case Uint8:
		return widened[uint8](write)
	case Uint16:
		return widened[uint16](write)
	case Uint32:
		return widened[uint32](write)
	}
	return widened[int64](write)
}

func widened[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](write func([]byte, int64) []byte) Encoder {
	return func(dst []byte, v *Vector, row int) []byte { return write(dst, int64(Values[T](v)[row])) }
}

func appendInteger(dst []byte, n int64) []byte { return strconv.AppendInt(dst, n, 10) }

func appendFloat32(dst []byte, f float32) []byte {
	size := max(f, -f)
	return appendFloat(dst, float64(f), 32, size == 0 || size >= 1e-4 && size < 1e6)
}

func appendFloat64(dst []byte, f float64) []byte {
	size := math.Abs(f)
	return appendFloat(dst, f, 64, size == 0 || size >= 1e-4 && size < 1e15)
}

func appendFloat(dst []byte, f float64, width int, plain bool) []byte {
	switch {
	case plain:
		return strconv.AppendFloat(dst, f, 'f', -1, width)
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	// Go's shortest form may lie exactly halfway between two floats, as 1e+23
	// does. PostgreSQL then writes more digits.
	start := len(dst)
	for precision := -1; ; {
		dst = strconv.AppendFloat(dst[:start], f, 'e', precision, width)
		digits, tie := halfway(dst[start:], f, width)
		if !tie {
			return dst
		}
		precision = digits
	}
}

// halfway counts the digits of f's text in exponent form, and reports whether
// it is a whole number midway between f and a neighbouring float.
func halfway(text []byte, f float64, width int) (digits int, tie bool) {
	significand, exponent, _ := bytes.Cut(text, []byte("e+"))
	var odd uint64
	for _, c := range significand {
		if isDigit(c) {
			odd = odd*10 + uint64(c-'0')
			digits++
		}
	}
	power := 0
	for _, c := range exponent {
		power = power*10 + int(c-'0')
	}
	if power < digits {
		return digits, false
	}
	// The two are so close that they are equal if their odd factors are.
	odd >>= bits.TrailingZeros64(odd)
	for range power - digits + 1 {
		if odd > math.MaxUint64/5 {
			return digits, false
		}
		odd *= 5
	}
	mantissa := math.Float64bits(f)&(1<<52-1) | 1<<52
	if width == 32 {
		mantissa >>= 52 - 23
	}
	return digits, odd == 2*mantissa+1 || odd == 2*mantissa-1
}

// The sign words of a binary numeric.
const (
	numericPositive         = 0x0000
	numericNegative         = 0x4000
	numericNaN              = 0xC000
	numericInfinity         = 0xD000
	numericNegativeInfinity = 0xF000
)

// groupDigits is how many decimal digits one word of a binary numeric holds.
const groupDigits = 4

func numericEncoder(t Type, format Format) Encoder {
	load, scale := unscaledLoader(t), int(t.Scale)
	unconstrained := t.Precision == MaxPrecision && t.Scale >= NumericScale
	return func(dst []byte, v *Vector, row int) []byte {
		var room [MaxPrecision + 2]byte
		n := load(v, row)
		digits := wideDigits(&room, n, scale+1)
		whole, fraction := digits[:len(digits)-scale], digits[len(digits)-scale:]
		if unconstrained {
			fraction = fraction[:max(len(bytes.TrimRight(fraction, "0")), min(int(t.Length), scale))]
		}
		if format == BinaryFormat {
			return appendBinaryNumeric(dst, n.High < 0, digits[:len(whole)+len(fraction)], len(whole))
		}
		if n.High < 0 {
			dst = append(dst, '-')
		}
		dst = append(dst, whole...)
		if len(fraction) > 0 {
			dst = append(append(dst, '.'), fraction...)
		}
		return dst
	}
}

func unscaledLoader(t Type) func(*Vector, int) Wide {
	switch {
	case t.Kind == Uint64:
		return func(v *Vector, row int) Wide { return Wide{Low: Values[uint64](v)[row]} }
	case t.Kind == Int128 || t.Precision > 18:
		return func(v *Vector, row int) Wide { return Values[Wide](v)[row] }
	case t.Precision > 9:
		return loadWide[int64]
	case t.Precision > 4:
		return loadWide[int32]
	}
	return loadWide[int16]
}

func loadWide[T int16 | int32 | int64](v *Vector, row int) Wide {
	n := int64(Values[T](v)[row])
	return Wide{Low: uint64(n), High: n >> 63}
}

// wideDigits writes n's magnitude at the end of room, padded with zeros to width.
func wideDigits(room *[MaxPrecision + 2]byte, n Wide, width int) []byte {
	high, low := uint64(n.High), n.Low
	if n.High < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	at := len(room)
	if high != 0 {
		// A magnitude is at most 2^127, so the quotient fits in 64 bits.
		var tail uint64
		low, tail = bits.Div64(high, low, 1e19)
		for range 19 {
			at--
			room[at] = byte('0' + tail%10)
			tail /= 10
		}
	}
	for low > 0 || len(room)-at < width {
		at--
		room[at] = byte('0' + low%10)
		low /= 10
	}
	return room[at:]
}

// appendBinaryNumeric writes digits, the first point of which precede the
// decimal point, in groups aligned on it and without zero groups at either end.
func appendBinaryNumeric(dst []byte, negative bool, digits []byte, point int) []byte {
	header := len(dst)
	dst = append(dst, 0, 0, 0, 0, 0, 0)
	dst = appendInt16(dst, int64(len(digits)-point))
	body, end := len(dst), len(dst)
	weight := (point - 1) / groupDigits
	for first := point - (weight+1)*groupDigits; first < len(digits); first += groupDigits {
		var group int64
		for i := max(first, 0); i < first+groupDigits; i++ {
			group *= 10
			if i < len(digits) {
				group += int64(digits[i] - '0')
			}
		}
		if group == 0 && len(dst) == body {
			weight--
			continue
		}
		if dst = appendInt16(dst, group); group != 0 {
			end = len(dst)
		}
	}
	if end > body {
		binary.BigEndian.PutUint16(dst[header:], uint16((end-body)/2))
		binary.BigEndian.PutUint16(dst[header+2:], uint16(weight))
	}
	if negative {
		binary.BigEndian.PutUint16(dst[header+4:], numericNegative)
	}
	return dst[:end]
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
