package pgcatalog

import (
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
)

type enum struct {
	*catalog.Relation
	schema *schema
}

// enumNamed returns the enum that a name stands for, or nil.
func (c *Catalog) enumNamed(schemaName, name string) *enum {
	sought := c.path
	if schemaName != "" {
		sought = []*schema{c.schemaNamed(schemaName)}
	}
	for _, s := range sought {
		if i := slices.IndexFunc(c.enums, func(e enum) bool { return e.schema == s && e.Name == name }); i >= 0 {
			return &c.enums[i]
		}
	}
	return nil
}

func (c *Catalog) enumVisible(e *enum) bool { return c.enumNamed("", e.Name) == e }

// types returns the built-in types, and then each enum and the type of its arrays.
func (c *Catalog) types() []pgType {
	all := slices.Clip(allTypes())
	for i := range c.enums {
		e := &c.enums[i]
		t := pgType{oidOf(e.ID), 0, oidOf(e.Enum.Array), e.Name, quote(e.Name), "E", "enum_", c.Definitions.EnumType(e.ID), e}
		if !c.enumVisible(e) {
			t.sqlName = quote(e.schema.name) + "." + t.sqlName
		}
		all = append(all, t, pgType{t.array, t.oid, 0, "_" + e.Name, t.sqlName + "[]", "A", "array_", pgdata.ListOf(t.value), e})
	}
	return all
}

// typeOf returns the row of a value's type. That of an enum which has been dropped is text's.
func (c *Catalog) typeOf(t pgdata.Type) pgType {
	all := c.types()
	o := oid(c.Definitions.Current(t).OID())
	return all[slices.IndexFunc(all, func(t pgType) bool { return t.oid == o })]
}

func (c *Catalog) typeIsVisible(args arguments) string {
	var l lookup
	for _, t := range c.types() {
		l.put(t.oid, t.enum == nil || c.enumVisible(t.enum))
	}
	return l.at(args[0].SQL)
}

func (c *Catalog) pgEnum() (rows []row) {
	for _, e := range c.enums {
		for i, label := range e.Enum.Labels {
			rows = append(rows, row{"oid": oidOf(label.ID), "enumtypid": oidOf(e.ID), "enumsortorder": i + 1, "enumlabel": label.Text})
		}
	}
	return rows
}
