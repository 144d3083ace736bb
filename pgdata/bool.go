package pgdata

import "strings"

// ParseBool reads a boolean in any of the forms that PostgreSQL does.
func ParseBool(text string) (value, ok bool) {
	switch word := strings.ToLower(strings.TrimSpace(text)); {
	case word == "" || word == "o":
		return false, false
	case word == "1" || word == "on" || strings.HasPrefix("true", word) || strings.HasPrefix("yes", word):
		return true, true
	default:
		return false, word == "0" || strings.HasPrefix("off", word) || strings.HasPrefix("false", word) || strings.HasPrefix("no", word)
	}
}
