package pgcatalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions"
	"github.com/dredge/dredge/pgdata"
)

// routine is a row of pg_proc.
type routine struct {
	oid       oid
	schema    *schema
	name, doc string
	params    []functions.Param
	result    oid
	// set says that it gives rows, and columns has theirs if they are always the same.
	set      bool
	columns  []pgdata.Column
	volatile bool
}

// routines returns the functions that pg_type names, and the metastore's.
func (c *Catalog) routines() (all []routine) {
	seen := map[string]bool{}
	for _, t := range allTypes() {
		if seen[t.stem] {
			continue
		}
		seen[t.stem] = true
		results := []oid{t.oid, oid(pgdata.OIDText), t.oid, oid(pgdata.OIDBytea)}
		for i, suffix := range []string{"in", "out", "recv", "send"} {
			all = append(all, routine{oid: firstRoutine + oid(len(all)), schema: c.schemas[0], name: t.stem + suffix, result: results[i]})
		}
	}
	next, metastore := firstMetastore, c.schemaNamed(catalog.ViewSchema)
	for _, f := range c.Functions.All() {
		r := routine{schema: metastore, doc: f.Doc, params: f.Params, result: oid(pgdata.OIDInt8), volatile: f.Changes}
		if f.Counts == "" {
			r.result, r.set, r.columns = recordOID, true, f.Columns
		}
		for _, name := range slices.Concat([]string{f.Name}, f.Aliases) {
			r.oid, r.name = next, name
			all, next = append(all, r), next+1
		}
	}
	return all
}

func (c *Catalog) routineVisible(r routine) bool { return slices.Contains(c.path, r.schema) }

func (c *Catalog) routineName(r routine) string {
	if c.routineVisible(r) {
		return quote(r.name)
	}
	return quote(r.schema.name) + "." + quote(r.name)
}

func (r routine) argumentTypes(separator string) string {
	names := make([]string, len(r.params))
	for i, p := range r.params {
		names[i] = p.Kind.Type().SQLName()
	}
	return strings.Join(names, separator)
}

func (r routine) arguments(defaults bool) string {
	return duck.Join(r.params, func(p functions.Param) string {
		text := quote(p.Name) + " " + p.Kind.Type().SQLName()
		if defaults && !p.Required {
			text += " DEFAULT " + cmp.Or(p.Default, "NULL")
		}
		return text
	})
}

func (r routine) resultText() string {
	switch {
	case r.columns != nil:
		return "TABLE(" + duck.Join(r.columns, func(c pgdata.Column) string { return quote(c.Name) + " " + c.Type.SQLName() }) + ")"
	case r.set:
		return "SETOF record"
	}
	return typeWithOID(r.result).sqlName
}

func (c *Catalog) pgProc() (rows []row) {
	for _, r := range c.routines() {
		var types []oid
		var names, modes, defaults []string
		for _, p := range r.params {
			types, names, modes = append(types, oid(p.Kind.Type().OID())), append(names, p.Name), append(modes, "i")
			if !p.Required {
				defaults = append(defaults, cmp.Or(p.Default, "NULL"))
			}
		}
		out := row{
			"oid": r.oid, "proname": r.name, "pronamespace": r.schema.oid, "proowner": oidOf(c.owner(0).ID), "prolang": internalLanguage,
			"procost": 1, "prokind": "f", "proretset": r.set, "provolatile": "s", "proparallel": "u", "pronargs": len(types),
			"pronargdefaults": len(defaults), "prorettype": r.result, "proargtypes": types, "prosrc": r.name,
		}
		for _, column := range r.columns {
			types, names, modes = append(types, oid(column.Type.OID())), append(names, column.Name), append(modes, "t")
		}
		out["proargnames"] = names
		rows = append(rows, out.with(r.volatile, "provolatile", "v").with(defaults != nil, "proargdefaults", strings.Join(defaults, ", ")).
			with(r.columns != nil, "proallargtypes", types).with(r.columns != nil, "proargmodes", modes))
	}
	return rows
}

func (c *Catalog) pgLanguage() []row {
	return []row{{"oid": internalLanguage, "lanname": "internal", "lanowner": oidOf(c.owner(0).ID)}}
}

func (c *Catalog) specific(r routine) row {
	return row{"specific_catalog": c.Database, "specific_schema": r.schema.name, "specific_name": r.name + "_" + strconv.FormatInt(r.oid, 10)}
}

func (c *Catalog) routineRows() (rows []row) {
	for _, r := range c.routines() {
		out, result := c.specific(r), typeWithOID(r.result)
		out["routine_catalog"], out["routine_schema"], out["routine_name"] = c.Database, r.schema.name, r.name
		out["routine_type"], out["routine_body"], out["external_language"] = "FUNCTION", "EXTERNAL", "INTERNAL"
		out["data_type"], out["type_udt_catalog"], out["type_udt_schema"], out["type_udt_name"] = result.sqlName, c.Database, SystemSchema, result.name
		out["is_deterministic"], out["security_type"] = "NO", "INVOKER"
		rows = append(rows, out)
	}
	return rows
}

func (c *Catalog) parameters() (rows []row) {
	for _, r := range c.routines() {
		for i, p := range r.params {
			out := c.typed(c.specific(r), p.Kind.Type())
			out["ordinal_position"], out["parameter_mode"], out["parameter_name"] = i+1, "IN", p.Name
			rows = append(rows, out.with(!p.Required, "parameter_default", cmp.Or(p.Default, "NULL")))
		}
	}
	return rows
}
