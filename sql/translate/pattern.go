package translate

import (
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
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
	f, ok := choose(overBytes(f), args)
	if !ok {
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
	var parts []string // before each escaped double quote, which mark what SUBSTRING gives
	for _, r := range pattern {
		switch c := string(r); {
		case escaped && c == `"` && !inClass:
			parts, escaped = append(parts, re.String()), false
			re.Reset()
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
		case c == "(":
			re.WriteString("(?:")
		case (c == "%" || c == "*" || c == "+") && parts == nil && strings.Contains(pattern, escape+`"`):
			re.WriteString(strings.Replace(c, "%", ".*", 1) + "?") // what comes before the part takes as little as it can
		case c == "%":
			re.WriteString(".*")
		case c == "_":
			re.WriteString(".")
		default:
			re.WriteString(c)
		}
	}
	source := "^(?:" + re.String() + ")$"
	switch len(parts) {
	case 0:
	case 1:
		source = "^(?:" + parts[0] + ")(" + re.String() + ")$"
	case 2:
		source = "^(?:" + parts[0] + ")(" + parts[1] + ")(?:" + re.String() + ")$"
	default:
		fail(pgerr.New(pgerr.InvalidUseOfEscape, "SQL regular expression may not contain more than two escape-double-quote separators"))
	}
	return derive(duck.Quote(source), pgdata.Text.Type())
}

// regexp rewrites a constant regular expression in RE2's syntax, which Go and
// the engine share, and checks it.
func (w *walker) regexp(v value) value {
	if v.Literal == nil {
		return v
	}
	source := strings.NewReplacer(`\\`, `\\`, `\y`, `\b`, `\m`, `\b`, `\M`, `\b`, `\Y`, `\B`, `\Z`, `\z`, `\b`, `\x08`).Replace(*v.Literal)
	if _, err := regexp.Compile(source); err != nil {
		w.refuse(beyondRE2.MatchString(source), nowhere, "a back reference or look-around in a regular expression")
		fail(pgerr.New(pgerr.InvalidRegularExpression, "invalid regular expression: %w", err))
	}
	return w.constant(source, text.typ)
}

var beyondRE2 = regexp.MustCompile(`\\[1-9]|\(\?<?[=!]`)

// allMatches is a template for the groups of each match, as a list of lists.
func allMatches(pattern, flags string) string {
	return "from_json(" + duck.Call(pgfunc.RegexpMatches, "$1", pattern, flags) + `, '[["VARCHAR"]]')`
}

// once is a template for flags that must not ask for every match.
func once(flags string) string {
	return "CASE WHEN contains(" + flags + ", 'g') THEN " +
		duck.Raise(pgerr.InvalidParameterValue, `'this function does not support the "global" option'`) + " ELSE " + flags + " END"
}

func splitByPattern(flags string) string {
	return textsIn(duck.Call(pgfunc.RegexpSplit, "$1", "$2", flags))
}

// replacement is a template that gives the engine its own name for the whole match.
const replacement = `replace(replace(replace($3, '\\', chr(1)), '\&', '\0'), chr(1), '\\')`

// similarPart is SUBSTRING(text SIMILAR pattern ESCAPE character).
func similarPart(w *walker, args []value) value {
	return derive(expand(allMatches("$2", "''")+"[1][1]", args[0], similarToRegexp(w, args[1:])), text.typ, args...)
}

// replacing is regexp_replace with a start, which replaces the first match from there unless it is told which.
func replacing(w *walker, args []value) value {
	args = slices.Concat(args[2:3], args[:2], args[3:])
	return calling(text, pgfunc.RegexpReplace).write(w, args)
}

// withFlags is a form whose last argument has the flags of a regular expression. The engine
// is used for those that mean the same to it.
func withFlags(result parameter, engine, general string, params ...parameter) form {
	return written(func(w *walker, args []value) value {
		template := general
		if flags := args[len(args)-1].Literal; w.storing || flags != nil && strings.Trim(*flags, "cgi") == "" {
			template = engine
		}
		return is(result, "").finish(expand(template, args...), args)
	}, params...)
}
