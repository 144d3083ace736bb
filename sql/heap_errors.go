package sql

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// The engine tells what was violated only in the text of its messages.
var (
	failedCheck    = regexp.MustCompile(`with expression CHECK\(+(\d+) > 0`)
	duplicateKey   = regexp.MustCompile(`(?s)[Dd]uplicate key "(.*)"`)
	engineSequence = regexp.MustCompile(`"+relation_(\d+)"+`)
)

// violation is the constraint that an engine's error is about.
type violation struct {
	// name is that of the constraint, or of the column for NOT NULL. It is empty if
	// the engine does not say which of several keys it was.
	name string
	key  string // such as (a, b)=(1, 2), if it is known and the role may see it
}

func (x *execution) violated(r *catalog.Relation, err error) (v violation, ok bool) {
	if err == nil {
		return v, false
	}
	switch message := err.Error(); pgerr.From(err).Code {
	case pgerr.NotNullViolation:
		_, v.name, ok = strings.Cut(message, ".")
	case pgerr.CheckViolation:
		match := failedCheck.FindStringSubmatch(message)
		for _, c := range r.Heap.Constraints {
			if match != nil && match[1] == strconv.FormatInt(int64(c.ID), 10) {
				return violation{name: c.Name}, true
			}
		}
	case pgerr.UniqueViolation:
		return x.violatedKey(r, message), true
	}
	return v, ok
}

// violatedKey finds the key in a message. That has "a: 1, b: 2" for a clash with
// a stored row, but only "1, 2" for one among the transaction's own.
func (x *execution) violatedKey(r *catalog.Relation, message string) (v violation) {
	var shown string
	match := duplicateKey.FindStringSubmatch(message)
	if match != nil {
		shown = match[1]
	}
	keys := slices.DeleteFunc(x.indexesOf(r.ID), func(i *catalog.Relation) bool { return !i.Index.Unique })
	for _, key := range keys {
		if key.Index.Keys != nil && strings.Contains(shown, indexMark(key)) {
			return violation{name: key.Name}
		}
	}
	keys = slices.DeleteFunc(keys, func(i *catalog.Relation) bool { return i.Index.Keys != nil })
	labelled := match != nil && match[0][0] == 'D'
	var fitting []violation
	for _, key := range keys {
		names, values := columnNames(r.Heap.Columns, key.Index.Columns), strings.Split(shown, ", ")
		fits := len(values) == len(names)
		for i := 0; fits && labelled && i < len(names); i++ {
			values[i], fits = strings.CutPrefix(values[i], names[i]+": ")
		}
		if v = (violation{name: key.Name}); fits && x.tx.Definitions().Allows(x.tx.Role, catalog.Select, r.ID) {
			v.key = "(" + strings.Join(names, ", ") + ")=(" + strings.Join(values, ", ") + ")"
		}
		if fits || len(keys) == 1 {
			fitting = append(fitting, v)
		}
	}
	if len(fitting) == 1 || labelled && len(fitting) > 1 {
		return fitting[0]
	}
	return violation{}
}

// heapError words an engine's error about a heap table as PostgreSQL does.
func (x *execution) heapError(r *catalog.Relation, err error) error {
	if pgerr.Is(err, pgerr.SerializationFailure) {
		return concurrentWrite(r)
	}
	v, ok := x.violated(r, err)
	if !ok {
		return err
	}
	switch code := pgerr.From(err).Code; {
	case code == pgerr.NotNullViolation:
		return pgerr.New(code, "null value in column %q of relation %q violates not-null constraint", v.name, r.Name)
	case code == pgerr.CheckViolation:
		return pgerr.New(code, "new row for relation %q violates check constraint %q", r.Name, v.name)
	case v.name == "":
		return pgerr.New(code, "duplicate key value violates unique constraint of relation %q", r.Name)
	default:
		return v.withKey(pgerr.New(code, "duplicate key value violates unique constraint %q", v.name), "already exists")
	}
}

func concurrentWrite(r *catalog.Relation) error {
	return pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
		WithDetail("Another transaction has written the same row of table %s.", r.Name).WithHint("Run the transaction again.")
}

// missedConflict reports whether ON CONFLICT has met a key that it was to act on,
// but that was committed after its view was opened.
func (x *execution) missedConflict(r *catalog.Relation, clause *pg.OnConflictClause, err error) bool {
	if clause == nil || !pgerr.Is(err, pgerr.UniqueViolation) || !x.tx.Overtaken(r) {
		return false
	}
	key := x.tx.Definitions().Named(r.Schema, x.violatedKey(r, err.Error()).name).Relation
	if key == nil || clause.Infer == nil {
		return key != nil
	}
	if key.Index.Keys != nil {
		computed, err := indexKey(key.Index)
		return err == nil && computed.Infers(clause.Infer)
	}
	columns := columnNames(r.Heap.Columns, key.Index.Columns)
	return clause.Infer.Conname == key.Name || len(columns) == len(clause.Infer.IndexElems) &&
		!slices.ContainsFunc(clause.Infer.IndexElems, func(e *pg.Node) bool { return !slices.Contains(columns, e.GetIndexElem().Name) })
}

// existingRowsError is heapError for rows that do not fit a table's new definition.
func (d *heapDraft) existingRowsError(err error) error {
	v, ok := d.violated(d.table, err)
	if !ok {
		return err
	}
	v.name = cmp.Or(v.name, d.newKey)
	switch code := pgerr.From(err).Code; {
	case code == pgerr.NotNullViolation:
		return pgerr.New(code, "column %q of relation %q contains null values", v.name, d.table.Name)
	case code == pgerr.CheckViolation:
		return pgerr.New(code, "check constraint %q of relation %q is violated by some row", v.name, d.table.Name)
	case v.name == "":
		return pgerr.New(code, "could not create unique index on relation %q", d.table.Name).WithDetail("A key is duplicated.")
	default:
		return v.withKey(pgerr.New(code, "could not create unique index %q", v.name), "is duplicated")
	}
}

func (v violation) withKey(err *pgerr.Error, fault string) error {
	if v.key == "" {
		return err
	}
	return err.WithDetail("Key %s %s.", v.key, fault)
}

// sequenceError puts a sequence's own name in an engine's error about it.
func (x *execution) sequenceError(err error) error {
	if !pgerr.Is(err, pgerr.SequenceLimitExceeded) && !pgerr.Is(err, pgerr.NumericOutOfRange) {
		return err
	}
	named := *pgerr.From(err)
	if match := engineSequence.FindStringSubmatch(named.Message); match != nil {
		id, _ := strconv.ParseInt(match[1], 10, 64) // one that is too large names nothing
		if r := x.relation(catalog.ID(id)); r != nil && r.Sequence != nil && strings.Contains(named.Message, "val: ") {
			named.Message = strings.Replace(named.Message, match[0], strconv.Quote(r.Name), 1)
		}
	}
	return &named
}
