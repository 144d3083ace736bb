package pgcatalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func (c *Catalog) typeNames() *lookup {
	var l lookup
	l.put(0, "-")
	for _, t := range c.types() {
		l.put(t.oid, t.sqlName)
	}
	return &l
}

func (c *Catalog) formatType(args arguments) string {
	return once("struct_pack(t := "+args[0].SQL+", m := "+args[1].SQL+")", func(x string) string {
		t, m := "struct_extract("+x+", 't')", "struct_extract("+x+", 'm')"
		among := func(names ...string) string {
			return t + " IN (" + duck.Join(names, func(name string) string { return fmt.Sprint(typeNamed(name).OID()) }) + ")"
		}
		modifier := fmt.Sprintf(`CASE WHEN %[1]s >= 4 AND %[2]s THEN '(' || (%[1]s - 4) || ')'
			WHEN %[1]s >= 4 AND %[3]s THEN '(' || ((%[1]s - 4) >> 16) || ',' || ((%[1]s - 4) & 65535) || ')' ELSE '' END`,
			m, among("varchar", "_varchar", "bpchar", "_bpchar"), among("numeric", "_numeric"))
		// Without a length, "character" would mean character(1).
		name := fmt.Sprintf("CASE WHEN %s = %d AND %s < 0 THEN 'bpchar' WHEN %[1]s IS NOT NULL THEN coalesce(%[4]s, '???') END",
			t, pgdata.OIDBpchar, m, c.typeNames().at(t))
		name = fmt.Sprintf("regexp_replace(%s, ' with', CASE WHEN %s >= 0 THEN '(' || %[2]s || ')' ELSE '' END || ' with')", name, m)
		return "regexp_replace(" + name + `, '^([^\[]*)', '\1' || ` + modifier + ")"
	})
}

func (c *Catalog) oidVectorTypes(args arguments) string {
	return `array_to_string(list_transform(regexp_extract_all(` + args[0].SQL + `, '\d+'), lambda "type#": ` + c.typeNames().at(`"type#"`) + "), ', ')"
}

func (c *Catalog) userByID(args arguments) string {
	var l lookup
	for _, r := range c.Definitions.Roles {
		l.put(oidOf(r.ID), r.Name)
	}
	return l.or(args[0].SQL, func(x string) string { return "'unknown (OID=' || " + x + " || ')'" })
}

func (c *Catalog) viewDef(args arguments) string {
	var l lookup
	for _, k := range c.classes {
		if only := args[0].Literal; only != nil && *only != number(k.oid) {
			continue
		}
		if text := c.viewDefinition(k); text != "" {
			l.put(k.oid, text)
		}
	}
	return l.at(args[0].SQL)
}

func (c *Catalog) indexDef(args arguments) string {
	var l lookup
	for k, table := range c.indexes {
		for _, pretty := range []bool{false, true} {
			l.put(pair(pair(k.oid, 0), pretty), c.indexDefinition(k, table, pretty))
			for i, key := range table.keys(k.relation.Index) {
				l.put(pair(pair(k.oid, i+1), pretty), key.text)
			}
		}
	}
	if len(args) == 1 {
		return l.at(args[0].SQL, "0", "false")
	}
	return l.at(args[0].SQL, args[1].SQL, args[2].SQL)
}

func (c *Catalog) constraintDef(args arguments) string {
	var l lookup
	for _, k := range c.classes {
		for _, con := range k.constraints() {
			l.put(pair(oidOf(con.ID), false), c.constraintDefinition(k, con, false))
			l.put(pair(oidOf(con.ID), true), c.constraintDefinition(k, con, true))
		}
	}
	return l.at(args[0].SQL, optional(args, 1, "false"))
}

func optional(args arguments, i int, otherwise string) string {
	if i < len(args) {
		return args[i].SQL
	}
	return otherwise
}

func (c *Catalog) serialSequence(args arguments) string {
	var l lookup
	for _, k := range c.classes {
		for _, column := range k.columns {
			if sequence := c.ownedSequence(k, column); sequence != nil {
				l.put(pair(k.oid, column.Name), sequence.qualified())
			}
		}
	}
	return l.at(args[0].SQL, args[1].SQL)
}

func ofRoutine(describe func(routine) string) func(*Catalog, arguments) string {
	return func(c *Catalog, args arguments) string {
		var l lookup
		for _, r := range c.routines() {
			l.put(r.oid, describe(r))
		}
		return l.at(args[0].SQL)
	}
}

func (c *Catalog) objectDescription(args arguments) string {
	catalogs := map[oid]string{classCatalog: "pg_class", procCatalog: "pg_proc", namespaceCatalog: "pg_namespace", constraintCatalog: "pg_constraint", typeCatalog: "pg_type", extensionCatalog: "pg_extension"}
	var l lookup
	for _, d := range c.descriptions() {
		if d.column == 0 && len(args) == 1 {
			l.put(pair(d.object, ""), d.text)
		} else if d.column == 0 {
			l.put(pair(d.object, catalogs[d.catalog]), d.text)
		}
	}
	return l.at(args[0].SQL, optional(args, 1, "''"))
}

func (c *Catalog) columnDescription(args arguments) string {
	var l lookup
	for _, d := range c.descriptions() {
		if d.catalog == classCatalog {
			l.put(pair(d.object, d.column), d.text)
		}
	}
	return l.at(args[0].SQL, args[1].SQL)
}

func (c *Catalog) sharedDescription(args arguments) string {
	var l lookup
	for _, r := range c.pgShdescription() {
		l.put(pair(r["objoid"], "pg_authid"), r["description"])
	}
	return l.at(args[0].SQL, args[1].SQL)
}

func (c *Catalog) tableIsVisible(args arguments) string {
	var l lookup
	for _, k := range c.classes {
		l.put(k.oid, c.visible(k))
	}
	return l.at(args[0].SQL)
}

func (c *Catalog) functionIsVisible(args arguments) string {
	return ofRoutine(func(r routine) string { return fmt.Sprint(c.routineVisible(r)) })(c, args)
}

// listedIn is visibility for objects that are all in pg_catalog.
func listedIn(source func(*Catalog) []row) func(*Catalog, arguments) string {
	return func(c *Catalog, args arguments) string {
		var l lookup
		for _, r := range source(c) {
			l.put(r["oid"], true)
		}
		return l.at(args[0].SQL)
	}
}

func (c *Catalog) relationSize(args arguments) string {
	var l lookup
	for _, k := range c.classes {
		if size, ok := c.size(k); ok || !k.stored() || k.id == 0 {
			l.put(k.oid, size.Bytes)
		}
	}
	return l.at(args[0].SQL)
}

func (c *Catalog) databaseSize(arguments) string {
	var total int64
	for _, k := range c.classes {
		size, _ := c.size(k)
		total += size.Bytes
	}
	return number(total)
}

// sizePretty moves to the next unit when a size reaches ten of them.
func (c *Catalog) sizePretty(args arguments) string {
	const limit = 10 << 10
	return once(args[0].SQL, func(x string) string {
		sql := fmt.Sprintf("CASE WHEN abs(%s) < %d THEN %[1]s || ' bytes'", x, limit)
		for i, unit := range []string{"kB", "MB", "GB", "TB", "PB"} {
			halves := fmt.Sprintf("(abs(%s) >> %d)", x, 10*i+9)
			sql += fmt.Sprintf(" WHEN %s < %d OR %t THEN (sign(%s) * ((%[1]s + 1) >> 1)) || ' %[5]s'", halves, 2*limit-1, unit == "PB", x, unit)
		}
		return sql + " END"
	})
}

func (c *Catalog) encodingName(args arguments) string {
	var l lookup
	l.put(0, "SQL_ASCII")
	l.put(utf8Encoding, "UTF8")
	return l.or(args[0].SQL, func(string) string { return "''" })
}

func (c *Catalog) currentSchema(arguments) string {
	for _, name := range c.SearchPath {
		if s := c.schemaNamed(name); slices.Contains(c.path, s) {
			return duck.Quote(s.name)
		}
	}
	return "NULL"
}

func (c *Catalog) currentSchemas(args arguments) string {
	var all, named []string
	for _, s := range c.path {
		if all = append(all, s.name); slices.Contains(c.SearchPath, s.name) {
			named = append(named, s.name)
		}
	}
	return "CASE " + args[0].SQL + " WHEN true THEN " + duck.Texts(all) + " WHEN false THEN " + duck.Texts(named) + " END"
}

func (c *Catalog) currentSetting(args arguments) string {
	var l lookup
	for _, s := range c.Settings() {
		l.put(strings.ToLower(s.Name), s.Value)
	}
	return once("struct_pack(name := lower("+args[0].SQL+"), lax := "+optional(args, 1, "false")+")", func(x string) string {
		name, lax := "struct_extract("+x+", 'name')", "struct_extract("+x+", 'lax')"
		return "coalesce(" + l.at(name) + ", CASE WHEN NOT " + lax + " AND " + name + " IS NOT NULL THEN " +
			duck.Raise(pgerr.UndefinedObject, `'unrecognized configuration parameter "' || `+name+` || '"'`) + " END)"
	})
}

func (c *Catalog) myTempSchema(arguments) string {
	if s := c.schemaNamed(c.TempSchema); s != nil {
		return number(s.oid)
	}
	return "0"
}

func (c *Catalog) isOtherTempSchema(args arguments) string {
	var l lookup
	for _, s := range c.schemas {
		l.put(s.oid, s.temporary() && s.name != c.TempSchema)
	}
	return l.or(args[0].SQL, func(string) string { return "'false'" })
}
