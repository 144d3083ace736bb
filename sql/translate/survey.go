package translate

import (
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/pgerr"
)

// survey is what the first pass learns for the second.
type survey struct {
	sites    []*site                 // the calls of routines, in the order in which both passes meet them
	counted  map[*pg.Node]bool       // the expressions that contain a call in a select list
	staged   map[*pg.SelectStmt]bool // the queries whose rows are staged for such calls
	builtins map[proto.Message]Expr
}

func newSurvey() *survey {
	return &survey{counted: map[*pg.Node]bool{}, staged: map[*pg.SelectStmt]bool{}, builtins: map[proto.Message]Expr{}}
}

// site is a call of a routine.
type site struct {
	call    *pg.FuncCall
	changes bool
	frame   *frame
	inList  bool // it is in a select list, not in FROM
	perRow  bool
	runs    bool // the verdict
}

// frame is what one query means for the routines called inside it.
type frame struct {
	outer          *frame
	barred         string // as in place
	correlated     bool
	isCTE          bool
	nestsRecursion bool     // its WITH has a recursive query with another inside it
	recurses       bool     // its FROM has the rows so far of a recursive query
	readers        []*frame // of a WITH query

	// guards must all hold for the query to need any row. Where one of the doubts
	// does not, it may or may not need those of a routine.
	guards, doubts []guard
	// These say that the query may not need every row of what is inside it.
	filters  bool // by a condition on rows
	limits   bool // by LIMIT or a join
	branches bool // it is a set operation
}

// guard is a condition that refers to no row.
type guard struct {
	value
	ctes *cte
}

// guard notes the parts of a condition that decide without looking at a row.
func (w *walker) guard(condition value, guards *[]guard) {
	for _, v := range conjuncts(condition) {
		if v.traits&perRow != 0 {
			w.frame.filters = true
		} else {
			*guards = append(*guards, guard{v, w.ctes})
		}
	}
}

// decide settles, after the first pass, which calls run, and reports whether any does.
// It refuses a routine that changes something wherever PostgreSQL might call it
// less or more often than the second pass would.
func (w *walker) decide(sql string) (anyRuns bool) {
	changes := false
	for _, s := range w.survey.sites {
		if s.changes {
			w.vet(s, s.frame, s.perRow, map[passage]bool{})
		}
	}
	if w.Describing {
		return false
	}
	needs := map[need]bool{}
	for _, s := range w.survey.sites {
		s.runs = w.needed(need{s.frame, s.changes}, needs)
		anyRuns, changes = anyRuns || s.runs, changes || s.runs && s.changes
	}
	if changes {
		// Nothing is to change for a statement that the engine would then refuse.
		must(w.Env.Describe(w.plan.sketch(sql)))
	}
	return anyRuns
}

type passage struct {
	frame *frame
	many  bool
}

// vet follows every way by which a call's result reaches the statement's. many
// says that the call stands for one row among several.
func (w *walker) vet(s *site, f *frame, many bool, seen map[passage]bool) {
	if f == nil || seen[passage{f, many}] {
		return
	}
	seen[passage{f, many}] = true
	many = many || f.branches
	var where string
	switch outside := f != s.frame; {
	case f.barred != "":
		where = f.barred
	case f.correlated:
		where = "a correlated subquery"
	case outside && f.filters && (s.inList || many):
		where = "a subquery whose rows are then filtered"
	case outside && f.limits && many:
		where = "a subquery whose rows are then joined or limited"
	}
	if where != "" {
		fail(w.at(s.call.Location, unsafeCall(s.call, where)))
	}
	if !f.isCTE {
		w.vet(s, f.outer, many, seen)
	}
	for _, reader := range f.readers {
		w.vet(s, reader, many, seen)
	}
}

type need struct {
	frame   *frame
	changes bool
}

// needed reports whether the statement can need rows from a query.
func (w *walker) needed(n need, known map[need]bool) bool {
	f := n.frame
	if f == nil {
		return true
	}
	if result, ok := known[n]; ok {
		return result
	}
	result := !f.isCTE && w.needed(need{f.outer, n.changes}, known)
	for _, reader := range f.readers {
		result = result || w.needed(need{reader, n.changes}, known)
	}
	for _, g := range f.guards {
		result = result && (g.traits&unsure != 0 || w.holds(g))
	}
	if result && n.changes {
		for _, g := range f.guards {
			if g.traits&unsure != 0 {
				fail(undecided())
			}
		}
		for _, g := range f.doubts {
			if g.traits&unsure != 0 || !w.holds(g) {
				fail(undecided())
			}
		}
	}
	known[n] = result
	return result
}

func (w *walker) holds(g guard) bool {
	if g.traits&hasSubquery == 0 {
		return must(w.Env.Holds(g.SQL))
	}
	defer w.ascend(w.descend())
	w.ctes = g.ctes
	return must(w.Env.Holds(w.early("(" + w.ctesInScope() + "SELECT " + g.SQL + ")")))
}

const callHint = "Call it by itself: SELECT metastore.f(…), SELECT * FROM metastore.f(…), " +
	"or SELECT metastore.f(column) FROM … WHERE … to run it once for each row."

func unsafeCall(call *pg.FuncCall, where string) error {
	return pgerr.New(pgerr.FeatureNotSupported, "%s cannot be called in %s", nameOf(call.Funcname).dotted(), where).
		WithDetail("It changes data, and there it could run more or less often than intended.").WithHint(callHint)
}

func misplaced(where string) error {
	return pgerr.Unsupported("calling a metastore function in %s", where).WithHint(callHint)
}

func undecided() error {
	return pgerr.New(pgerr.FeatureNotSupported, "cannot tell whether a function that changes data is meant to run").
		WithDetail("It is under a condition that is volatile, depends on another such function, or is a join condition that is never true.").
		WithHint(callHint)
}
