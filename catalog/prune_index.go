package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
)

// probe is a condition made ready for an index. It admits the files that mayMatch does.
type probe struct {
	op     filter.Op
	terms  []*probe
	column Column
	values []string // as expressions at first, and then as their sort keys
	bounds []bounds
}

// newProbe returns the probe for a condition, and adds its tests of single columns to a list.
func newProbe(t *Table, c filter.Condition, tests *[]*probe) *probe {
	column, known := t.Column(c.Column)
	p := &probe{op: c.Op, column: column}
	switch {
	case len(c.Terms) > maxPruneTests || len(c.Values) > maxPruneTests || len(c.Terms) == 0 && !known:
		p.op = filter.Always
	case len(c.Terms) > 0:
		for _, term := range c.Terms {
			p.terms = append(p.terms, newProbe(t, term, tests))
		}
	default:
		if *tests = append(*tests, p); c.Op != filter.IsNull && (!Bounded(column.Type) || len(c.Values) == 0) {
			p.op = filter.IsNotNull
		} else {
			p.values = slices.Clone(c.Values)
		}
	}
	return p
}

// indexedFiles is Files for the current version, from memory. It is not ok if there
// is no index, or if the condition compares a column in a type other than its own.
func (tx *Tx) indexedFiles(ctx context.Context, t *Table, needed filter.Condition) (files []File, ok bool, err error) {
	var tests []*probe
	root := newProbe(t, needed, &tests)
	if ok, err := tx.evaluate(ctx, tests); !ok || err != nil {
		return nil, false, err
	}
	columns := make([]Column, len(tests))
	for i, p := range tests {
		columns[i] = p.column
	}
	x, err := tx.index(ctx, t, columns)
	if x == nil {
		return nil, false, err
	}
	for _, p := range tests {
		p.bounds = x.bounds[p.column.ID]
	}
	for i := range x.files {
		if root.admits(i) {
			files = append(files, x.files[i])
		}
	}
	return files, true, nil
}

// evaluate turns the values of some tests into sort keys. It is not ok unless each
// is exactly a value of its column's type, in which the query then compares them.
func (tx *Tx) evaluate(ctx context.Context, tests []*probe) (ok bool, err error) {
	var values, keys []string
	for _, p := range tests {
		for _, value := range p.values {
			name, own := fmt.Sprint("v", len(values)), duck.TypeName(p.column.Type)
			cast := "TRY_CAST(" + name + " AS " + own + ")"
			values = append(values, "TRY("+value+") AS "+name)
			keys = append(keys, fmt.Sprintf("CASE WHEN typeof(coalesce(NULL::%[1]s, %[2]s)) = typeof(NULL::%[1]s) AND TRY(%[3]s = %[2]s) THEN %[4]s END",
				own, name, cast, sortKey(cast)))
		}
	}
	if len(keys) == 0 || len(keys) > maxPruneTests {
		return len(keys) == 0, nil
	}
	ok = true
	err = tx.conn.Each(ctx, "SELECT "+strings.Join(keys, ", ")+" FROM (SELECT "+strings.Join(values, ", ")+")", func(r duck.Row) error {
		next := 0
		for _, p := range tests {
			for i := range p.values {
				ok, p.values[i] = ok && !r.Null(next), r.Text(next)
				next++
			}
		}
		return nil
	})
	return ok, err
}

// admits reports whether a file of the index may hold a row that meets the condition.
func (p *probe) admits(file int) bool {
	switch p.op {
	case filter.Always:
		return true
	case filter.And:
		return !slices.ContainsFunc(p.terms, func(term *probe) bool { return !term.admits(file) })
	case filter.Or:
		return slices.ContainsFunc(p.terms, func(term *probe) bool { return term.admits(file) })
	}
	switch b := &p.bounds[file]; {
	case p.op == filter.IsNull:
		return b.nulls
	case !b.values || p.op == filter.IsNotNull || b.nan || b.low == "" || b.high == "":
		return b.values
	default:
		return slices.ContainsFunc(p.values, func(value string) bool { return b.reaches(p.op, value) })
	}
}

func (b *bounds) reaches(op filter.Op, value string) bool {
	switch op {
	case filter.Less:
		return b.low < value
	case filter.LessOrEqual:
		return b.low <= value
	case filter.Greater:
		return b.high > value
	case filter.GreaterOrEqual:
		return b.high >= value
	}
	return b.low <= value && value <= b.high
}
