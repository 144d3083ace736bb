package pgcatalog

import (
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
)

func (c *Catalog) pgConstraint() (rows []row) {
	for _, k := range c.classes {
		for _, con := range k.constraints() {
			r := row{
				"oid": oidOf(con.ID), "conname": con.Name, "connamespace": k.schema.oid, "contype": string(con.Kind),
				"convalidated": true, "conrelid": k.oid, "conislocal": true, "connoinherit": con.Kind != catalog.Check,
				"confupdtype": " ", "confdeltype": " ", "confmatchtype": " ", "conkey": k.numbers(con.Columns),
			}
			rows = append(rows, r.with(con.Index != 0, "conindid", oidOf(con.Index)).with(con.Check != "", "conbin", "("+con.Check+")"))
		}
	}
	return rows
}

func (k *class) columnList(ids []catalog.ID) string {
	return "(" + duck.Join(k.names(ids), quote) + ")"
}

func (k *class) constraintDefinition(con catalog.Constraint, pretty bool) string {
	switch con.Kind {
	case catalog.PrimaryKey:
		return "PRIMARY KEY " + k.columnList(con.Columns)
	case catalog.Unique:
		return "UNIQUE " + k.columnList(con.Columns)
	}
	if pretty {
		return "CHECK (" + con.Check + ")"
	}
	return "CHECK ((" + con.Check + "))"
}

// indexes yields each index with its table.
func (c *Catalog) indexes(yield func(index, table *class) bool) {
	for _, k := range c.classes {
		if k.relation.Index != nil && !yield(k, c.byID[k.relation.Index.Table]) {
			return
		}
	}
}

func (c *Catalog) pgIndex() (rows []row) {
	for k, table := range c.indexes {
		index, n := k.relation.Index, len(k.columns)
		var collations []oid
		for _, column := range k.columns {
			collations = append(collations, collation(column.Type))
		}
		rows = append(rows, row{
			"indexrelid": k.oid, "indrelid": table.oid, "indnatts": n, "indnkeyatts": n, "indisunique": index.Unique,
			"indisprimary": slices.ContainsFunc(table.constraints(), func(con catalog.Constraint) bool {
				return con.Kind == catalog.PrimaryKey && con.Index == k.id
			}),
			"indimmediate": true, "indisvalid": true, "indisready": true, "indislive": true,
			"indkey": table.numbers(index.Columns), "indcollation": collations, "indclass": make([]oid, n), "indoption": make([]int, n),
		})
	}
	return rows
}

func (c *Catalog) indexDefinition(k, table *class, pretty bool) string {
	create, on := "CREATE INDEX ", table.qualified()
	if k.relation.Index.Unique {
		create = "CREATE UNIQUE INDEX "
	}
	if pretty {
		on = c.shortName(table)
	}
	return create + quote(k.name) + " ON " + on + " USING btree " + table.columnList(k.relation.Index.Columns)
}

func (c *Catalog) pgIndexes() (rows []row) {
	for k, table := range c.indexes {
		rows = append(rows, row{"schemaname": k.schema.name, "tablename": table.name, "indexname": k.name, "indexdef": c.indexDefinition(k, table, false)})
	}
	return rows
}

func (c *Catalog) pgStatIndexes() (rows []row) {
	for k, table := range c.indexes {
		rows = append(rows, row{"relid": table.oid, "indexrelid": k.oid, "schemaname": k.schema.name, "relname": table.name, "indexrelname": k.name})
	}
	return rows
}
