package pgdata

import "strings"

// ParseBool reads a boolean in any of the forms that PostgreSQL does.
func ParseBool(text string) (value, ok bool) {
	word := strings.ToLower(strings.TrimSpace(text))
	abbreviates := func(whole string) bool { return strings.HasPrefix(whole, word) }
	switch {
	case word == "" || word == "o":
		return false, false
	case word == "1" || word == "on" || abbreviates("true") || abbreviates("yes"):
		return true, true
	default:
		return false, word == "0" || abbreviates("off") || abbreviates("false") || abbreviates("no")
	}
}
