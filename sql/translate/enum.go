package translate

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// An enum's value is held as its label. So equality, grouping and pruning are those of
// text, and only a new value and an order need the list of labels.

// enumEnv is an Env that knows enums. It gives a type of kind Null for any other name.
type enumEnv interface {
	Enum(name Name) (pgdata.Type, error)
}

// Type is the function Type, for a name that may also be an enum's.
func (w *Walk) Type(name *pg.TypeName) (pgdata.Type, error) { return typeIn(w.Env, name) }

func typeIn(env Env, name *pg.TypeName) (pgdata.Type, error) {
	t, unknown := Type(name)
	known, ok := env.(enumEnv)
	if unknown == nil || !ok || name.Setof || name.PctType {
		return t, unknown
	}
	return catch(func() pgdata.Type {
		t := must(known.Enum(nameOf(name.Names)))
		if t.Enum == nil {
			fail(unknown)
		}
		if t = modify(t, name.Typmods); len(name.ArrayBounds) > 0 {
			return pgdata.ListOf(t)
		}
		return t
	})
}

// checkLabels fails unless the text of a constant suits its type's enum, if it has one.
func checkLabels(text string, t pgdata.Type) {
	e := t.ValueEnum()
	if e == nil {
		return
	}
	items := pgdata.Array{{Text: text}}
	if t.IsArray() {
		items = must(pgdata.ParseArray(text))
	}
	for _, item := range items {
		if !item.Null && !slices.Contains(e.Labels, item.Text) {
			fail(pgerr.New(pgerr.InvalidTextRepresentation, "invalid input value for enum %s: %q", e.Name, item.Text))
		}
	}
}

// toEnum is convert, for a type with an enum that the value does not have.
func (w *walker) toEnum(v value, t pgdata.Type) value {
	labels := w.convert(v, t.Replace(func(pgdata.Type) pgdata.Type { return text.typ }))
	if labels.Literal != nil {
		return w.constant(*labels.Literal, t)
	}
	e := w.labelled(t.ValueEnum())
	check := func(label value) value {
		invalid := duck.Raise(pgerr.InvalidTextRepresentation, duck.Quote("invalid input value for enum "+e.Name+`: "`)+` || `+label.SQL+` || '"'`)
		return derive("CASE WHEN NOT list_contains("+duck.Texts(e.Labels)+", "+label.SQL+") THEN "+invalid+" ELSE "+label.SQL+" END", e.Type(), label)
	}
	if t.IsArray() {
		return mapList(labels, check)
	}
	return derive(share([]value{labels}, func(shared []value) string { return check(shared[0]).SQL }), t, labels)
}

// labelled returns an enum whose labels are about to be written out. A definition that the
// engine keeps would not learn of later ones.
func (w *walker) labelled(e *pgdata.Enum) *pgdata.Enum {
	w.refuse(w.noSubquery == "check constraint" || w.noSubquery == "index expression", nowhere, "ordering an enum, or casting a column to one, in a constraint or an index")
	return e
}

func hasEnum(t pgdata.Type) bool {
	return t.Enum != nil || slices.ContainsFunc(t.Fields, func(f pgdata.Field) bool { return hasEnum(f.Type) })
}

// ranked returns a value that sorts as its enums do, at any depth. It must be cast back before it leaves the engine.
func (w *walker) ranked(v value) value {
	if !hasEnum(v.Type) {
		return v
	}
	return derive("CAST("+v.SQL+" AS "+w.rankedType(v.Type)+")", v.Type, v)
}

func (w *walker) allRanked(values []value) []value {
	all := make([]value, len(values))
	for i, v := range values {
		all[i] = w.ranked(v)
	}
	return all
}

// rankOf returns what to sort by in the place of a key, or nothing.
func (w *walker) rankOf(key value) string {
	v := *cmp.Or(key.output, &key)
	if isJSONB(v.Type) && v.traits&hasVolatile == 0 {
		return w.ordered(v).SQL
	}
	if !hasEnum(v.Type) {
		return ""
	}
	w.refuse(key.output != nil && v.traits&hasVolatile != 0, nowhere, "ORDER BY a volatile result column of an enum")
	return w.ranked(v).SQL
}

func isOrder(operator string) bool {
	return isComparison(operator) && operator != "=" && operator != "<>"
}

func (w *walker) rankedType(t pgdata.Type) string {
	switch {
	case t.Enum != nil && len(t.Enum.Labels) > 0:
		return "ENUM(" + duck.Join(w.labelled(t.Enum).Labels, duck.Quote) + ")"
	case t.Kind == pgdata.List:
		return w.rankedType(t.Elem()) + "[]"
	case t.Kind == pgdata.Struct:
		return "STRUCT(" + duck.Join(t.Fields, func(f pgdata.Field) string { return duck.Ident(f.Name) + " " + w.rankedType(f.Type) }) + ")"
	}
	return duck.TypeName(t)
}

// unranked casts back what was computed from ranked values.
func unranked(v value) value {
	if hasEnum(v.Type) {
		v.SQL = duck.Cast(v.SQL, v.Type)
	}
	return v
}

var anyEnum = parameter{pgdata.Type{}, func(t pgdata.Type) bool { return t.Enum != nil }, unchanged}

// ofLabels makes a function of an enum's type. Its template has the list of labels as $1, and then its arguments.
func ofLabels(result func([]value) pgdata.Type, template string, params ...parameter) form {
	return written(func(w *walker, args []value) value {
		t := w.unify("argument", args)
		w.refuse(t.Enum == nil, nowhere, "this function for an argument whose type is not known")
		labels := derive(duck.Texts(w.labelled(t.Enum).Labels), pgdata.ListOf(t))
		return derive(expand(template, append([]value{labels}, args...)...), result(args), args...)
	}, params...)
}
