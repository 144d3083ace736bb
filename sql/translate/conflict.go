package translate

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Key is a primary key, unique constraint or unique index of a heap table.
type Key struct {
	Constraint string // empty for a bare index
	Columns    []string

	// A partial or expression index has these in the place of Columns. Where may be nil.
	Expressions []*pg.Node
	Where       *pg.Node
	// Infers reports whether ON CONFLICT names it.
	Infers func(*pg.InferClause) bool

	// of returns its values for the row with an alias, or for none, the one that has bare names.
	of func(alias string) []string
}

// conflict is a translated ON CONFLICT.
type conflict struct {
	// rows is a query for the rows to be inserted, for DO NOTHING, which has no more.
	rows string
	// For DO UPDATE they go by the alias proposed, and have their order in the column
	// place. One that meets a stored row by on gives it the values in set.
	proposed, place, on string
	set                 []value
	// when is empty, or AND with a further condition for that.
	when string
}

// upsert writes INSERT … ON CONFLICT, for a query that has all of the target's
// columns. The engine's own clause will not do: it takes two NULL keys for equal,
// and silently keeps one of two rows that would update the same row.
func (w *walker) upsert(stmt *pg.InsertStmt, target Target, table fromItem, alias, rows string) string {
	c := w.onConflict(stmt, target, table, alias, rows)
	names := duck.Join(target.Columns, func(c TargetColumn) string { return duck.Ident(c.Name) })
	if c.set == nil {
		return fmt.Sprintf("INSERT INTO %s (%s) (%s)", table.render(), names, c.rows)
	}
	values := duck.Join(target.Columns, func(column TargetColumn) string { return c.proposed + "." + duck.Ident(column.Name) })
	return fmt.Sprintf("MERGE INTO %s USING (%s) AS %s ON %s WHEN MATCHED%s THEN UPDATE%s WHEN NOT MATCHED THEN INSERT (%s) VALUES (%s)",
		table.render(), c.rows, c.proposed, c.on, c.when, setClause(c.set, target), names, values)
}

func (w *walker) onConflict(stmt *pg.InsertStmt, target Target, table fromItem, alias, rows string) conflict {
	defer w.ascend(w.descend())
	c := stmt.OnConflictClause
	keys := slices.Clone(w.arbiters(c, stmt.Relation, target))
	for i, key := range keys {
		keys[i].of = func(alias string) []string { return w.keyValues(key, target.columns(), alias, "true") }
	}
	names := duck.Join(target.Columns, func(c TargetColumn) string { return duck.Ident(c.Name) })
	proposed, place := w.generate("proposed"), w.generate("place")
	rows = fmt.Sprintf("SELECT *, row_number() OVER () AS %s FROM (%s) AS %s(%s)", place, rows, proposed, names)
	from := func(rows string) string { return "SELECT * FROM (" + rows + ") AS " + proposed }
	if c.Action == pg.OnConflictAction_ONCONFLICT_NOTHING {
		for _, key := range keys {
			rows = from(rows) + " WHERE NOT EXISTS (SELECT 1 FROM " + table.render() + " WHERE " + key.equal(alias, proposed) + ")"
		}
		for range keys {
			rows = w.withoutRepeats(rows, keys, place)
		}
		return conflict{rows: fmt.Sprintf("SELECT %s FROM (%s) ORDER BY %s", names, rows, place)}
	}
	key := keys[0]
	twice := duck.Raise(pgerr.CardinalityViolation, duck.Quote("ON CONFLICT DO UPDATE command cannot affect row a second time"))
	rows = from(rows) + fmt.Sprintf(" QUALIFY CASE WHEN %s OR count(*) OVER (PARTITION BY %s) = 1 THEN true ELSE %s END ORDER BY %s",
		key.hasNull(), key.list(), twice, place)
	w.scope = &scope{frame: w.frame, sources: w.beside(w.scope.sources, []*source{newSource("excluded", proposed, target.columns())})}
	set, when := w.assignments(c.TargetList, stmt.Relation, target), ""
	if c.WhereClause != nil {
		when = " AND " + w.boolean(w.rowwise("WHERE", c.WhereClause), "WHERE").SQL
	}
	return conflict{rows: rows, proposed: proposed, place: place, on: key.equal(alias, proposed), set: set, when: when}
}

// withoutRepeats leaves out the rows that share a key with one that is sure to be
// inserted, being the first with each of its keys. For one key that settles it.
// With several, a row that is left out can free another, so it is repeated; what
// is unsettled even then violates its key, and no row is lost in silence.
func (w *walker) withoutRepeats(rows string, keys []Key, place string) string {
	sure := w.generate("sure")
	var first, free []string
	for _, key := range keys {
		first = append(first, fmt.Sprintf("(%s OR row_number() OVER (PARTITION BY %s ORDER BY %s) = 1)", key.hasNull(), key.list(), place))
		free = append(free, fmt.Sprintf("(%s OR NOT bool_or(%s) OVER (PARTITION BY %s))", key.hasNull(), sure, key.list()))
	}
	return fmt.Sprintf("SELECT * FROM (SELECT *, %s AS %s FROM (%s)) QUALIFY %[2]s OR %[4]s",
		strings.Join(first, " AND "), sure, rows, strings.Join(free, " AND "))
}

// arbiters returns the keys on which ON CONFLICT acts.
func (w *walker) arbiters(c *pg.OnConflictClause, rel *pg.RangeVar, target Target) []Key {
	if c.Infer == nil {
		if c.Action != pg.OnConflictAction_ONCONFLICT_NOTHING {
			w.failf(c.Location, pgerr.SyntaxError, "ON CONFLICT DO UPDATE requires inference specification or constraint name")
		}
		return target.Keys
	}
	for _, key := range target.Keys {
		if key.Infers != nil && key.Infers(c.Infer) {
			return []Key{key}
		}
	}
	var columns []string
	for _, node := range c.Infer.IndexElems {
		e := node.GetIndexElem()
		w.refuse(e.Collation != nil || e.Opclass != nil || e.Ordering > pg.SortByDir_SORTBY_DEFAULT ||
			e.NullsOrdering > pg.SortByNulls_SORTBY_NULLS_DEFAULT, c.Infer.Location, "ON CONFLICT with a collation, an operator class or an order")
		if e.Expr == nil {
			w.targetColumn(&pg.ResTarget{Name: e.Name, Location: c.Infer.Location}, rel, target)
		}
		columns = append(columns, e.Name)
	}
	slices.Sort(columns)
	for _, key := range target.Keys {
		if c.Infer.Conname != "" && key.Constraint == c.Infer.Conname || columns != nil && slices.Equal(columns, slices.Sorted(slices.Values(key.Columns))) {
			return []Key{key}
		}
	}
	if c.Infer.Conname != "" {
		w.failf(nowhere, pgerr.UndefinedObject, "constraint %q for table %q does not exist", c.Infer.Conname, rel.Relname)
	}
	w.failf(nowhere, pgerr.InvalidColumnReference, "there is no unique or exclusion constraint matching the ON CONFLICT specification")
	return nil
}

func (k Key) list() string { return strings.Join(k.of(""), ", ") }

func (k Key) hasNull() string { return strings.Join(k.of(""), " IS NULL OR ") + " IS NULL" }

func (k Key) equal(a, b string) string {
	terms := k.of(a)
	for i, other := range k.of(b) {
		terms[i] += " = " + other
	}
	return strings.Join(terms, " AND ")
}
