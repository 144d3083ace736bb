package translate

import (
	"regexp"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func (w *walker) likeExpr(operator string, e *pg.A_Expr) value {
	keyword := "LIKE"
	if e.Kind == pg.A_Expr_Kind_AEXPR_ILIKE {
		keyword = "ILIKE"
	}
	if strings.HasPrefix(operator, "!") {
		keyword = "NOT " + keyword
	}
	// The grammar turns "pattern ESCAPE character" into a call.
	operands := []*pg.Node{e.Lexpr, e.Rexpr}
	if call := e.Rexpr.GetFuncCall(); len(call.GetArgs()) == 2 && nameOf(call.Funcname) == (Name{systemSchema, "like_escape"}) {
		operands = []*pg.Node{e.Lexpr, call.Args[0], call.Args[1]}
	}
	args := w.exprs(operands)
	f := is(boolean, "($1 "+keyword+" $2 ESCAPE $3)", text, text, text)
	switch pattern := args[1].Literal; {
	case len(args) == 3:
	case pattern != nil && !strings.Contains(*pattern, `\`):
		// The engine has faster ways to match when there is no escape character.
		f = is(boolean, "($1 "+keyword+" $2)", text, text)
	default:
		f = operators[operator][0]
	}
	if !f.matches(args) {
		w.noOperator(operator, args[0], args[1], e.Location)
	}
	return w.apply(f, args)
}

// constantText returns an argument that must be known before the statement
// runs. It returns false for NULL, and for a parameter that is being described.
func (w *walker) constantText(v value, what string) (string, bool) {
	w.refuse(v.traits != 0 || v.Literal == nil && !w.Describing && v.SQL != nullOf(v.Type).SQL,
		nowhere, what+" that is not a constant")
	if v.Literal == nil {
		return "", false
	}
	return *v.Literal, true
}

// similarToRegexp is similar_to_escape, which the grammar puts around the pattern of SIMILAR TO.
func similarToRegexp(w *walker, args []value) value {
	pattern, ok := w.constantText(args[0], "a SIMILAR TO pattern")
	escape := `\`
	if ok && len(args) > 1 {
		escape, ok = w.constantText(args[1], "an escape character")
	}
	if !ok {
		return nullOf(pgdata.Text.Type())
	}
	if len([]rune(escape)) > 1 {
		fail(pgerr.New(pgerr.InvalidEscapeSequence, "invalid escape string").WithHint("Escape string must be empty or one character."))
	}
	var re strings.Builder
	var escaped, inClass bool
	for _, r := range pattern {
		switch c := string(r); {
		case escaped:
			if escaped = false; strings.ContainsAny(c, "dDsSwW") {
				re.WriteString(`\`)
			}
			re.WriteString(regexp.QuoteMeta(c))
		case c == escape:
			escaped = true
		case c == `\`, !inClass && strings.ContainsAny(c, ".^$"):
			re.WriteString(`\` + c)
		case inClass || c == "[":
			inClass = c != "]"
			re.WriteString(c)
		case c == "%":
			re.WriteString(".*")
		case c == "_":
			re.WriteString(".")
		default:
			re.WriteString(c)
		}
	}
	return derive(duck.Quote("^(?:"+re.String()+")$"), pgdata.Text.Type())
}

// groupsOf returns the number of capturing groups in a constant regular
// expression. Go and the engine share RE2's syntax.
func (w *walker) groupsOf(pattern value) int {
	source, _ := w.constantText(pattern, "a regular expression")
	re, err := regexp.Compile(source)
	if err != nil {
		fail(pgerr.New(pgerr.InvalidRegularExpression, "invalid regular expression: %w", err))
	}
	return re.NumSubexp()
}

// regexpSubstring gives the first group of the first match, or all of it if there is no group.
func regexpSubstring(w *walker, args []value) value {
	group := "0"
	if w.groupsOf(args[1]) > 0 {
		group = "1"
	}
	return derive(expand("list_extract(regexp_extract_all($1, $2, "+group+", 's'), 1)", args...), pgdata.Text.Type(), args...)
}

// regexpMatch gives the groups of the first match.
func regexpMatch(w *walker, args []value) value {
	flags := "s"
	if len(args) > 2 {
		more, _ := w.constantText(args[2], "a string of flags")
		w.refuse(strings.Trim(more, "ic") != "", nowhere, "a regular expression flag other than i and c")
		flags += more
	}
	groups := w.groupsOf(args[1])
	parts := make([]value, 0, groups+1)
	for n := min(groups, 1); n <= groups; n++ {
		parts = append(parts, derive("list_extract(regexp_extract_all($1, $2, "+strconv.Itoa(n)+", '"+flags+"'), 1)", pgdata.Type{}))
	}
	template := "CASE WHEN regexp_matches($1, $2, '" + flags + "') THEN [" + commas(parts) + "] END"
	// The pattern stays a constant, which the engine compiles once.
	return derive(share(args[:1], func(subject []value) string {
		return fill(template, []value{subject[0], args[1]})
	}), textArray.typ, args...)
}
