package pgcatalog

import (
	"maps"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/sql/translate"
)

func (c *Catalog) pgConstraint() (rows []row) {
	for _, k := range c.classes {
		for _, con := range k.constraints() {
			r := row{
				"oid": oidOf(con.ID), "conname": con.Name, "connamespace": k.schema.oid, "contype": string(con.Kind),
				"convalidated": true, "conrelid": k.oid, "conislocal": true, "connoinherit": con.Kind != catalog.Check,
				"confupdtype": " ", "confdeltype": " ", "confmatchtype": " ", "conkey": k.numbers(con.Columns),
			}
			if parent := c.byID[con.References]; parent != nil {
				maps.Copy(r, row{
					"confrelid": parent.oid, "confkey": parent.numbers(con.ReferencedColumns), "conindid": oidOf(con.ReferencedIndex),
					"confupdtype": string(con.OnUpdate), "confdeltype": string(con.OnDelete), "confmatchtype": "s",
					"condeferrable": con.Deferrable, "condeferred": con.Deferred,
				}.with(con.MatchFull, "confmatchtype", "f"))
			}
			rows = append(rows, r.with(con.Index != 0, "conindid", oidOf(con.Index)).with(con.Check != "", "conbin", "("+con.Check+")"))
		}
	}
	return rows
}

func (k *class) columnList(ids []catalog.ID) string {
	return "(" + duck.Join(k.names(ids), quote) + ")"
}

var actionWords = map[catalog.Action]string{
	catalog.NoAction: "NO ACTION", catalog.Restrict: "RESTRICT", catalog.Cascade: "CASCADE", catalog.SetNull: "SET NULL", catalog.SetDefault: "SET DEFAULT",
}

func (c *Catalog) foreignKeyDefinition(k *class, con catalog.Constraint) string {
	parent := c.byID[con.References]
	parts := []string{"FOREIGN KEY", k.columnList(con.Columns), "REFERENCES", c.shortName(parent) + parent.columnList(con.ReferencedColumns)}
	add := func(is bool, words string) {
		if is {
			parts = append(parts, words)
		}
	}
	add(con.MatchFull, "MATCH FULL")
	add(con.OnUpdate != catalog.NoAction, "ON UPDATE "+actionWords[con.OnUpdate])
	add(con.OnDelete != catalog.NoAction, "ON DELETE "+actionWords[con.OnDelete])
	add(con.Deferrable, "DEFERRABLE")
	add(con.Deferred, "INITIALLY DEFERRED")
	return strings.Join(parts, " ")
}

func (c *Catalog) constraintDefinition(k *class, con catalog.Constraint, pretty bool) string {
	switch con.Kind {
	case catalog.ForeignKey:
		return c.foreignKeyDefinition(k, con)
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

// key is a key of an index. Its number is its column's, or zero for an expression.
type key struct {
	number int
	text   string
}

func (k *class) keys(index *catalog.Index) (keys []key) {
	texts := index.Keys
	if texts == nil {
		for _, name := range k.names(index.Columns) {
			texts = append(texts, quote(name))
		}
	}
	for _, text := range texts {
		number := 1 + slices.IndexFunc(k.columns, func(c catalog.Column) bool { return text == quote(c.Name) || text == duck.Ident(c.Name) })
		if number == 0 && !isCall(text) {
			text = "(" + text + ")"
		}
		keys = append(keys, key{number, text})
	}
	return keys
}

// isCall reports whether an expression is a call, which as a key needs no parentheses.
func isCall(text string) bool {
	parsed, err := translate.Parse("SELECT " + text)
	return err == nil && parsed[0].Stmt.GetSelectStmt().TargetList[0].GetResTarget().Val.GetFuncCall().GetFuncformat() == pg.CoercionForm_COERCE_EXPLICIT_CALL
}

func (c *Catalog) pgIndex() (rows []row) {
	for k, table := range c.indexes {
		index, n := k.relation.Index, len(k.columns)
		var collations []oid
		for _, column := range k.columns {
			collations = append(collations, collation(column.Type))
		}
		var numbers []int
		var expressions []string
		for _, key := range table.keys(index) {
			numbers = append(numbers, key.number)
			if key.number == 0 {
				expressions = append(expressions, key.text)
			}
		}
		rows = append(rows, row{
			"indexrelid": k.oid, "indrelid": table.oid, "indnatts": n, "indnkeyatts": n, "indisunique": index.Unique,
			"indisprimary": slices.ContainsFunc(table.constraints(), func(con catalog.Constraint) bool {
				return con.Kind == catalog.PrimaryKey && con.Index == k.id
			}),
			"indimmediate": true, "indisvalid": true, "indisready": true, "indislive": true,
			"indkey": numbers, "indcollation": collations, "indclass": make([]oid, n), "indoption": make([]int, n),
		}.with(expressions != nil, "indexprs", strings.Join(expressions, ", ")).with(index.Where != "", "indpred", "("+index.Where+")"))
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
	index := k.relation.Index
	definition := create + quote(k.name) + " ON " + on + " USING btree (" + duck.Join(table.keys(index), func(key key) string { return key.text }) + ")"
	switch {
	case index.Where == "":
		return definition
	case pretty:
		return definition + " WHERE " + index.Where
	}
	return definition + " WHERE (" + index.Where + ")"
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
