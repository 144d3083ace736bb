package pgcatalog

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

// Views and defaults are stored as they were written, beside what their names meant
// then. They are shown so that they mean the same now, under the reader's search path.

// restated returns a query after a change to its tree.
func (c *Catalog) restated(query string, change func(*pg.Node)) string {
	tree, err := pg.Parse(query)
	if err == nil {
		change(tree.Stmts[0].Stmt)
		query, err = pg.Deparse(tree)
	}
	c.err = cmp.Or(c.err, err)
	return query
}

// drawn returns the sequence that a column's default calls, or nil.
func (c *Catalog) drawn(k *class, column catalog.Column) *class {
	if k.relation.Heap == nil || column.Default == "" {
		return nil
	}
	return c.byID[k.relation.Heap.Draws[column.ID]]
}

// defaultOf returns a column's default, or nothing.
func (c *Catalog) defaultOf(k *class, column catalog.Column) string {
	if !strings.Contains(column.Default, "(") { // and so it calls nothing
		return column.Default
	}
	return strings.TrimPrefix(c.restated("SELECT "+column.Default, func(stmt *pg.Node) { c.restateCalls(stmt, c.drawn(k, column)) }), "SELECT ")
}

// restateCalls names the sequence that nextval draws from, and gives the functions of
// uuid-ossp its schema, which PostgreSQL needs to find them.
func (c *Catalog) restateCalls(stmt *pg.Node, sequence *class) {
	translate.Visit(stmt, func(m proto.Message) bool {
		call, ok := m.(*pg.FuncCall)
		if !ok {
			return true
		}
		switch name := call.Funcname[len(call.Funcname)-1].GetString_().GetSval(); {
		case name == "nextval" && sequence != nil:
			cast := &pg.TypeCast{Arg: pg.MakeAConstStrNode(c.shortName(sequence), 0), TypeName: &pg.TypeName{Names: names("regclass")}}
			call.Args = []*pg.Node{{Node: &pg.Node_TypeCast{TypeCast: cast}}}
		case strings.HasPrefix(name, "uuid_"):
			e := cmp.Or(c.Definitions.ExtensionNamed("uuid-ossp"), &catalog.Extension{})
			if in := c.Definitions.Schema(e.Schema); in != nil && !slices.Contains(c.SearchPath, in.Name) {
				call.Funcname = names(in.Name, name)
			}
		}
		return true
	})
}

func names(words ...string) (nodes []*pg.Node) {
	for _, word := range words {
		nodes = append(nodes, pg.MakeStrNode(word))
	}
	return nodes
}

// asView returns a class's relation, or the view of which a materialized view keeps the rows.
func (k *class) asView() *catalog.Relation {
	if k.kind == "m" {
		return k.table.AsView()
	}
	return k.relation
}

// viewDefinition returns the query of a view or an alias, or nothing.
func (c *Catalog) viewDefinition(k *class) string {
	view := k.asView().View
	switch {
	case k.relation.Alias != 0:
		return " SELECT * FROM " + c.byID[k.relation.Alias].qualified() + ";"
	case view == nil:
		return ""
	}
	query := c.restated(view.Query, func(stmt *pg.Node) {
		c.restateCalls(stmt, nil)
		c.restateNames(view, stmt, nil)
	})
	if !slices.EqualFunc(c.Results(k.asView()), view.Columns, func(a pgdata.Column, b catalog.Column) bool { return a.Name == b.Name }) {
		columns := duck.Join(view.Columns, func(c catalog.Column) string { return quote(c.Name) })
		query = "SELECT * FROM (" + query + ") " + quote(k.name) + "(" + columns + ")"
	}
	return " " + query + ";"
}

// restateNames goes through a part of a view, in which some WITH queries are in scope.
func (c *Catalog) restateNames(view *catalog.View, part *pg.Node, with []string) {
	translate.Visit(part, func(m proto.Message) bool {
		switch n := m.(type) {
		case *pg.SelectStmt:
			if n.WithClause != nil {
				c.restateWith(view, n, with)
				return false
			}
		case *pg.LockingClause: // whose names are those of FROM items
			return false
		case *pg.TypeName:
			c.restateType(view, n)
		case *pg.ColumnRef:
			// A relation that has another name or schema now goes by its old name, as an alias.
			if last := len(n.Fields) - 1; last >= 2 {
				if use := used(view, n.Fields[last-2].GetString_().GetSval(), n.Fields[last-1].GetString_().GetSval()); use == nil || !c.unchanged(use) {
					n.Fields = n.Fields[last-1:]
				}
			}
		case *pg.Node:
			r := cmp.Or(n.GetRangeVar(), n.GetRangeTableSample().GetRelation().GetRangeVar())
			if r == nil {
				break
			}
			if use := used(view, r.Schemaname, r.Relname); use != nil && (r.Schemaname != "" || !slices.Contains(with, r.Relname)) {
				c.restateRelation(n, r, use, with)
			}
			return false
		}
		return true
	})
}

func (c *Catalog) restateWith(view *catalog.View, stmt *pg.SelectStmt, outer []string) {
	clause, all := stmt.WithClause, slices.Clone(outer)
	for _, node := range clause.Ctes {
		all = append(all, node.GetCommonTableExpr().Ctename)
	}
	for i, node := range clause.Ctes {
		visible := all[:len(outer)+i]
		if clause.Recursive {
			visible = all
		}
		c.restateNames(view, node, visible)
	}
	stmt.WithClause = nil
	c.restateNames(view, &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: stmt}}, all)
	stmt.WithClause = clause
}

// used returns what a name means in a view, or nil for a system relation.
func used(view *catalog.View, schemaName, name string) *catalog.Use {
	if i := slices.IndexFunc(view.Uses, func(u catalog.Use) bool { return u.Schema == schemaName && u.Name == name }); i >= 0 {
		return &view.Uses[i]
	}
	return nil
}

// restateType gives an enum the name that it has now.
func (c *Catalog) restateType(view *catalog.View, t *pg.TypeName) {
	parts := slices.Concat([]*pg.Node{nil}, t.Names)
	use := used(view, parts[len(parts)-2].GetString_().GetSval(), parts[len(parts)-1].GetString_().GetSval())
	for i, e := range c.enums {
		switch {
		case use == nil || use.Object != e.ID:
		case c.enumVisible(&c.enums[i]):
			t.Names = names(e.Name)
		default:
			t.Names = names(e.schema.name, e.Name)
		}
	}
}

func (c *Catalog) unchanged(use *catalog.Use) bool {
	k := c.byID[use.Object]
	return k != nil && k.schema.name == use.Schema && k.name == use.Name && sameColumns(k.columns, use.Columns)
}

func sameColumns(now, then []catalog.Column) bool {
	return slices.EqualFunc(now, then, func(a, b catalog.Column) bool { return a.ID == b.ID && a.Name == b.Name })
}

// restateRelation gives the relation in a FROM item the name that it has now. If its
// columns have changed, the item becomes a subquery that has them as they were.
func (c *Catalog) restateRelation(item *pg.Node, r *pg.RangeVar, use *catalog.Use, with []string) {
	k := c.byID[use.Object]
	if k == nil {
		return
	}
	alias := cmp.Or(r.Alias, &pg.Alias{Aliasname: r.Relname})
	if k.name != r.Relname {
		r.Alias = alias
	}
	if r.Schemaname != "" || !c.visible(k) || slices.Contains(with, k.name) {
		r.Schemaname = k.schema.name
	}
	r.Catalogname, r.Relname = "", k.name
	if sameColumns(k.columns, use.Columns) {
		return
	}
	r.Alias = nil
	stmt := &pg.SelectStmt{FromClause: []*pg.Node{{Node: item.Node}}, Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT}
	for _, old := range use.Columns {
		for _, name := range k.names([]catalog.ID{old.ID}) {
			target := pg.MakeResTargetNodeWithVal(pg.MakeColumnRefNode(names(name), 0), 0)
			if name != old.Name {
				target.GetResTarget().Name = old.Name
			}
			stmt.TargetList = append(stmt.TargetList, target)
		}
	}
	item.Node = &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: stmt}}, Alias: alias}}
}

// reads returns the relations that a view or an alias reads, each once.
func (c *Catalog) reads(k *class) (all []*class) {
	if k.relation.Alias != 0 {
		return []*class{c.byID[k.relation.Alias]}
	}
	for _, use := range cmp.Or(k.asView().View, &catalog.View{}).Uses {
		if read := c.byID[use.Object]; read != nil && !slices.Contains(all, read) {
			all = append(all, read)
		}
	}
	return all
}

// rule returns the OID of the rule that in PostgreSQL holds a view's query, or zero.
func (k *class) rule() oid {
	if k.asView().View == nil && k.relation.Alias == 0 {
		return 0
	}
	return firstRule + oid(k.id)
}

func (c *Catalog) pgRewrite() (rows []row) {
	for _, k := range c.classes {
		if rule := k.rule(); rule != 0 {
			rows = append(rows, row{"oid": rule, "rulename": "_RETURN", "ev_class": k.oid, "ev_type": "1", "ev_enabled": "O", "is_instead": true, "ev_qual": "<>"})
		}
	}
	return rows
}

// expressionDependencies returns the rows of pg_depend for a relation's query and its defaults.
func (c *Catalog) expressionDependencies(k *class) (rows []row) {
	if rule := k.rule(); rule != 0 {
		rows = append(rows, dependency(ruleCatalog, rule, classCatalog, k.oid, 0, "i"))
	}
	for _, read := range c.reads(k) {
		rows = append(rows, dependency(ruleCatalog, k.rule(), classCatalog, read.oid, 0, "n"))
	}
	for i, column := range k.columns {
		if column.Default != "" {
			rows = append(rows, dependency(defaultCatalog, oidOf(column.ID), classCatalog, k.oid, i+1, "a"))
		}
		if sequence := c.drawn(k, column); sequence != nil {
			rows = append(rows, dependency(defaultCatalog, oidOf(column.ID), classCatalog, sequence.oid, 0, "n"))
		}
	}
	return rows
}
