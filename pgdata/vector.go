package pgdata

import "unsafe"

// Batch is some rows of a result, by column. Its memory belongs to whoever
// made it, and lasts until the next batch is asked for.
type Batch struct {
	Rows    int
	Vectors []Vector
}

// Vector is one column of a batch, laid out as the engine lays it out, so that
// values are encoded without a copy. The element of Data for each kind is:
//
//	Bool, integers, floats   the Go type of that name; Int128 is Wide
//	Decimal                  the unscaled int16, int32, int64 or Wide, for a
//	                         precision of up to 4, 9, 18 or 38
//	Date                     int32 days since 1970; ±MaxInt32 is ±infinity
//	Time                     int64 microseconds since midnight
//	TimeTZ                   uint64: microseconds<<24 | (57599 - seconds east)
//	Timestamp…               int64 units since 1970; ±MaxInt64 is ±infinity
//	Interval                 Span
//	Text, Blob, JSON         String
//	UUID                     Wide, with its top bit flipped
//	List                     Range in Children[0]
//	Map                      Range in Children[0] (keys) and Children[1] (values)
//	Struct                   none; one child for each field
type Vector struct {
	Type     Type
	Data     unsafe.Pointer
	Valid    []uint64 // one bit a row; nil if no row is NULL
	Len      int
	Children []Vector
}

// Wide is a signed 128-bit integer.
type Wide struct {
	Low  uint64
	High int64
}

// Span is an interval.
type Span struct {
	Months, Days int32
	Micros       int64
}

// Range locates the elements of a list or map in a vector's children.
type Range struct{ Offset, Length uint64 }

// String is text or bytes: up to 12 bytes in place, or else a pointer to them.
type String struct {
	length uint32
	prefix [4]byte
	rest   uint64
}

// Element is the element of some vector's data.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | Wide | Span | Range | String
}

// Values returns a vector's data. T must be the element for its kind.
func Values[T Element](v *Vector) []T { return unsafe.Slice((*T)(v.Data), v.Len) }

// IsNull reports whether the value in a row is NULL.
func (v *Vector) IsNull(row int) bool {
	return v.Type.Kind == Null || v.Valid != nil && v.Valid[row/64]&(1<<(row%64)) == 0
}

const inlineBytes = 12

// Bytes returns the string's bytes, without copying them.
func (s *String) Bytes() []byte {
	if s.length <= inlineBytes {
		return unsafe.Slice(&s.prefix[0], s.length)
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.rest)), s.length)
}

// StringOf refers to b, which the caller must keep alive and on the heap.
func StringOf(b []byte) String {
	s := String{length: uint32(len(b))}
	if len(b) <= inlineBytes {
		copy(unsafe.Slice(&s.prefix[0], inlineBytes), b)
		return s
	}
	copy(s.prefix[:], b)
	s.rest = uint64(uintptr(unsafe.Pointer(&b[0])))
	return s
}
