package pgdata

import "slices"

// Kind is how a value is held.
type Kind uint8

// The kinds. Numbers in their names count bits.
const (
	Null Kind = iota // the type of a bare NULL, or one that is not known
	Bool
	Int8
	Int16
	Int32
	Int64
	Int128
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Decimal
	Date
	Time
	TimeTZ
	Timestamp
	TimestampTZ
	TimestampS
	TimestampMS
	TimestampNS
	Interval
	Text
	Blob
	JSON
	UUID
	List
	Struct
	Map
)

// Type is the type of a column or value.
type Type struct {
	Kind      Kind
	Precision uint8   // of a Decimal
	Scale     uint8   // of a Decimal
	Fields    []Field // a List's element, a Map's key and value, or a Struct's members

	// Declared is the PostgreSQL type that the user named, where several share
	// a Kind (varchar, bpchar, name, jsonb, oid). Zero means the Kind's own.
	Declared OID
	// Length is the n of varchar(n) and char(n), one more than the p of time(p) and timestamp(p),
	// the decimal places that a numeric without a precision always shows, or zero.
	Length int32
	// Enum is set for a Text that holds the labels of an enum.
	Enum *Enum
}

// Field is a part of a nested type. Only a Struct's fields have names.
type Field struct {
	Name string
	Type Type
}

// MaxPrecision is the most digits that a Decimal holds.
const MaxPrecision = 38

// NumericScale is the scale at which a numeric without a precision is held.
const NumericScale = 12

// Type returns the type of a kind that takes no parameters.
func (k Kind) Type() Type { return Type{Kind: k} }

// DecimalOf returns decimal(precision, scale).
func DecimalOf(precision, scale uint8) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// Numeric returns the type that stands for PostgreSQL's unconstrained numeric.
func Numeric() Type { return DecimalOf(MaxPrecision, NumericScale) }

// ListOf returns the type of lists of elem.
func ListOf(elem Type) Type { return Type{Kind: List, Fields: []Field{{Type: elem}}} }

// MapOf returns the type of maps from key to value.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Field{{Type: key}, {Type: value}}}
}

// Elem returns a List's element type.
func (t Type) Elem() Type { return t.Fields[0].Type }

// Nested reports whether values of the type hold other values.
func (t Type) Nested() bool { return t.Kind >= List }

// Integer reports whether the kind is a signed or unsigned integer.
func (k Kind) Integer() bool { return k >= Int8 && k <= Uint64 }

// Float reports whether the kind is a floating-point number.
func (k Kind) Float() bool { return k == Float32 || k == Float64 }

// Equal reports whether two types hold values alike, however they were declared.
func (t Type) Equal(u Type) bool {
	return t.Kind == u.Kind && t.Precision == u.Precision && t.Scale == u.Scale &&
		slices.EqualFunc(t.Fields, u.Fields, func(a, b Field) bool {
			return a.Name == b.Name && a.Type.Equal(b.Type)
		})
}

// Replace returns the type with f applied to each type in it that is not nested.
func (t Type) Replace(f func(Type) Type) Type {
	if !t.Nested() {
		return f(t)
	}
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].Type = t.Fields[i].Type.Replace(f)
	}
	return t
}

// Column is a named column of a result.
type Column struct {
	Name string
	Type Type
}
