package pgdata

// FirstUserOID is the OID of the object with id zero. Those below are built in.
const FirstUserOID OID = 16384

// Enum is a type made by CREATE TYPE ... AS ENUM, as it was at some time. It is never changed.
type Enum struct {
	OID, Array OID
	// Name is as SQL writes it, without its schema.
	Name string
	// Labels is in their order.
	Labels []string
}

// Type returns the type of its values.
func (e *Enum) Type() Type { return Type{Kind: Text, Enum: e} }

// ValueEnum returns the enum of a type, or of an array's elements, or else nil.
func (t Type) ValueEnum() *Enum {
	if t.IsArray() {
		return t.Elem().Enum
	}
	return t.Enum
}

// SameEnum reports whether two types have one enum, or neither has any.
func (t Type) SameEnum(u Type) bool {
	a, b := t.ValueEnum(), u.ValueEnum()
	return a == b || a != nil && b != nil && a.OID == b.OID
}
