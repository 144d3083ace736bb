package pgdata

import (
	"fmt"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// OID identifies a PostgreSQL type.
type OID uint32

// The OIDs of PostgreSQL's built-in types.
const (
	OIDBool        OID = 16
	OIDBytea       OID = 17
	OIDChar        OID = 18
	OIDName        OID = 19
	OIDInt8        OID = 20
	OIDInt2        OID = 21
	OIDInt4        OID = 23
	OIDText        OID = 25
	OIDOid         OID = 26
	OIDJSON        OID = 114
	OIDFloat4      OID = 700
	OIDFloat8      OID = 701
	OIDUnknown     OID = 705
	OIDBpchar      OID = 1042
	OIDVarchar     OID = 1043
	OIDDate        OID = 1082
	OIDTime        OID = 1083
	OIDTimestamp   OID = 1114
	OIDTimestampTZ OID = 1184
	OIDInterval    OID = 1186
	OIDTimeTZ      OID = 1266
	OIDNumeric     OID = 1700
	OIDVoid        OID = 2278
	OIDUUID        OID = 2950
	OIDJSONB       OID = 3802
)

// The OIDs of the types that only the system catalogs use.
const (
	OIDInt2Vector   OID = 22
	OIDRegproc      OID = 24
	OIDXid          OID = 28
	OIDOidVector    OID = 30
	OIDACLItem      OID = 1033
	OIDRegprocedure OID = 2202
	OIDRegclass     OID = 2205
	OIDRegtype      OID = 2206
	OIDRegnamespace OID = 4089
	OIDRegrole      OID = 4096
)

// Builtin describes one of PostgreSQL's types.
type Builtin struct {
	OID     OID
	Array   OID
	Name    string // as in pg_type
	SQLName string // as format_type gives it
	Size    int16  // in bytes, or -1 if it varies
	Kind    Kind
}

// builtins lists each kind's own type before the others that share the kind.
var builtins = [...]Builtin{
	{OIDBool, 1000, "bool", "boolean", 1, Bool},
	{OIDInt2, 1005, "int2", "smallint", 2, Int16},
	{OIDInt4, 1007, "int4", "integer", 4, Int32},
	{OIDInt8, 1016, "int8", "bigint", 8, Int64},
	{OIDFloat4, 1021, "float4", "real", 4, Float32},
	{OIDFloat8, 1022, "float8", "double precision", 8, Float64},
	{OIDNumeric, 1231, "numeric", "numeric", -1, Decimal},
	{OIDDate, 1182, "date", "date", 4, Date},
	{OIDTime, 1183, "time", "time without time zone", 8, Time},
	{OIDTimeTZ, 1270, "timetz", "time with time zone", 12, TimeTZ},
	{OIDTimestamp, 1115, "timestamp", "timestamp without time zone", 8, Timestamp},
	{OIDTimestampTZ, 1185, "timestamptz", "timestamp with time zone", 8, TimestampTZ},
	{OIDInterval, 1187, "interval", "interval", 16, Interval},
	{OIDText, 1009, "text", "text", -1, Text},
	{OIDBytea, 1001, "bytea", "bytea", -1, Blob},
	{OIDJSON, 199, "json", "json", -1, JSON},
	{OIDUUID, 2951, "uuid", "uuid", 16, UUID},
	{OIDVarchar, 1015, "varchar", "character varying", -1, Text},
	{OIDBpchar, 1014, "bpchar", "character", -1, Text},
	{OIDName, 1003, "name", "name", 64, Text},
	{OIDChar, 1002, "char", `"char"`, 1, Text},
	{OIDJSONB, 3807, "jsonb", "jsonb", -1, JSON},
	{OIDOid, 1028, "oid", "oid", 4, Int64},
	{OIDXid, 1011, "xid", "xid", 4, Int64},
	// These are held as they are printed.
	{OIDInt2Vector, 1006, "int2vector", "int2vector", -1, Text},
	{OIDOidVector, 1013, "oidvector", "oidvector", -1, Text},
	{OIDACLItem, 1034, "aclitem", "aclitem", 12, Text},
	{OIDRegproc, 1008, "regproc", "regproc", 4, Text},
	{OIDRegprocedure, 2207, "regprocedure", "regprocedure", 4, Text},
	{OIDRegclass, 2210, "regclass", "regclass", 4, Text},
	{OIDRegtype, 2211, "regtype", "regtype", 4, Text},
	{OIDRegnamespace, 4090, "regnamespace", "regnamespace", 4, Text},
	{OIDRegrole, 4097, "regrole", "regrole", 4, Text},
}

// IsReg reports whether the type is regclass or one of its like. Such a value is
// held as the name of its object, and stands for the object's OID.
func (t Type) IsReg() bool {
	switch t.Declared {
	case OIDRegproc, OIDRegprocedure, OIDRegclass, OIDRegtype, OIDRegnamespace, OIDRegrole:
		return true
	}
	return false
}

// IsVector reports whether the type is int2vector or oidvector. Such a value is
// held as numbers with spaces between them, and stands for an array that starts at 0.
func (t Type) IsVector() bool { return t.Declared == OIDInt2Vector || t.Declared == OIDOidVector }

// CheckFormat fails for the binary form of a type that is held only as it is printed.
func (t Type) CheckFormat(format Format) error {
	if t.IsArray() {
		t = t.Elem()
	}
	if format == BinaryFormat && (t.IsReg() || t.IsVector() || t.Declared == OIDACLItem) {
		return pgerr.Unsupported("the binary format of type %s", t.SQLName()).WithHint("Cast it to oid or text.")
	}
	return nil
}

// Builtins returns the PostgreSQL types that values can have.
func Builtins() []Builtin {
	all := builtins
	return all[:]
}

// Type returns the type that holds the built-in's values.
func (b Builtin) Type() Type {
	if b.Kind == Decimal {
		return Numeric()
	}
	t := Type{Kind: b.Kind}
	if t.Builtin().OID != b.OID {
		t.Declared = b.OID
	}
	return t
}

// TypeOfOID returns the type for a built-in or an array of one.
func TypeOfOID(oid OID) (Type, bool) {
	for _, b := range builtins {
		switch oid {
		case b.OID:
			return b.Type(), true
		case b.Array:
			return ListOf(b.Type()), true
		}
	}
	return Type{}, false
}

// IsArray reports whether clients see the type as an array. A list of lists
// may be ragged, which no array is, so it travels as json.
func (t Type) IsArray() bool { return t.Kind == List && !t.Elem().Nested() }

// Builtin returns the PostgreSQL type that clients see, or its element's if
// that is an array.
func (t Type) Builtin() Builtin {
	if t.IsArray() {
		return t.Elem().Builtin()
	}
	if t.isRecord() || t.isRecordArray() {
		return Builtin{OIDRecord, oidRecordArray, "record", "record", -1, Struct}
	}
	kind := t.Kind
	switch kind {
	case Null:
		kind = Text
	case Int8, Uint8:
		kind = Int16
	case Uint16:
		kind = Int32
	case Uint32:
		kind = Int64
	case Uint64, Int128:
		kind = Decimal
	case TimestampS, TimestampMS, TimestampNS:
		kind = Timestamp
	case List, Struct, Map:
		kind = JSON
	}
	for _, b := range builtins {
		if b.OID == t.Declared || t.Declared == 0 && b.Kind == kind {
			return b
		}
	}
	panic(fmt.Sprintf("no PostgreSQL type for kind %d declared as %d", t.Kind, t.Declared))
}

// OID returns the type that clients see.
func (t Type) OID() OID {
	switch {
	case t.Enum != nil:
		return t.Enum.OID
	case t.ValueEnum() != nil:
		return t.ValueEnum().Array
	case t.IsArray() || t.isRecordArray():
		return t.Builtin().Array
	}
	return t.Builtin().OID
}

// Modifier returns PostgreSQL's typmod, which is -1 for none.
func (t Type) Modifier() int32 {
	const header = 4
	switch {
	case t.IsArray():
		return t.Elem().Modifier()
	case t.Length > 0 && t.Kind >= Time && t.Kind <= TimestampTZ:
		return t.Length - 1
	case t.Length > 0 && t.Kind == Text:
		return t.Length + header
	case t.Kind == Decimal && !t.Equal(Numeric()):
		return int32(t.Precision)<<16 | int32(t.Scale) + header
	}
	return -1
}

// SQLName returns the type as PostgreSQL's format_type writes it.
func (t Type) SQLName() string {
	switch {
	case t.IsArray():
		return t.Elem().SQLName() + "[]"
	case t.Enum != nil:
		return t.Enum.Name
	case t.Length > 0 && t.Kind >= Time && t.Kind <= TimestampTZ:
		return strings.Replace(t.Builtin().SQLName, " ", fmt.Sprintf("(%d) ", t.Modifier()), 1)
	case t.Length > 0 && t.Kind == Text:
		return fmt.Sprintf("%s(%d)", t.Builtin().SQLName, t.Length)
	case t.Modifier() >= 0:
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	}
	return t.Builtin().SQLName
}
