package translate

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Variable is a variable of a DO block, or a field of one. A record has Fields, and no value.
type Variable struct {
	Param
	Name   string
	Fields []Variable
}

// Variables returns the variable that a dotted name stands for, or nil.
type Variables func(name []string) (*Variable, error)

// variable returns nil unless a name is a variable's. As in PostgreSQL, it may not also be a column's.
func (w *walker) variable(fields []*pg.Node, location int32) *Variable {
	if w.Variables == nil || w.inView || len(fields) == 0 {
		return nil
	}
	name := words(fields)
	v, err := w.Variables(name)
	if v == nil && err == nil {
		return nil
	}
	var isColumn bool
	if last := len(name) - 1; last > 0 {
		s, _ := w.findSource(nameOf(fields[:last]), location)
		isColumn = s != nil && w.findColumn([]*source{{columns: s.columns}}, name[last], location) != nil
	}
	for in := w.scope; in != nil && len(name) == 1; in = in.outer {
		isColumn = isColumn || w.findColumn(in.sources, name[0], location) != nil
	}
	switch {
	case isColumn && v != nil:
		fail(pgerr.New(pgerr.AmbiguousColumn, "column reference %q is ambiguous", strings.Join(name, ".")).
			WithDetail("It could refer to either a PL/pgSQL variable or a table column."))
	case isColumn:
		return nil
	}
	return must(v, err)
}

func (w *walker) valueOf(v Variable) value {
	if v.Fields != nil {
		return record(w.fieldsOf(v))
	}
	return w.adopt(value{Expr: Expr{SQL: duck.QuoteOptional(v.Text), Literal: v.Text}, untyped: true, location: nowhere}, v.Type)
}

func (w *walker) fieldsOf(v Variable) []output {
	fields := make([]output, len(v.Fields))
	for i, f := range v.Fields {
		fields[i] = output{name: f.Name, value: w.valueOf(f)}
	}
	return fields
}
