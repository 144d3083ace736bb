package translate

import (
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgfunc"
)

// form is one signature of a function or operator.
type form struct {
	params   []parameter
	variadic bool // the last parameter repeats
	traits   traits
	// sql is a template for expand. For an aggregate or a window function it is
	// the engine's name, and wrap, if set, is a template for the whole call.
	sql, wrap string
	// stored, if set, replaces sql in an expression that the engine keeps.
	stored string
	// fixed is a type that the result is cast to. Otherwise result, if set, gives
	// the type that the engine's result has.
	fixed  pgdata.Type
	result func(args []value) pgdata.Type
	// write replaces all of those, for a call that no template can express. An
	// aggregate's is given the list of its arguments that sql gathered.
	write func(w *walker, args []value) value
}

// parameter says which arguments fit a position, and what becomes of them.
type parameter struct {
	typ     pgdata.Type // for an untyped argument
	accepts func(pgdata.Type) bool
	passing passing
}

type passing uint8

const (
	converted passing = iota // to typ
	unchanged
	asElement // to the type that all of a form's elements and arrays have in common
	asArray
	asOutput  // to the text that a client would get
	asPattern // to a regular expression in the engine's syntax
)

func exactly(k pgdata.Kind) parameter {
	return parameter{typ: k.Type(), accepts: func(t pgdata.Type) bool { return t.Kind == k }}
}

func integerUpTo(k pgdata.Kind) parameter {
	return parameter{typ: k.Type(), accepts: func(t pgdata.Type) bool {
		return t.Kind.Integer() && integerBits(t.Kind) <= integerBits(k)
	}}
}

func inFamily(f family) func(pgdata.Type) bool {
	return func(t pgdata.Type) bool { return familyOf(t) == f }
}

func always(pgdata.Type) bool { return true }

var (
	boolean     = exactly(pgdata.Bool)
	text        = exactly(pgdata.Text)
	bytea       = exactly(pgdata.Blob)
	date        = exactly(pgdata.Date)
	clock       = exactly(pgdata.Time)
	zonedClock  = exactly(pgdata.TimeTZ)
	interval    = exactly(pgdata.Interval)
	uuid        = exactly(pgdata.UUID)
	float4      = exactly(pgdata.Float32)
	integer     = integerUpTo(pgdata.Int32)
	bigint      = integerUpTo(pgdata.Int64)
	float8      = parameter{pgdata.Float64.Type(), inFamily(numbers), converted}
	timestamptz = parameter{pgdata.TimestampTZ.Type(), inFamily(instants), converted}
	timestamp   = parameter{pgdata.Timestamp.Type(), func(t pgdata.Type) bool {
		return familyOf(t) == instants && t.Kind != pgdata.TimestampTZ
	}, converted}
	// strictTimestamp leaves dates to a form for timestamptz.
	strictTimestamp = parameter{timestamp.typ, func(t pgdata.Type) bool {
		return timestamp.accepts(t) && t.Kind != pgdata.Date
	}, converted}
	jsonType = parameter{pgdata.JSON.Type(), func(t pgdata.Type) bool {
		return t.Builtin().Kind == pgdata.JSON && !t.IsArray() && !isRecord(t)
	}, converted}
	textArray = parameter{pgdata.ListOf(text.typ), func(t pgdata.Type) bool { return elementType(t).Kind == pgdata.Text }, converted}
	asString  = parameter{text.typ, always, converted}
	printed   = parameter{text.typ, always, asOutput}
	pattern   = parameter{text.typ, text.accepts, asPattern}
	notArray  = parameter{text.typ, func(t pgdata.Type) bool { return t.Kind != pgdata.List }, converted}

	decimal    = parameter{pgdata.Numeric(), func(t pgdata.Type) bool { return t.Kind == pgdata.Decimal }, unchanged}
	exact      = parameter{pgdata.Numeric(), func(t pgdata.Type) bool { return t.Kind == pgdata.Decimal || t.Kind.Integer() }, unchanged}
	anyInteger = parameter{bigint.typ, func(t pgdata.Type) bool { return t.Kind.Integer() }, unchanged}
	anyNumber  = parameter{float8.typ, inFamily(numbers), unchanged}
	anyMap     = parameter{pgdata.Type{}, inFamily(maps), unchanged}
	anything   = parameter{text.typ, always, unchanged}
	anyElement = parameter{text.typ, always, asElement}
	anyArray   = parameter{textArray.typ, inFamily(lists), asArray}
)

// optional returns a form, and those that lack its last parameters, down to some number.
func optional(f form, least int) (forms []form) {
	for ; len(f.params) >= least; f.params = f.params[:len(f.params)-1] {
		forms = append(forms, f)
	}
	return forms
}

// calling makes a form that passes its arguments to a function of pgfunc, as text.
func calling(result parameter, name pgfunc.Name, params ...parameter) form {
	return written(func(_ *walker, args []value) value {
		return is(result, "").finish(duck.Call(name, duck.Join(args, func(a value) string { return digitsOf(a.SQL) })), args)
	}, params...)
}

// is makes a form with a fixed result type.
func is(result parameter, sql string, params ...parameter) form {
	return form{params: params, sql: sql, fixed: result.typ}
}

// gives makes a form whose result type follows from its arguments, or is not known if result is nil.
func gives(result func([]value) pgdata.Type, sql string, params ...parameter) form {
	return form{params: params, sql: sql, result: result}
}

// written makes a form that a function writes.
func written(write func(*walker, []value) value, params ...parameter) form {
	return form{params: params, write: write}
}

func (f form) repeating() form {
	f.variadic = true
	return f
}

func (f form) with(t traits) form {
	f.traits = t
	return f
}

func (f form) wrapped(template string) form {
	f.wrap = template
	return f
}

func firstType(args []value) pgdata.Type {
	t := args[0].Type
	t.Length = 0
	return t
}

func listOfFirst(args []value) pgdata.Type { return listOf(firstType(args)) }

func elementOfFirst(args []value) pgdata.Type { return elementType(args[0].Type) }

func (f form) param(i int) parameter { return f.params[min(i, len(f.params)-1)] }

func (f form) matches(args []value) bool {
	if len(args) != len(f.params) && (!f.variadic || len(args) < len(f.params)) {
		return false
	}
	for i, a := range args {
		if (a.known() || isRecord(a.Type)) && !f.param(i).accepts(a.Type) {
			return false
		}
	}
	return true
}

// choose returns the first form that fits. If arguments of unknown type fit
// several, it leaves the choice to the engine, and the result's type open.
func choose(forms []form, args []value) (form, bool) {
	unknown := false
	for _, a := range args {
		unknown = unknown || !a.known() && !a.untyped
	}
	for i, f := range forms {
		if !f.matches(args) {
			continue
		}
		for _, other := range forms[i+1:] {
			if unknown && other.matches(args) {
				if !other.fixed.Equal(f.fixed) {
					f.fixed, f.wrap = pgdata.Type{}, ""
				}
				f.result = nil
			}
		}
		return f, true
	}
	return form{}, false
}

// pass converts arguments, in place, as a form takes them.
func (w *walker) pass(f form, args []value) {
	var elements []value
	for i, a := range args {
		switch f.param(i).passing {
		case asElement:
			elements = append(elements, a)
		case asArray:
			elements = append(elements, value{Expr: Expr{Type: elementType(a.Type)}, untyped: a.untyped})
		}
	}
	elem, sure := w.commonOf("argument", elements)
	if sure && elem.Kind == pgdata.Null {
		elem = text.typ
	}
	for i, a := range args {
		p := f.param(i)
		switch p.passing {
		case asElement:
			p.typ = elem
		case asArray:
			p.typ = listOf(elem)
		}
		switch a = w.adopt(a, p.typ); {
		case p.passing == asOutput:
			a = w.output(a)
		case p.passing == asPattern:
			a = w.regexp(a)
		case a.known() && p.passing != unchanged && (sure || p.passing == converted):
			a = w.convert(a, p.typ)
		}
		args[i] = a
	}
}

// apply writes a call of a scalar or set-returning form.
func (w *walker) apply(f form, args []value) value {
	w.pass(f, args)
	w.traits |= f.traits
	if f.write != nil {
		return f.write(w, args)
	}
	if w.storing && f.stored != "" {
		f.sql = f.stored
	}
	return f.finish(expand(f.sql, args...), args)
}

// finish gives a call its type.
func (f form) finish(sql string, args []value) value {
	v := derive(sql, f.fixed, args...)
	v.traits |= f.traits
	switch {
	case f.result != nil:
		v.Type = f.result(args)
	case v.known() && v.Type.Kind != pgdata.Bool:
		v.SQL = duck.Cast(sql, v.Type)
	}
	return v
}
