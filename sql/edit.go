package sql

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/heap"
	"github.com/dredge/dredge/sql/translate"
)

// editor runs a MERGE, or a statement whose WITH changes data. Every part stages its
// changes, and every scan has its files, before any table is changed.
type editor struct {
	*execution
	node  *pg.Node
	parts []*part
	keys  *heap.Keeper
}

// part is an INSERT, UPDATE, DELETE or MERGE in such a statement.
type part struct {
	modification
	node   *pg.Node
	object catalog.Object

	// staged is the table of its changes, and counts has their number for each action.
	staged string
	counts [translate.Deletes + 1]int64
	// search is how a MERGE has looked in a lake table.
	search *catalog.Search
}

func (p *part) count() int64 {
	return p.counts[translate.Inserts] + p.counts[translate.Updates] + p.counts[translate.Deletes]
}

func (p *part) conflictClause() *pg.OnConflictClause {
	return p.node.GetInsertStmt().GetOnConflictClause()
}

// rowKey returns the columns by which it names a row.
func (p *part) rowKey() []string {
	if p.object.Table == nil {
		return []string{lake.RowColumn}
	}
	return []string{lake.FileColumn, lake.RowColumn, lake.OriginColumn}
}

// editorOf returns nil for a statement that needs no editor.
func (x *execution) editorOf(node *pg.Node) *editor {
	nodes := translate.Parts(node)
	if nodes == nil {
		return nil
	}
	e := &editor{execution: x, node: node}
	for _, node := range nodes {
		e.parts = append(e.parts, &part{modification: modificationOf(node), node: node})
	}
	return e
}

// resolve finds each part's table, and reports whether any is another than before.
func (e *editor) resolve() (changed bool, err error) {
	for _, p := range e.parts {
		was := p.object.ID()
		if p.object, err = e.writable(tableName(p.relation), p.privilege); err != nil {
			return false, err
		}
		if err := e.requireAll(p.modification, p.object); err != nil {
			return false, err
		}
		changed = changed || p.object.ID() != was
	}
	return changed, nil
}

// begin holds the tables, and fixes the view in which the parts name their rows.
func (e *editor) begin() error {
	for {
		// A wait may change what a name stands for.
		changed, err := e.resolve()
		if err != nil {
			return err
		}
		// These come first, lest a table that refers to itself be held twice, and again once no foreign key can be added.
		for _, p := range e.parts {
			if err := e.tx.HoldReferrers(e.ctx, p.object.ID(), removalBy(p.node, p.object)); err != nil {
				return err
			}
		}
		if !changed {
			return nil
		}
		for _, p := range e.parts {
			if err := e.hold(p.object, p.holding); err != nil {
				return err
			}
		}
		if len(e.parts) > 1 {
			if _, err := e.tx.View(e.ctx); err != nil {
				return err
			}
		}
	}
}

// shape is execution.shape.
func (e *editor) shape() (translate.Query, error) {
	if _, err := e.resolve(); err != nil {
		return translate.Query{}, err
	}
	return e.translate(false)
}

func (e *editor) translate(staging bool) (translate.Query, error) {
	parts := map[*pg.Node]translate.Part{}
	for _, p := range e.parts {
		// PostgreSQL would show it the other part's changes, if those came first.
		if p.conflictClause() != nil && len(e.partsOn(p.object)) > 1 {
			return translate.Query{}, pgerr.Unsupported("ON CONFLICT on a table that another part of the statement changes")
		}
		parts[p.node] = e.translatable(p, staging)
	}
	return e.walk.Edit(e.node, parts, staging)
}

func (e *editor) translatable(p *part, staging bool) translate.Part {
	t := translate.Part{Target: e.target(p.object), Stage: func(rows string) (string, error) {
		err := e.stage(p, rows)
		return p.staged, err
	}}
	t.RowKey = p.rowKey()
	switch scan := t.Scan; {
	case p.object.Table == nil:
		t.Scan = func(filter.Condition) (string, error) {
			if err := e.tx.CheckRead(p.object.Relation); err != nil {
				return "", err
			}
			return heap.Rows(p.object.Relation)
		}
	case staging && p.node.GetMergeStmt() != nil:
		t.Among = func(column, query string, of pgdata.Type) (filter.Condition, error) {
			return e.tx.Among(e.ctx, p.object.Table, column, query, of)
		}
		t.Scan = func(needed filter.Condition) (_ string, err error) {
			if p.search, err = e.tx.Search(e.ctx, p.object.Table, needed); err != nil {
				return "", err
			}
			return scan(needed)
		}
	}
	return t
}

func (e *editor) partsOn(object catalog.Object) []*part {
	return slices.DeleteFunc(slices.Clone(e.parts), func(p *part) bool { return p.object.ID() != object.ID() })
}

// rowsOf returns a parenthesised query for some columns of the rows that the parts
// have staged for a table with some actions. It is empty if there are none.
func (e *editor) rowsOf(object catalog.Object, columns []string, actions ...translate.Action) string {
	var queries []string
	for _, p := range e.partsOn(object) {
		for _, action := range actions {
			if p.counts[action] > 0 {
				queries = append(queries, fmt.Sprintf("SELECT %s FROM %s WHERE %s = %d", duck.Join(columns, duck.Ident), p.staged, translate.ActionColumn, action))
			}
		}
	}
	if queries == nil {
		return ""
	}
	return "(" + strings.Join(queries, " UNION ALL ") + ")"
}

// stage holds a part's changes. As in PostgreSQL, a row is changed once: UPDATE and
// DELETE pass over one that an earlier part has taken, and MERGE fails.
func (e *editor) stage(p *part, rows string) (err error) {
	key, isMerge := strings.Join(p.rowKey(), ", "), p.node.GetMergeStmt() != nil
	taken := func() string { return e.rowsOf(p.object, p.rowKey(), translate.Updates, translate.Deletes) }
	if earlier := taken(); earlier != "" && !isMerge && p.privilege != catalog.Insert {
		rows = "SELECT * FROM (" + rows + ") ANTI JOIN " + earlier + " USING (" + key + ")"
	}
	if p.staged, _, err = e.tx.Stage(e.ctx, rows); err != nil {
		return err
	}
	err = e.tx.Conn().Each(e.ctx, "SELECT "+translate.ActionColumn+"::BIGINT, count(*) FROM "+p.staged+" GROUP BY 1", func(r duck.Row) error {
		p.counts[r.Int(0)] = r.Int(1)
		return nil
	})
	if err != nil || !isMerge || taken() == "" {
		return err
	}
	return e.tx.Conn().Each(e.ctx, "SELECT 1 FROM "+taken()+" GROUP BY "+key+" HAVING count(*) > 1 LIMIT 1", func(duck.Row) error {
		return pgerr.New(pgerr.CardinalityViolation, "MERGE command cannot affect row a second time").
			WithHint("Ensure that not more than one source row matches any one target row.")
	})
}

// run runs the statement. It gives read the query for its rows, if it has any.
func (e *editor) run(command string, read func(translate.Query) error) error {
	if err := e.mayWrite(command); err != nil {
		return err
	}
	if err := e.begin(); err != nil {
		return err
	}
	e.readsEngine = true
	query, err := e.translate(true)
	if err != nil {
		return err
	}
	// The lake comes first, while the view is pinned in which its rows were named. Its
	// changes do not show in the query, as those of a heap table would.
	if err := e.applyAll(true); err != nil {
		return err
	}
	if query.Columns != nil {
		if err := read(query); err != nil {
			return err
		}
	}
	e.keys = e.keeper()
	if err := e.applyAll(false); err != nil {
		return err
	}
	return e.keys.Settle(e.ctx)
}

func (e *editor) applyAll(inLake bool) error {
	for _, p := range e.parts {
		if (p.object.Table != nil) != inLake || e.partsOn(p.object)[0] != p {
			continue
		}
		if err := e.apply(p); err != nil {
			return err
		}
	}
	return nil
}

// apply makes the changes of all the parts to one table, given the first of them.
func (e *editor) apply(first *part) error {
	object := first.object
	var columns []string
	for _, c := range object.Columns() {
		columns = append(columns, c.Name)
	}
	edit := lake.Edit{
		Deleted:  e.rowsOf(object, first.rowKey(), translate.Deletes),
		Updated:  e.rowsOf(object, slices.Concat(first.rowKey(), columns), translate.Updates),
		Inserted: e.rowsOf(object, columns, translate.Inserts),
	}
	if object.Table == nil {
		return e.writeError(object.Relation, first.conflictClause(), e.keys.Edit(e.ctx, object.Relation, edit))
	}
	for _, p := range e.partsOn(object) {
		if p.search == nil || p.count() == 0 {
			continue
		}
		if err := e.tx.Rely(e.ctx, p.search); err != nil {
			return err
		}
	}
	return e.tx.EditRows(e.ctx, object.Table, edit)
}

// result runs the statement for a client.
func (e *editor) result() (r *result, err error) {
	last, tag := e.parts[len(e.parts)-1], "SELECT"
	if last.node == e.node {
		tag = last.tag
	}
	command, _, _ := strings.Cut(tag, " ")
	err = e.run(command, func(query translate.Query) (err error) {
		r, err = e.answer(tag, true, query)
		return err
	})
	if r == nil {
		return affected(tag, last.count(), err)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// storedRows is selectRows for CREATE TABLE AS, whose WITH may change data.
func (x *execution) storedRows(node *pg.Node) (sql string, columns []pgdata.Column, err error) {
	e := x.editorOf(node)
	if e == nil {
		return x.selectRows(node)
	}
	if x.walk.Describing {
		query, err := e.shape()
		if err != nil {
			return "", nil, err
		}
		columns, err = x.describe(query)
		return query.SQL, columns, err
	}
	err = e.run("SELECT", func(query translate.Query) (err error) {
		if columns, err = x.describe(query); err != nil {
			return err
		}
		sql, _, err = x.tx.Stage(x.ctx, query.SQL)
		return err
	})
	return "FROM " + sql, columns, err
}
