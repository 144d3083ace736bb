package translate

import (
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// The engine plans recursively, outside its memory limit, and mostly deaf to a
// cancel. These bound what a short statement can grow into there.
const (
	maxRelations = 2000
	maxCopied    = 100_000
	maxTypeParts = 10_000
)

// size is how much the engine will have to plan, of the statement so far.
type size struct {
	relations int // tables, views, functions in FROM, WITH queries and subqueries in expressions
	terms     int // nodes of expressions
	copied    int // the terms that the engine makes by copying
}

func (w *walker) addRelations(n int) {
	if w.size.relations += n; w.size.relations > maxRelations {
		fail(pgerr.New(pgerr.StatementTooComplex, "a statement can have at most %d tables and subqueries, with those of its views", maxRelations))
	}
}

// copies counts an operand that the engine copies into each of some comparisons.
// Where that nests, it grows exponentially.
func (w *walker) copies(operand value, comparisons int) {
	extra := max(operand.terms-1, 0) * (comparisons - 1)
	w.size.terms += extra
	if w.size.copied += extra; w.size.copied > maxCopied {
		fail(pgerr.New(pgerr.StatementTooComplex, "the operand of CASE or IN is too complex for so many comparisons").
			WithHint("Compute it in a subquery, and compare that column."))
	}
}

// checkType bounds a type, which can double with each WITH query.
func checkType(t pgdata.Type) {
	parts := 0
	var visit func(t pgdata.Type, depth int)
	visit = func(t pgdata.Type, depth int) {
		if parts++; parts > maxTypeParts || depth > pgdata.MaxTypeDepth {
			fail(pgerr.New(pgerr.StatementTooComplex, "a type can have at most %d levels and %d fields", pgdata.MaxTypeDepth, maxTypeParts))
		}
		for _, f := range t.Fields {
			visit(f.Type, depth+1)
		}
	}
	visit(t, 0)
}
