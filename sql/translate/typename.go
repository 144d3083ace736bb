package translate

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const (
	systemSchema     = "pg_catalog"
	maxVarcharLength = 10 << 20
	maxTimePrecision = 6
)

// Type resolves a type's name: one of PostgreSQL's, or else one of the catalog's.
func Type(name *pg.TypeName) (pgdata.Type, error) {
	return catch(func() pgdata.Type {
		if name.GetSetof() || name.GetPctType() {
			fail(pgerr.Unsupported("SETOF or %%TYPE"))
		}
		t := modify(namedType(name.GetNames()), name.GetTypmods())
		// As in PostgreSQL, the number and size of dimensions are not part of a type.
		if len(name.GetArrayBounds()) > 0 {
			t = pgdata.ListOf(t)
		}
		return t
	})
}

func words(nodes []*pg.Node) []string {
	all := make([]string, len(nodes))
	for i, n := range nodes {
		all[i] = n.GetString_().GetSval()
	}
	return all
}

// nameOf reads a qualified name. A database is dropped, as each names the one lake.
func nameOf(nodes []*pg.Node) Name {
	parts := words(nodes)
	switch len(parts) {
	case 1:
		return Name{Name: parts[0]}
	case 2, 3:
		return Name{Schema: parts[len(parts)-2], Name: parts[len(parts)-1]}
	}
	fail(pgerr.New(pgerr.SyntaxError, "improper qualified name (too many dotted names): %s", strings.Join(parts, ".")))
	return Name{}
}

func (n Name) system() bool {
	return n.Schema == "" || n.Schema == systemSchema || n == Name{"information_schema", "_pg_expandarray"} || uuidFunctions[n.Name] != nil
}

func (n Name) dotted() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

func namedType(names []*pg.Node) pgdata.Type {
	name := nameOf(names)
	if name.system() {
		for _, b := range pgdata.Builtins() {
			switch name.Name {
			case b.Name:
				return b.Type()
			case "_" + b.Name:
				return pgdata.ListOf(b.Type())
			}
		}
		switch name.Name {
		case "tinyint":
			return pgdata.Int8.Type()
		case "regoper",
			"bit", "varbit", "money", "inet", "cidr", "macaddr", "xml", "point", "tsvector", "tsquery", "record", "jsonpath":
			fail(pgerr.Unsupported("type %s", name.Name))
		}
		if t, err := pgdata.ParseType(name.Name); err == nil {
			return t
		}
	}
	fail(pgerr.New(pgerr.UndefinedObject, "type %q does not exist", name.dotted()))
	return pgdata.Type{}
}

func modify(t pgdata.Type, modifiers []*pg.Node) pgdata.Type {
	if len(modifiers) == 0 {
		return t
	}
	var n [2]int32
	for i, m := range modifiers {
		if i >= len(n) || m.GetAConst().GetIval() == nil {
			fail(pgerr.New(pgerr.InvalidParameterValue, "invalid type modifier"))
		}
		n[i] = m.GetAConst().GetIval().GetIval()
	}
	switch {
	case t.Kind == pgdata.Decimal:
		if n[0] < 1 {
			fail(pgerr.New(pgerr.InvalidParameterValue, "NUMERIC precision %d must be between 1 and %d", n[0], pgdata.MaxPrecision))
		}
		if n[0] > pgdata.MaxPrecision || n[1] < 0 || n[1] > n[0] {
			fail(pgerr.Unsupported("numeric(%d,%d)", n[0], n[1]).
				WithHint("The precision is at most %d, and the scale between 0 and the precision.", pgdata.MaxPrecision))
		}
		return pgdata.DecimalOf(uint8(n[0]), uint8(n[1]))
	case t.Declared == pgdata.OIDVarchar || t.Declared == pgdata.OIDBpchar:
		if len(modifiers) > 1 || n[0] < 1 || n[0] > maxVarcharLength {
			fail(pgerr.New(pgerr.InvalidParameterValue, "length for type %s must be between 1 and %d", t.SQLName(), maxVarcharLength))
		}
		t.Length = n[0]
	case t.Kind == pgdata.Interval:
		fail(pgerr.Unsupported("an interval type with fields or a precision"))
	case familyOf(t) == instants && t.Kind != pgdata.Date || familyOf(t) == times:
		if n[0] < 0 {
			fail(pgerr.New(pgerr.InvalidParameterValue, "the precision of a time must not be negative"))
		}
		if n[0] < maxTimePrecision && t.Kind <= pgdata.TimestampTZ {
			t.Length = n[0] + 1
		}
	default:
		fail(pgerr.New(pgerr.SyntaxError, "type modifier is not allowed for type %q", t.SQLName()))
	}
	return t
}

// family is a group of types that can be compared and mixed.
type family uint8

const (
	unknowns family = iota
	booleans
	numbers
	texts
	instants
	times
	intervals
	blobs
	jsons
	uuids
	enums
	lists
	structs
	maps
)

func familyOf(t pgdata.Type) family {
	switch t.Kind {
	case pgdata.Null:
		return unknowns
	case pgdata.Bool:
		return booleans
	case pgdata.Text:
		if t.Enum != nil {
			return enums
		}
		return texts
	case pgdata.Date, pgdata.Timestamp, pgdata.TimestampTZ, pgdata.TimestampS, pgdata.TimestampMS, pgdata.TimestampNS:
		return instants
	case pgdata.Time, pgdata.TimeTZ:
		return times
	case pgdata.Interval:
		return intervals
	case pgdata.Blob:
		return blobs
	case pgdata.JSON:
		return jsons
	case pgdata.UUID:
		return uuids
	case pgdata.List:
		return lists
	case pgdata.Struct:
		return structs
	case pgdata.Map:
		return maps
	}
	return numbers
}

// unbounded returns a type without the limits that a column puts on it.
func unbounded(t pgdata.Type) pgdata.Type {
	return t.Replace(func(t pgdata.Type) pgdata.Type {
		if t.Kind == pgdata.Decimal {
			return pgdata.Numeric()
		}
		t.Length = 0
		return t
	})
}

// label names a type in a message.
func label(t pgdata.Type) string {
	switch {
	case isRecord(t) && t.Kind == pgdata.List:
		return "record[]"
	case isRecord(t):
		return "record"
	case t.Kind == pgdata.Null:
		return "unknown"
	}
	return unbounded(t).SQLName()
}
