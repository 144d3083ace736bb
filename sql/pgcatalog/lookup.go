package pgcatalog

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
)

// lookup is a function as a table: the text of its result for each key. A key is
// the text of the arguments, with colons between them.
type lookup struct{ keys, results []string }

func (l *lookup) put(key, result any) {
	l.keys, l.results = append(l.keys, fmt.Sprint(key)), append(l.results, fmt.Sprint(result))
}

func pair[A, B any](a A, b B) string { return fmt.Sprint(a, ":", b) }

// at writes the result for some arguments, which is NULL if there is none. It
// has no subquery, so that it can stand wherever an expression can.
func (l *lookup) at(args ...string) string {
	key := "CAST(" + strings.Join(args, " AS VARCHAR) || ':' || CAST(") + " AS VARCHAR)"
	return "list_extract(" + duck.Texts(l.results) + ", list_position(" + duck.Texts(l.keys) + ", " + key + "))"
}

// once evaluates an argument once, and lets body use it many times.
func once(arg string, body func(string) string) string {
	const name = `"argument#"`
	return "list_extract(list_transform([" + arg + "], lambda " + name + ": " + body(name) + "), 1)"
}

// or is at for one argument, with a result for any that is neither known nor NULL.
func (l *lookup) or(arg string, otherwise func(string) string) string {
	return once(arg, func(x string) string {
		return "CASE WHEN " + x + " IS NOT NULL THEN coalesce(" + l.at(x) + ", " + otherwise(x) + ") END"
	})
}

func number(o oid) string { return strconv.FormatInt(o, 10) }
