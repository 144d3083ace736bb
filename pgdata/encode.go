package pgdata

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"time"
	"unicode/utf8"
)

// Encoder appends the value in a row, which must not be NULL, to dst. It
// allocates only to grow dst, and may be used from several goroutines.
type Encoder func(dst []byte, v *Vector, row int) []byte

// jsonbVersion is the byte that precedes a jsonb's text in binary format.
const jsonbVersion = 1

// NewEncoder returns the encoder of t's values as the type t.OID(). Instants
// are written as text in zone, or in UTC if it is nil.
func NewEncoder(t Type, format Format, zone *time.Location) Encoder {
	if format == BinaryFormat {
		return binaryEncoder(t, zone)
	}
	return textEncoder(t, zone)
}

func textEncoder(t Type, zone *time.Location) Encoder {
	switch t.Kind {
	case Null:
		return func(dst []byte, _ *Vector, _ int) []byte { return dst }
	case Bool:
		return encoderOf(appendBool)
	case Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32:
		return integerEncoder(t.Kind, appendInteger)
	case Uint64, Int128, Decimal:
		return numericEncoder(t, TextFormat)
	case Float32:
		return encoderOf(appendFloat32)
	case Float64:
		return encoderOf(appendFloat64)
	case Date:
		return encoderOf(appendDate)
	case Time:
		return encoderOf(appendTime)
	case TimeTZ:
		return encoderOf(func(dst []byte, packed uint64) []byte {
			micros, east := unpackTimeTZ(packed)
			return appendOffset(appendTime(dst, micros), east)
		})
	case Timestamp, TimestampTZ, TimestampS, TimestampMS, TimestampNS:
		return encoderOf(timestampStyleOf(t.Kind, zone).append)
	case Interval:
		return encoderOf(appendInterval)
	case Text, JSON:
		return stringEncoder(t, TextFormat)
	case Blob:
		return func(dst []byte, v *Vector, row int) []byte { return appendBytea(dst, bytesAt(v, row)) }
	case UUID:
		return encoderOf(func(dst []byte, w Wide) []byte { return appendUUID(dst, uuidBytes(w)) })
	case List, Struct, Map:
		if t.isRecord() {
			return recordEncoder(t, TextFormat, zone)
		}
		if t.IsArray() || t.isRecordArray() {
			return textArrayEncoder(t.Elem(), zone)
		}
		return jsonEncoder(t, zone)
	}
	panic(fmt.Sprintf("no text form for kind %d", t.Kind))
}

func binaryEncoder(t Type, zone *time.Location) Encoder {
	switch t.Kind {
	case Bool:
		return encoderOf(func(dst []byte, b bool) []byte {
			if b {
				return append(dst, 1)
			}
			return append(dst, 0)
		})
	case Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32:
		switch t.Builtin().Size {
		case 2:
			return integerEncoder(t.Kind, appendInt16)
		case 4:
			return integerEncoder(t.Kind, appendInt32)
		}
		return integerEncoder(t.Kind, appendInt64)
	case Uint64, Int128, Decimal:
		return numericEncoder(t, BinaryFormat)
	case Float32:
		return encoderOf(func(dst []byte, f float32) []byte {
			return binary.BigEndian.AppendUint32(dst, math.Float32bits(f))
		})
	case Float64:
		return encoderOf(func(dst []byte, f float64) []byte {
			return binary.BigEndian.AppendUint64(dst, math.Float64bits(f))
		})
	case Date:
		return encoderOf(appendBinaryDate)
	case Time:
		return encoderOf(appendInt64)
	case TimeTZ:
		return encoderOf(func(dst []byte, packed uint64) []byte {
			micros, east := unpackTimeTZ(packed)
			return appendInt32(appendInt64(dst, micros), int64(-east))
		})
	case Timestamp, TimestampTZ, TimestampS, TimestampMS, TimestampNS:
		return encoderOf(timestampStyleOf(t.Kind, zone).appendBinary)
	case Interval:
		return encoderOf(func(dst []byte, s Span) []byte {
			return appendInt32(appendInt32(appendInt64(dst, s.Micros), int64(s.Days)), int64(s.Months))
		})
	case Text, Blob, JSON:
		return versioned(t, stringEncoder(t, BinaryFormat))
	case UUID:
		return encoderOf(func(dst []byte, w Wide) []byte {
			id := uuidBytes(w)
			return append(dst, id[:]...)
		})
	}
	if t.isRecord() {
		return recordEncoder(t, BinaryFormat, zone)
	}
	if t.IsArray() || t.isRecordArray() {
		return binaryArrayEncoder(t.Elem(), zone)
	}
	return versioned(t, textEncoder(t, zone))
}

// AppendSized appends a value in the way of data rows, binary arrays and binary
// COPY: its length in four bytes and then its bytes, or a length of -1 for NULL.
func (e Encoder) AppendSized(dst []byte, v *Vector, row int) []byte {
	dst = append(dst, 0xff, 0xff, 0xff, 0xff)
	if v.IsNull(row) {
		return dst
	}
	start := len(dst)
	dst = e(dst, v, row)
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

func encoderOf[T Element](write func([]byte, T) []byte) Encoder {
	return func(dst []byte, v *Vector, row int) []byte { return write(dst, Values[T](v)[row]) }
}

func versioned(t Type, text Encoder) Encoder {
	if t.Declared != OIDJSONB {
		return text
	}
	return func(dst []byte, v *Vector, row int) []byte { return text(append(dst, jsonbVersion), v, row) }
}

func bytesAt(v *Vector, row int) []byte { return Values[String](v)[row].Bytes() }

func stringEncoder(t Type, format Format) Encoder {
	switch {
	case t.Declared == OIDChar:
		return func(dst []byte, v *Vector, row int) []byte {
			var char byte
			if text := bytesAt(v, row); len(text) > 0 {
				char = text[0]
			}
			if format == BinaryFormat {
				return append(dst, char)
			}
			return appendChar(dst, char)
		}
	case t.Declared == OIDBpchar && t.Length > 0:
		return func(dst []byte, v *Vector, row int) []byte {
			text := bytesAt(v, row)
			dst = append(dst, text...)
			for range int(t.Length) - utf8.RuneCount(text) {
				dst = append(dst, ' ')
			}
			return dst
		}
	}
	return func(dst []byte, v *Vector, row int) []byte { return append(dst, bytesAt(v, row)...) }
}

// appendChar writes a "char". Bytes outside ASCII are escaped, as none of them
// is valid UTF-8 alone.
func appendChar(dst []byte, char byte) []byte {
	switch {
	case char == 0:
		return dst
	case char >= utf8.RuneSelf:
		return append(dst, '\\', '0'+char>>6, '0'+char>>3&7, '0'+char&7)
	}
	return append(dst, char)
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 't')
	}
	return append(dst, 'f')
}

func uuidBytes(w Wide) (id [16]byte) {
	binary.BigEndian.PutUint64(id[:8], uint64(w.High)^1<<63)
	binary.BigEndian.PutUint64(id[8:], w.Low)
	return id
}

func appendUUID(dst []byte, id [16]byte) []byte {
	text := [36]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	hex.Encode(text[:], id[:4])
	hex.Encode(text[9:], id[4:6])
	hex.Encode(text[14:], id[6:8])
	hex.Encode(text[19:], id[8:10])
	hex.Encode(text[24:], id[10:])
	return append(dst, text[:]...)
}

func appendInt16(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint16(dst, uint16(n)) }
func appendInt32(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }
func appendInt64(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }
