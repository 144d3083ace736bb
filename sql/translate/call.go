package translate

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// call translates a function call in an expression.
func (w *walker) call(call *pg.FuncCall) value {
	name := nameOf(call.Funcname)
	if name.system() {
		if forms := slices.Concat(aggregates[name.Name], orderedSets[name.Name], windowFunctions[name.Name]); forms != nil {
			w.refuse(call.FuncVariadic, call.Location, "VARIADIC")
			return unranked(w.aggregate(call, name.Name, forms))
		}
	}
	if routine, ok := w.routine(name); ok {
		return w.count(call, name, routine)
	}
	args := w.positional(call)
	v, set := w.function(call, args)
	if set {
		w.traits |= hasSet
		if column, ok := w.streamed(call, args, v); ok {
			return column
		}
		return derive("unnest("+v.SQL+")", elementType(v.Type), v)
	}
	return v
}

// plain refuses the parts of a call that only aggregates and window functions have.
func (w *walker) plain(call *pg.FuncCall) {
	w.refuse(call.FuncVariadic && !allowed(nameOf(call.Funcname)), call.Location, "VARIADIC")
	if call.AggStar || call.AggDistinct || call.AggWithinGroup || call.AggFilter != nil || len(call.AggOrder) > 0 || call.Over != nil {
		name := nameOf(call.Funcname)
		if _, isRoutine := w.routine(name); !isRoutine && !allowed(name) {
			w.failf(call.Location, pgerr.UndefinedFunction, "function %s does not exist", name.dotted())
		}
		w.failf(call.Location, pgerr.WrongObjectType, "%s is not an aggregate or window function", name.dotted())
	}
}

func allowed(name Name) bool {
	return name.system() && (scalars[name.Name] != nil || uuidFunctions[name.Name] != nil || setReturning[name.Name] != nil)
}

// positional translates the arguments of a function that the engine runs.
func (w *walker) positional(call *pg.FuncCall) []value {
	w.plain(call)
	name := nameOf(call.Funcname)
	if name.system() && name.Name == "make_interval" {
		return w.intervalArguments(call)
	}
	nodes := w.arguments(call)
	if name.system() && slices.Contains([]string{"nextval", "currval", "setval"}, name.Name) && len(nodes) > 0 {
		// The session looks a sequence up by its name, and has no use for an OID.
		if cast := nodes[0].GetTypeCast(); cast != nil && nameOf(cast.TypeName.Names).Name == "regclass" {
			nodes = slices.Concat([]*pg.Node{cast.Arg}, nodes[1:])
		}
	}
	if slices.ContainsFunc(nodes, func(n *pg.Node) bool { return n.GetNamedArgExpr() != nil }) {
		w.failf(call.Location, pgerr.UndefinedFunction, "function %s with named arguments does not exist", name.dotted())
	}
	args := w.exprs(nodes)
	if call.FuncVariadic {
		return w.spread(call, args)
	}
	return args
}

// spread puts the elements of a VARIADIC array in its place.
func (w *walker) spread(call *pg.FuncCall, args []value) []value {
	array := w.adopt(args[len(args)-1], textArray.typ)
	if array.known() && array.Type.Kind != pgdata.List {
		w.failf(call.Location, pgerr.DatatypeMismatch, "VARIADIC argument must be an array")
	}
	w.refuse(len(array.items) == 0 || array.Type.Elem().Nested(), call.Location, "VARIADIC with an array whose elements are not written out")
	return append(args[:len(args)-1], array.items...)
}

// function writes a call. For a set-returning function, the value is the list of its rows.
func (w *walker) function(call *pg.FuncCall, args []value) (v value, set bool) {
	name := nameOf(call.Funcname)
	var forms []form
	if name.system() {
		if v, ok := w.builtin(call, name.Name, args); ok {
			return v, false
		}
		if len(args) > 0 && args[0].Type.IsVector() {
			return w.vectorCall(call, args)
		}
		if len(args) > 0 && isMatrix(args[0].Type) {
			w.matrixArguments(name.Name, args)
		}
		w.refuse(lacking(name.Name), call.Location, "the function "+name.Name)
		if forms, set = setReturning[name.Name]; !set {
			forms = slices.Concat(scalars[name.Name], uuidFunctions[name.Name])
		}
		// A type's name can be called to cast to it.
		if forms == nil && len(args) == 1 {
			if t, err := Type(&pg.TypeName{Names: call.Funcname}); err == nil {
				return w.cast(args[0], t, call.Location), false
			}
		}
	}
	return w.apply(w.form(call, forms, args), args), set
}

func (w *walker) form(call *pg.FuncCall, forms []form, args []value) form {
	f, ok := choose(forms, args)
	if !ok {
		types := duck.Join(args, func(a value) string { return label(a.Type) })
		fail(w.at(call.Location, pgerr.New(pgerr.UndefinedFunction, "function %s(%s) does not exist", nameOf(call.Funcname).dotted(), types).
			WithHint("No function matches the given name and argument types. You might need to add explicit type casts.")))
	}
	return f
}

// builtin asks the session for a function. One with constant arguments may act
// as it is written, so the second pass reuses what the first was given.
func (w *walker) builtin(site proto.Message, name string, args []value) (value, bool) {
	v := derive("", Expr{}.Type, args...)
	e, ok := w.survey.builtins[site]
	if !ok || !w.running || v.traits != 0 {
		e, ok = w.ask(name, args...)
		if !ok {
			return value{}, false
		}
		w.survey.builtins[site] = e
	}
	v.Expr = e
	if v.SQL = "(" + e.SQL + ")"; e.Volatile {
		v.traits |= hasVolatile
		if name == "nextval" {
			v.traits |= hasDraw
		}
	} else if e.Literal == nil {
		v.traits |= hasSubquery // for all that the walk knows
	}
	return v, true
}

// ask calls Env.Builtin. Most functions only put their arguments in their SQL, slots
// and all. One that evaluates an argument, as nextval does, has the slots refused by
// the engine, and is asked again with them filled.
func (w *walker) ask(name string, args ...value) (Expr, bool) {
	exprs := make([]Expr, len(args))
	for i, a := range args {
		exprs[i] = a.Expr
	}
	e, ok, err := w.env.Builtin(name, exprs)
	if pgerr.Is(err, pgerr.InvalidEncoding) {
		for i := range exprs {
			exprs[i].SQL = w.early(exprs[i].SQL)
		}
		e, ok, err = w.env.Builtin(name, exprs)
	}
	return must(e, err), ok
}

// lacking reports whether a function belongs to a part of PostgreSQL that Dredge does not have.
func lacking(name string) bool {
	return slices.ContainsFunc([]string{"jsonb_path_", "_populate_record", "tsvector", "tsquery", "ts_headline", "ts_rank"},
		func(part string) bool { return strings.Contains(name, part) })
}
