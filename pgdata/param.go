package pgdata

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/dredge/dredge/pgerr"
)

// ParamText returns a parameter, which must not be NULL, in PostgreSQL's text
// form for the type t.OID(). One sent as text is checked only for its encoding.
func ParamText(t Type, p Param) (string, error) {
	data := p.Data
	if p.Format == BinaryFormat {
		var err error
		if t.IsArray() {
			data, err = decodeArray(t.Elem(), data)
		} else {
			data, err = decodeValue(nil, t.Builtin(), data)
		}
		if err != nil {
			return "", err
		}
	}
	text := string(data)
	if err := CheckText(text); err != nil {
		return "", err
	}
	return text, nil
}

// CheckText refuses what PostgreSQL does not take as text: invalid UTF-8 and NUL.
func CheckText(text string) error {
	if utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 {
		return nil
	}
	for {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 {
			return pgerr.New(pgerr.InvalidEncoding, `invalid byte sequence for encoding "UTF8": 0x%02x`, text[0])
		}
		text = text[size:]
	}
}

func badBinary(typeName, detail string, args ...any) error {
	return pgerr.New(pgerr.InvalidBinaryRepresentation, "incorrect binary data format for type %s", typeName).
		WithDetail(detail, args...)
}

func readInt16(data []byte) int16 { return int16(binary.BigEndian.Uint16(data)) }
func readInt32(data []byte) int32 { return int32(binary.BigEndian.Uint32(data)) }
func readInt64(data []byte) int64 { return int64(binary.BigEndian.Uint64(data)) }

// decodeValue appends the text form of a binary value.
func decodeValue(dst []byte, b Builtin, data []byte) ([]byte, error) {
	// A name has a fixed size only where PostgreSQL stores it.
	if b.Size > 0 && b.OID != OIDName && len(data) != int(b.Size) {
		return nil, badBinary(b.SQLName, "The value has %d bytes instead of %d.", len(data), b.Size)
	}
	switch b.OID {
	case OIDBool:
		return appendBool(dst, data[0] != 0), nil
	case OIDInt2:
		return appendInteger(dst, int64(readInt16(data))), nil
	case OIDInt4:
		return appendInteger(dst, int64(readInt32(data))), nil
	case OIDInt8:
		return appendInteger(dst, readInt64(data)), nil
	case OIDOid:
		return appendInteger(dst, int64(binary.BigEndian.Uint32(data))), nil
	case OIDFloat4:
		return appendFloat32(dst, math.Float32frombits(binary.BigEndian.Uint32(data))), nil
	case OIDFloat8:
		return appendFloat64(dst, math.Float64frombits(binary.BigEndian.Uint64(data))), nil
	case OIDNumeric:
		return decodeNumeric(dst, data)
	case OIDDate:
		return decodeDate(dst, readInt32(data))
	case OIDTime, OIDTimeTZ:
		return decodeTime(dst, b, data)
	case OIDTimestamp, OIDTimestampTZ:
		return timestampStyleOf(b.Kind, nil).appendSince(dst, epochSeconds, readInt64(data)), checkTimestamp(readInt64(data))
	case OIDInterval:
		return appendInterval(dst, Span{Micros: readInt64(data), Days: readInt32(data[8:]), Months: readInt32(data[12:])}), nil
	case OIDBytea:
		return appendBytea(dst, data), nil
	case OIDUUID:
		return appendUUID(dst, [16]byte(data)), nil
	case OIDChar:
		return appendChar(dst, data[0]), nil
	case OIDJSONB:
		if len(data) == 0 || data[0] != jsonbVersion {
			return nil, badBinary(b.SQLName, "The value must start with the version number %d.", jsonbVersion)
		}
		data = data[1:]
	}
	return append(dst, data...), nil
}

// PostgreSQL's range, in days from 2000: from 4714 BC up to, but without, the
// year 5874898 for dates and 294277 for timestamps.
const (
	firstDay        = -2451545
	endDateDay      = 2145031949
	endTimestampDay = 106751983
)

func decodeDate(dst []byte, days int32) ([]byte, error) {
	switch {
	case days == math.MaxInt32 || days == math.MinInt32:
		return appendDate(dst, days), nil
	case days < firstDay || days >= endDateDay:
		return nil, pgerr.New(pgerr.DatetimeOverflow, "date out of range")
	}
	return appendDate(dst, days+epochDays), nil
}

func checkTimestamp(micros int64) error {
	days, _ := floorDiv(micros, secondsPerDay*microsPerSecond)
	if micros != math.MaxInt64 && micros != math.MinInt64 && (days < firstDay || days >= endTimestampDay) {
		return pgerr.New(pgerr.DatetimeOverflow, "timestamp out of range")
	}
	return nil
}

func decodeTime(dst []byte, b Builtin, data []byte) ([]byte, error) {
	micros := readInt64(data)
	if micros < 0 || micros > secondsPerDay*microsPerSecond {
		return nil, pgerr.New(pgerr.DatetimeOverflow, "time out of range")
	}
	if dst = appendTime(dst, micros); b.OID == OIDTime {
		return dst, nil
	}
	west := int(readInt32(data[8:]))
	if west < -maxOffset || west > maxOffset {
		return nil, badBinary(b.SQLName, "The offset from UTC must be less than 16 hours.")
	}
	return appendOffset(dst, -west), nil
}

func decodeNumeric(dst, data []byte) ([]byte, error) {
	const header, maxScale = 8, 0x3FFF
	if len(data) < header || len(data) != header+2*int(binary.BigEndian.Uint16(data)) {
		return nil, badBinary("numeric", "The value's length does not match its number of digits.")
	}
	weight, sign := int(readInt16(data[2:])), binary.BigEndian.Uint16(data[4:])
	scale, groups := int(binary.BigEndian.Uint16(data[6:])), data[header:]
	switch {
	case sign == numericNaN:
		return append(dst, "NaN"...), nil
	case sign == numericInfinity:
		return append(dst, "Infinity"...), nil
	case sign == numericNegativeInfinity:
		return append(dst, "-Infinity"...), nil
	case sign != numericPositive && sign != numericNegative || scale > maxScale:
		return nil, badBinary("numeric", "The sign or the scale is not valid.")
	}
	for i := 0; i < len(groups); i += 2 {
		if binary.BigEndian.Uint16(groups[i:]) > 9999 {
			return nil, badBinary("numeric", "A digit is not valid.")
		}
	}
	// Groups that were not sent are zero, and digits beyond the scale are cut off.
	point := (max(weight, 0) + 1) * groupDigits
	digits := make([]byte, 0, point+scale+groupDigits)
	for i := min(weight, 0); len(digits) < point+scale; i++ {
		var group uint64
		if i >= 0 && 2*i < len(groups) {
			group = uint64(binary.BigEndian.Uint16(groups[2*i:]))
		}
		digits = appendTwo(appendTwo(digits, group/100), group%100)
	}
	digits = digits[:point+scale]
	zeros := len(digits) - len(strings.TrimLeft(string(digits), "0"))
	if sign == numericNegative && zeros < len(digits) {
		dst = append(dst, '-')
	}
	dst = append(dst, digits[min(zeros, point-1):point]...)
	if scale > 0 {
		dst = append(append(dst, '.'), digits[point:]...)
	}
	return dst, nil
}
