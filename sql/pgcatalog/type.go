package pgcatalog

import (
	"slices"
	"strings"
	"sync"

	"github.com/dredge/dredge/pgdata"
)

// pgType is a row of pg_type.
type pgType struct {
	oid, element, array oid
	name, sqlName       string
	category            string
	// stem begins the names of its input and output functions.
	stem  string
	value pgdata.Type // of kind Null for a pseudo-type
	enum  *enum       // nil for a built-in one
}

const (
	anyEnumOID oid = 3500
	recordOID  oid = 2249
	voidOID        = oid(pgdata.OIDVoid)
)

var allTypes = sync.OnceValue(func() (all []pgType) {
	for _, b := range pgdata.Builtins() {
		t := pgType{oid(b.OID), 0, oid(b.Array), b.Name, b.SQLName, category(b.Type()), b.Name, b.Type(), nil}
		if slices.Contains([]pgdata.Kind{pgdata.Decimal, pgdata.JSON, pgdata.UUID}, b.Kind) || t.category == "D" || t.category == "T" {
			t.stem += "_"
		}
		if t.value.IsVector() {
			t.element = oid(typeNamed(strings.TrimSuffix(b.Name, "vector")).OID())
		}
		all = append(all, t, pgType{t.array, t.oid, 0, "_" + b.Name, b.SQLName + "[]", "A", "array_", pgdata.ListOf(t.value), nil})
	}
	return append(all,
		pgType{oid: oid(pgdata.OIDUnknown), name: "unknown", sqlName: "unknown", category: "X", stem: "unknown"},
		pgType{oid: recordOID, name: "record", sqlName: "record", category: "P", stem: "record_"},
		pgType{oid: anyEnumOID, name: "anyenum", sqlName: "anyenum", category: "P", stem: "enum_"},
		pgType{oid: voidOID, name: "void", sqlName: "void", category: "P", stem: "void_"})
})

func typeWithOID(o oid) pgType {
	return allTypes()[slices.IndexFunc(allTypes(), func(t pgType) bool { return t.oid == o })]
}

func category(t pgdata.Type) string {
	switch k := t.Kind; {
	case t.IsVector():
		return "A"
	case t.Declared == pgdata.OIDChar:
		return "Z"
	case t.Declared == pgdata.OIDXid || t.Declared == pgdata.OIDACLItem:
		return "U"
	case k == pgdata.Bool:
		return "B"
	case t.IsReg() || k.Integer() || k.Float() || k == pgdata.Decimal:
		return "N"
	case k >= pgdata.Date && k <= pgdata.TimestampNS:
		return "D"
	case k == pgdata.Interval:
		return "T"
	case k == pgdata.Text:
		return "S"
	}
	return "U"
}

// layout returns how PostgreSQL would store a type, which some clients display.
func layout(t pgdata.Type) (length int16, byValue bool, align, storage string) {
	b := t.Builtin()
	switch {
	case t.Enum != nil:
		return 4, true, "i", "p"
	case !t.IsArray() && b.OID == pgdata.OIDNumeric:
		return -1, false, "i", "m"
	case t.IsArray() || b.Size < 0:
		return -1, false, "i", "x"
	case b.Size == 1 || b.OID == pgdata.OIDName || b.OID == pgdata.OIDUUID:
		align = "c"
	case b.Size == 2:
		align = "s"
	case b.Size == 4:
		align = "i"
	default:
		align = "d"
	}
	return b.Size, b.Size <= 8, align, "p"
}

func collation(t pgdata.Type) oid {
	if t.ValueEnum() != nil {
		return 0
	}
	switch t.Builtin().OID {
	case pgdata.OIDText, pgdata.OIDVarchar, pgdata.OIDBpchar:
		return defaultCollation
	case pgdata.OIDName:
		return cCollation
	}
	return 0
}

func (c *Catalog) pgType() (rows []row) {
	preferred := []string{"bool", "text", "oid", "float8", "timestamptz", "interval"}
	for _, t := range c.types() {
		r := row{
			"oid": t.oid, "typname": t.name, "typnamespace": systemSchemaOID, "typowner": oidOf(c.owner(0).ID),
			"typtype": "p", "typcategory": t.category, "typispreferred": slices.Contains(preferred, t.name), "typisdefined": true,
			"typdelim": ",", "typelem": t.element, "typarray": t.array, "typtypmod": -1, "typlen": -1, "typalign": "i", "typstorage": "p",
			"typinput": t.stem + "in", "typoutput": t.stem + "out", "typreceive": t.stem + "recv", "typsend": t.stem + "send",
		}
		if t.value.Kind != pgdata.Null {
			r["typtype"], r["typcollation"] = "b", collation(t.value)
			r["typlen"], r["typbyval"], r["typalign"], r["typstorage"] = layout(t.value)
		}
		if e := t.enum; e != nil {
			r["typnamespace"], r["typowner"] = e.schema.oid, oidOf(c.owner(e.ID).ID)
		}
		rows = append(rows, r.with(t.value.Enum != nil, "typtype", "e"))
	}
	return rows
}

func (c *Catalog) pgCollation() (rows []row) {
	for i, name := range []string{"default", "C", "POSIX"} {
		rows = append(rows, row{
			"oid": []oid{defaultCollation, cCollation, cCollation + 1}[i], "collname": name, "collnamespace": systemSchemaOID,
			"collowner": oidOf(c.owner(0).ID), "collprovider": "dcc"[i : i+1], "collisdeterministic": true, "collencoding": -1,
		}.with(i > 0, "collcollate", name).with(i > 0, "collctype", name))
	}
	return rows
}
