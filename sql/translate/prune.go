package translate

import (
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/pgdata"
)

// scan is one reading of a relation. It gathers conditions while the query is
// translated, and is written only afterwards.
type scan struct {
	origins    []origin
	conditions []filter.Condition
}

// origin is a column of a scan.
type origin struct {
	scan *scan
	name string
	// own has the conditions that are about this column alone and that NULL
	// fails. They hold for the columns in equals too.
	own    []filter.Condition
	equals []*origin
}

// test is what an expression's being true says about scanned rows: a condition
// on one scan, or else several tests that all hold.
type test struct {
	scan      *scan
	condition filter.Condition
	sole      *origin // set if the condition belongs in its own
	all       []*test
}

func newScan(s *source) *scan {
	sc := &scan{origins: make([]origin, len(s.columns))}
	for i := range s.columns {
		sc.origins[i] = origin{scan: sc, name: s.columns[i].Name}
		s.columns[i].origin = &sc.origins[i]
	}
	return sc
}

// testOf returns the test for comparing a bare or rounded column with constants, or nil.
//
// Leaving out the rows that fail it is safe even under an outer join: what takes
// their place has NULL in that column, and fails too. IS NULL is the exception.
func testOf(subject value, op filter.Op, operands ...value) *test {
	c := subject.column
	if c == nil || c.origin == nil {
		return subject.rounding().test(op, operands)
	}
	if op == filter.IsNull && c.nullable {
		return nil
	}
	t := &test{scan: c.origin.scan, condition: filter.Condition{Op: op, Column: c.origin.name}}
	for _, v := range operands {
		if v.traits != 0 || !v.known() || c.Type.Nested() {
			return nil
		}
		t.condition.Values = append(t.condition.Values, v.SQL)
	}
	if op != filter.IsNull {
		t.sole = c.origin
	}
	return t
}

func allOf(terms []value) *test {
	var all []*test
	for _, v := range terms {
		all = append(all, v.test.leaves()...)
	}
	return &test{all: all}
}

func (t *test) leaves() []*test {
	switch {
	case t == nil:
		return nil
	case t.scan != nil:
		return []*test{t}
	}
	return t.all
}

// anyOf returns a test for each scan of which every alternative says something.
func anyOf(terms []value) *test {
	result, tried := &test{}, map[*scan]bool{}
	for _, first := range terms[0].test.leaves() {
		if tried[first.scan] {
			continue
		}
		tried[first.scan] = true
		either := &test{scan: first.scan, sole: first.sole, condition: filter.Condition{Op: filter.Or}}
		for _, v := range terms {
			var parts []filter.Condition
			for _, leaf := range v.test.leaves() {
				if leaf.scan == first.scan {
					parts = append(parts, leaf.condition)
					if leaf.sole != either.sole {
						either.sole = nil
					}
				}
			}
			if parts == nil {
				break
			}
			either.condition.Terms = append(either.condition.Terms, conjunction(parts))
		}
		if len(either.condition.Terms) == len(terms) {
			result.all = append(result.all, either)
		}
	}
	return result
}

func conjunction(terms []filter.Condition) filter.Condition {
	switch len(terms) {
	case 0:
		return filter.Condition{}
	case 1:
		return terms[0]
	}
	return filter.Condition{Op: filter.And, Terms: terms}
}

// conjuncts flattens the ANDs at the top of a condition.
func conjuncts(v value) []value {
	if v.conjuncts == nil {
		return []value{v}
	}
	var all []value
	for _, term := range v.conjuncts {
		all = append(all, conjuncts(term)...)
	}
	return all
}

// restrict notes a condition that every row must meet: WHERE, or ON of an inner join.
func restrict(condition value) {
	for _, t := range condition.test.leaves() {
		t.apply()
	}
	for _, v := range conjuncts(condition) {
		if a, b := v.equates[0], v.equates[1]; a != nil && b != nil {
			a.equals, b.equals = append(a.equals, b), append(b.equals, a)
		}
	}
}

// restrictSide notes the ON of an outer join, which says nothing of the preserved side.
func restrictSide(condition value, nullable []*source) {
	scans := map[*scan]bool{}
	for _, s := range nullable {
		for _, c := range s.columns {
			if c.origin != nil {
				scans[c.origin.scan] = true
			}
		}
	}
	for _, t := range condition.test.leaves() {
		if scans[t.scan] {
			t.apply()
		}
	}
}

func (t *test) apply() {
	if t.sole != nil {
		t.sole.own = append(t.sole.own, t.condition)
	} else {
		t.scan.conditions = append(t.scan.conditions, t.condition)
	}
}

// condition returns all that is known of the rows that the query needs from a scan.
func (s *scan) condition() filter.Condition {
	terms := s.conditions
	for i := range s.origins {
		start := &s.origins[i]
		if start.own == nil && start.equals == nil {
			continue
		}
		seen := map[*origin]bool{start: true}
		for queue := []*origin{start}; len(queue) > 0; queue = queue[1:] {
			for _, c := range queue[0].own {
				terms = append(terms, about(start.name, c))
			}
			for _, peer := range queue[0].equals {
				if !seen[peer] {
					seen[peer], queue = true, append(queue, peer)
				}
			}
		}
	}
	return conjunction(terms)
}

// about returns a condition on one column as a condition on another.
func about(name string, c filter.Condition) filter.Condition {
	if c.Terms == nil {
		c.Column = name
		return c
	}
	terms := make([]filter.Condition, len(c.Terms))
	for i, term := range c.Terms {
		terms[i] = about(name, term)
	}
	c.Terms = terms
	return c
}

// scanned makes a FROM item of a relation's rows. The scan also has the hidden columns.
func (w *walker) scanned(name string, r Relation, hidden []string) (item fromItem, alias string) {
	alias = w.generate("table")
	s := newSource(name, alias, r.Columns)
	sc := newScan(s)
	return fromItem{sources: []*source{s}, render: func() string {
		var condition filter.Condition
		if !w.Describing {
			condition = sc.condition()
		}
		scan := func() string { return must(r.Scan(condition)) }
		if hidden != nil && w.edits.staging { // a call further on may yet move the view
			return w.plan.later(scan) + " AS " + alias
		}
		return w.plan.add(step{run: scan, standIn: func() string { return noRows(r.Columns, hidden) }}) + " AS " + alias
	}}, alias
}

// noRows returns a scan that has only its columns.
func noRows(columns []pgdata.Column, hidden []string) string {
	var outputs []output
	for _, c := range columns {
		outputs = append(outputs, output{name: c.Name, value: nullOf(c.Type)})
	}
	for _, name := range hidden {
		outputs = append(outputs, output{name: name, value: nullOf(pgdata.Type{})})
	}
	return "(SELECT " + selectItems(outputs) + " WHERE false)"
}
