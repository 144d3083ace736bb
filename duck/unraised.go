package duck

import "strings"

// Unraised returns an expression with NULL in the place of each Raise. Only such an
// expression can be put in TRY, which refuses the engine's function for errors.
func Unraised(sql string) string {
	const call = "error('" + raised
	var out strings.Builder
	var quote byte
	depth := 0 // of parentheses inside a Raise
	for i := 0; i < len(sql); i++ {
		c, skipping := sql[i], depth > 0
		switch {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case !skipping && strings.HasPrefix(sql[i:], call):
			out.WriteString("NULL")
			i, depth, skipping = i+len("error"), 1, true
		case skipping && c == '(':
			depth++
		case skipping && c == ')':
			depth--
		}
		if !skipping {
			out.WriteByte(c)
		}
	}
	return out.String()
}
