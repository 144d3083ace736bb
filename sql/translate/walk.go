package translate

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// maxDepth bounds the recursion of a walk, through views too.
const maxDepth = 400

// nowhere is the location of an error that has none.
const nowhere = -1

// walker is the state of one pass over a statement.
type walker struct {
	*Walk
	place
	depth  int
	size   size
	names  int    // how many names were generated
	traits traits // of the expression being translated, so far
	survey *survey
	plan   plan
	edits  edits
	// running is set in the second pass, which plans the calls that the first
	// surveyed; nextSite counts those it has met.
	running  bool
	nextSite int
}

// place is what changes as the walk goes into a part of a statement.
type place struct {
	env     Env
	inView  bool
	scope   *scope
	frame   *frame
	ctes    *cte
	windows map[string]string
	// list is the select list that is being translated, if a routine may be
	// called at this point of it.
	list *selectList
	// barred names the construct that might evaluate this point conditionally or
	// repeatedly, if there is one.
	barred string
	// noSubquery names the kind of expression, if it may not have a subquery.
	noSubquery string
	// storing says that the engine will keep the expression, which then cannot call out of it.
	storing bool
	// fence is the innermost construct in which a recursive query from outside it may not read itself.
	fence fence
}

// failure carries an error up the recursion, to the exported function that began it.
type failure struct{ err error }

func fail(err error) { panic(failure{err}) }

func must[T any](result T, err error) T {
	if err != nil {
		fail(err)
	}
	return result
}

func catch[T any](work func() T) (result T, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.err
		default:
			panic(r)
		}
	}()
	return work(), nil
}

// at gives an error the position of a byte offset in the statement.
func (w *walker) at(location int32, err error) error {
	known, ok := errors.AsType[*pgerr.Error](err)
	if !ok || location < 0 || w.inView || known.Position != 0 {
		return err
	}
	placed := *known
	placed.Position = int(location) + 1
	if int(location) <= len(w.Source) {
		placed.Position = utf8.RuneCountInString(w.Source[:location]) + 1
	}
	return &placed
}

func (w *walker) failf(location int32, code pgerr.Code, format string, args ...any) {
	fail(w.at(location, pgerr.New(code, format, args...)))
}

// refuse fails with 0A000 if a statement uses a feature.
func (w *walker) refuse(used bool, location int32, feature string) {
	if used {
		fail(w.at(location, pgerr.Unsupported("%s", feature)))
	}
}

// descend goes one level down, and returns what ascend needs to come back.
func (w *walker) descend() place {
	if w.depth++; w.depth > maxDepth {
		fail(tooDeep())
	}
	return w.place
}

func (w *walker) ascend(outer place) {
	w.depth--
	w.place = outer
}

// generate returns a new name. None can be taken for a file, and none is
// shared by two parts of a statement, so none captures another.
func (w *walker) generate(kind string) string {
	w.names++
	return `"` + kind + "#" + strconv.Itoa(w.names) + `"`
}

func (w *Walk) newWalker(s *survey) *walker {
	return &walker{Walk: w, place: place{env: w.Env, frame: &frame{}}, survey: s}
}

// run walks a statement, and if it is sound runs its plan.
func (w *Walk) run(translate func(*walker) Query) (Query, error) {
	return catch(func() Query {
		pass := w.newWalker(newSurvey())
		q := translate(pass)
		if pass.decide(q.SQL) {
			pass = w.newWalker(pass.survey)
			pass.running = true
			q = translate(pass)
		}
		q.SQL = pass.plan.finish(q.SQL)
		return q
	})
}

// Select translates a query.
func (w *Walk) Select(stmt *pg.SelectStmt) (Query, error) {
	return w.run(func(w *walker) Query { return w.result(w.query(stmt)) })
}

// Call translates CALL f(…) as SELECT * FROM f(…).
func (w *Walk) Call(stmt *pg.CallStmt) (Query, error) {
	call := &pg.Node{Node: &pg.Node_FuncCall{FuncCall: stmt.GetFunccall()}}
	from := &pg.RangeFunction{Functions: []*pg.Node{pg.MakeListNode([]*pg.Node{call})}}
	star := pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, nowhere)
	return w.Select(&pg.SelectStmt{
		TargetList: []*pg.Node{pg.MakeResTargetNodeWithVal(star, nowhere)},
		FromClause: []*pg.Node{{Node: &pg.Node_RangeFunction{RangeFunction: from}}},
	})
}

// Expr translates an expression that has no columns in scope. A quoted literal
// has its Literal set, and a type of kind Null.
func (w *Walk) Expr(node *pg.Node) (Expr, error) {
	var e Expr
	q, err := w.run(func(w *walker) Query {
		v := w.within("this expression", node)
		e = v.Expr
		e.Type = unmarked(e.Type)
		e.Volatile = v.traits&hasVolatile != 0
		return Query{SQL: "SELECT " + e.SQL}
	})
	e.SQL = strings.TrimPrefix(q.SQL, "SELECT ")
	return e, err
}

// Assign translates a column's default, coerced to the column's type.
func (w *Walk) Assign(node *pg.Node, to pgdata.Column) (string, error) {
	q, err := w.run(func(w *walker) Query {
		w.noSubquery = "DEFAULT expression"
		return Query{SQL: w.assign(w.rowwise("DEFAULT expressions", node), to).SQL}
	})
	return q.SQL, err
}

// Check translates a CHECK constraint, in which columns have their bare names.
func (w *Walk) Check(node *pg.Node, columns []pgdata.Column) (string, error) {
	q, err := w.run(func(w *walker) Query {
		w.bareRow(columns, "check constraint")
		w.storing = true
		return Query{SQL: w.storable(w.boolean(w.rowwise("check constraints", node), "CHECK"))}
	})
	return q.SQL, err
}

// storable returns an expression that the engine is to keep in a table's definition.
func (w *walker) storable(v value) string {
	if duck.Calls(v.SQL) {
		fail(pgerr.Unsupported("this %s", w.noSubquery).
			WithHint("A check constraint or unique index cannot format or quote values, capture with a regular expression, compute jsonb, or divide wide numerics."))
	}
	return v.SQL
}

func (w *walker) result(q *query) Query {
	w.refuse(len(q.outputs) == 0, nowhere, "a result without columns")
	w.settle(q)
	return Query{SQL: q.render(), Columns: resultColumns(q.outputs), Size: q.size}
}
