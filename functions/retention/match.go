package retention

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Predicates evaluates a user's predicate as the WHERE of a DELETE.
type Predicates interface {
	// NamesColumn reports whether it mentions any column.
	NamesColumn(predicate string) (bool, error)
	// Matching returns a query for lake.FileColumn and lake.RowColumn of the rows for which it
	// is true. They come from a scan with the table's columns and the hidden ones, or if
	// that is nil, from the table's current version.
	Matching(ctx context.Context, t *catalog.Table, predicate string, scan func(filter.Condition) (string, error)) (string, error)
	// DeleteHeap deletes the rows of a heap table for which it is true.
	DeleteHeap(ctx context.Context, r *catalog.Relation, predicate string) (int64, error)
}

func fixedScan(scan string) func(filter.Condition) (string, error) {
	return func(filter.Condition) (string, error) { return scan, nil }
}

// Rows is erase_rows.
func (r Erasure) Rows(ctx context.Context, tx *lake.Tx, predicate string) ([]Erased, error) {
	guarded, err := r.Predicates.NamesColumn(predicate)
	if err != nil {
		return nil, err
	}
	e, skipped := &erasure{Erasure: r, tx: tx}, skips{tx: tx}
	e.list = func(ctx context.Context) ([]catalog.Object, error) {
		named, err := e.named(ctx)
		if err != nil {
			return nil, err
		}
		return e.withNamesakes(ctx, named, predicate, &skipped)
	}
	e.search = func(ctx context.Context, t *target, remove bool) error {
		t.matched = !guarded && t.table.Dropped == 0
		return e.match(ctx, t, t.table, predicate, remove)
	}
	return e.run(ctx)
}

// skips warns once of each thing that an erasure cannot search.
type skips struct {
	tx     *lake.Tx
	warned []catalog.ID
}

func (s *skips) warn(t *catalog.Table, id catalog.ID, format string, args ...any) {
	if !slices.Contains(s.warned, id) {
		s.warned = append(s.warned, id)
		s.tx.Warn(t, pgerr.Warning(format, args...))
	}
}

// misfit reports whether an error says that a predicate does not suit a table's columns.
func misfit(err error) bool {
	if err == nil {
		return false
	}
	code := pgerr.From(err).Code
	return strings.HasPrefix(string(code), "22") || code == pgerr.UndefinedColumn || code == pgerr.UndefinedFunction || code == pgerr.DatatypeMismatch
}

// withNamesakes returns the dropped tables that have a table's name, and last the table
// itself, so that a subquery on it sees the same rows for them all. It leaves out the
// dropped ones that the predicate does not suit, and fails if it suits none.
func (e *erasure) withNamesakes(ctx context.Context, named catalog.Object, predicate string, skipped *skips) (objects []catalog.Object, err error) {
	defs := e.tx.Definitions()
	t := defs.AsTable(named)
	var unsuited []*catalog.Table
	var reason error
	for _, other := range defs.Tables {
		isNamesake := other.SchemaName == t.SchemaName && other.Name == t.Name && t.Name == e.Table.Name
		if other.Dropped == 0 || !isNamesake && other.ID != t.ID {
			continue
		}
		switch _, err := e.Predicates.Matching(ctx, other, predicate, fixedScan(lake.EmptyScan(other.Columns, true))); {
		case misfit(err):
			unsuited, reason = append(unsuited, other), err
		case err != nil:
			return nil, err
		default:
			objects = append(objects, catalog.Object{Table: other})
		}
	}
	if t.Dropped == 0 {
		objects = append(objects, named)
	}
	if len(objects) == 0 {
		return nil, reason
	}
	for _, other := range unsuited {
		skipped.warn(other, other.ID, "did not search the dropped table %s (id %d), whose columns do not suit the predicate", other, other.ID)
	}
	return objects, nil
}

// match searches a target, which it reads as having the columns of shape.
func (e *erasure) match(ctx context.Context, t *target, shape *catalog.Table, predicate string, remove bool) (err error) {
	switch {
	case t.Table == nil && remove:
		t.rows, err = e.Predicates.DeleteHeap(ctx, t.Relation, predicate)
	case t.Table == nil:
		err = e.countHeap(ctx, t, predicate)
	case t.Table.Dropped == 0:
		err = e.matchCurrent(ctx, t, shape, predicate, remove)
	}
	t.matched = t.matched || t.rows > 0
	if err != nil || t.matched || t.Table == nil {
		return err
	}
	return e.matchPast(ctx, t, shape, predicate)
}

func (e *erasure) countHeap(ctx context.Context, t *target, predicate string) error {
	if err := e.tx.CheckRead(t.Relation); err != nil {
		return err
	}
	columns := duck.Join(t.table.Columns, func(c catalog.Column) string { return duck.Ident(c.Name) })
	scan := fmt.Sprintf("(SELECT %s, 0 AS %s, 0 AS %s, 0 AS %s FROM %s)", columns, lake.FileColumn, lake.RowColumn, lake.OriginColumn, t.Relation.EngineName())
	query, err := e.Predicates.Matching(ctx, t.table, predicate, fixedScan(scan))
	if err != nil {
		return err
	}
	t.rows, err = e.tx.Conn().Int(ctx, "SELECT count(*) FROM ("+query+")")
	return err
}

func (e *erasure) matchCurrent(ctx context.Context, t *target, shape *catalog.Table, predicate string, remove bool) error {
	query, err := e.Predicates.Matching(ctx, shape, predicate, func(needed filter.Condition) (string, error) {
		if len(shape.Columns) > len(t.Table.Columns) {
			needed = filter.Condition{} // a dropped column has no bounds
		}
		scan, _, err := e.tx.Scan(ctx, lake.Version{Table: shape, At: catalog.Current}, needed, true)
		return scan, err
	})
	if err != nil {
		return err
	}
	var staged string
	if staged, t.rows, err = e.tx.Stage(ctx, query); err != nil || t.rows == 0 {
		return err
	}
	if remove {
		return e.tx.DeleteRows(ctx, t.Table, staged)
	}
	t.files, err = duck.Collect(ctx, e.tx.Conn(), "SELECT DISTINCT "+lake.FileColumn+" FROM "+staged, func(r duck.Row) catalog.FileID { return catalog.FileID(r.Int(0)) })
	return err
}

func (e *erasure) matchPast(ctx context.Context, t *target, shape *catalog.Table, predicate string) error {
	err := e.tx.SearchPast(ctx, shape, func(scan string) error {
		query, err := e.Predicates.Matching(ctx, shape, predicate, fixedScan(scan))
		if err != nil {
			return err
		}
		found, err := e.tx.Conn().Int(ctx, "SELECT 1 FROM ("+query+") LIMIT 1")
		t.matched = found == 1
		return err
	})
	if misfit(err) {
		return pgerr.From(err).WithWhere("the history of %s", t.describe()).
			WithHint("To be rid of that history unread, use metastore.expire_history and metastore.delete_expired_files.")
	}
	return err
}

// Subject is whom erase_subject seeks. Schema is empty for all.
type Subject struct{ Column, Value, Schema string }

// subjectSearch is the state of erase_subject.
type subjectSearch struct {
	*erasure
	Subject
	skipped skips
	// refusals has, for each type that has been tried, why the value is not of it, or nil.
	refusals map[string]error
}

// Subject is erase_subject.
func (r Erasure) Subject(ctx context.Context, tx *lake.Tx, subject Subject) ([]Erased, error) {
	e := &erasure{Erasure: r, tx: tx, column: subject.Column}
	s := &subjectSearch{erasure: e, Subject: subject, skipped: skips{tx: tx}, refusals: map[string]error{}}
	e.list, e.search = s.tablesWithColumn, s.searchColumns
	return e.run(ctx)
}

func (s *subjectSearch) tablesWithColumn(ctx context.Context) (objects []catalog.Object, err error) {
	if s.Schema != "" {
		if _, err := s.tx.SchemaOrDropped(s.Schema); err != nil {
			return nil, err
		}
	}
	defs := s.tx.Definitions()
	var all []catalog.Object
	for _, t := range defs.Tables {
		all = append(all, catalog.Object{Table: t})
	}
	all = append(all, referrersFirst(defs)...)
	var reason error
	for _, o := range all {
		t := defs.AsTable(o)
		if s.Schema != "" && t.SchemaName != s.Schema {
			continue
		}
		columns, refusal, err := s.columnsOf(ctx, t)
		if err != nil {
			return nil, err
		}
		reason = cmp.Or(reason, refusal)
		if len(columns) > 0 {
			objects = append(objects, o)
		}
	}
	switch {
	case len(objects) > 0:
		return objects, nil
	case reason != nil:
		return nil, reason
	}
	return nil, pgerr.New(pgerr.UndefinedColumn, "no table has or had a column %q", s.Column)
}

// columnsOf returns the columns of a table that can hold the value, and why another cannot.
func (s *subjectSearch) columnsOf(ctx context.Context, t *catalog.Table) (columns []catalog.Column, refusal, err error) {
	for _, c := range t.ColumnsEverNamed(s.Column) {
		name := c.Type.String()
		if _, tried := s.refusals[name]; !tried {
			s.refusals[name] = s.try(ctx, c)
		}
		switch err := s.refusals[name]; {
		case err == nil:
			columns = append(columns, c)
		case misfit(err):
			refusal = err
			s.skipped.warn(t, c.ID, "did not search column %s of %s, with whose type the value cannot be compared", catalog.QuoteName(s.Column), t)
		default:
			return nil, nil, err
		}
	}
	return columns, refusal, nil
}

// try has the value read as a column's type. That is done apart, since an error of the
// engine would end the transaction.
func (s *subjectSearch) try(ctx context.Context, c catalog.Column) error {
	probe := &catalog.Table{Name: "probe", Columns: []catalog.Column{c}}
	oneRow := "(SELECT nulls.* FROM range(1) LEFT JOIN " + lake.EmptyScan(probe.Columns, true) + " nulls ON true)"
	predicate := fmt.Sprintf("coalesce(%s, %s)::text IS NOT NULL OR %s", duck.Ident(c.Name), duck.Quote(s.Value), s.equals(c))
	query, err := s.Predicates.Matching(ctx, probe, predicate, fixedScan(oneRow))
	if err != nil {
		return err
	}
	conn, err := s.tx.Conn().Apart()
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, query)
	return err
}

// equals is in PostgreSQL's SQL, which quotes as the engine's does.
func (s *subjectSearch) equals(c catalog.Column) string {
	return duck.Ident(c.Name) + " = " + duck.Quote(s.Value)
}

// searchColumns also reads the columns that have been dropped, which old files still have.
func (s *subjectSearch) searchColumns(ctx context.Context, t *target, remove bool) error {
	columns, _, err := s.columnsOf(ctx, t.table)
	if err != nil {
		return err
	}
	shape := *t.table
	var tests []string
	for _, c := range columns {
		if !slices.ContainsFunc(t.table.Columns, func(current catalog.Column) bool { return current.ID == c.ID }) {
			// A file that lacks it may be younger than the drop, and so has no initial value.
			c = catalog.Column{ID: c.ID, Name: lake.DroppedColumn(c.ID), Type: c.Type}
			shape.Columns = append(slices.Clip(shape.Columns), c)
		}
		tests = append(tests, s.equals(c))
	}
	return s.match(ctx, t, &shape, strings.Join(tests, " OR "), remove)
}
