package pgfunc

import "strings"

// token is a part of a template of to_char: a pattern, or else literal text.
type token struct {
	pattern string // in capitals
	text    string // as it was written
	fill    bool   // FM came before it
	ordinal string // TH or th, if that came after it
}

// tokenize splits a template. Where one pattern begins another, the longer must come first.
func tokenize(template string, patterns []string) (tokens []token) {
	var fill bool
	for rest := template; rest != ""; {
		switch t := patternAt(rest, patterns); {
		case hasWord(rest, "FM"):
			rest, fill = rest[2:], true
		case hasWord(rest, "TM"), hasWord(rest, "FX"): // names are English, and input is read by field
			rest, fill = rest[2:], fill || hasWord(rest, "TM")
		case t.pattern != "":
			if rest = rest[len(t.text):]; hasWord(rest, "TH") {
				t.ordinal, rest = rest[:2], rest[2:]
			}
			t.fill, fill = fill, false
			tokens = append(tokens, t)
		case rest[0] == '"':
			t.text, rest = quoted(rest[1:])
			tokens = append(tokens, t)
		default:
			if strings.HasPrefix(rest, `\"`) {
				rest = rest[1:]
			}
			tokens, rest = append(tokens, token{text: rest[:1]}), rest[1:]
		}
	}
	return tokens
}

// hasWord reports whether text begins with a word, all in capitals or all not.
func hasWord(text, word string) bool {
	return len(text) >= len(word) && text[0]|0x20 == word[0]|0x20 &&
		(text[:len(word)] == word || text[:len(word)] == strings.ToLower(word))
}

func patternAt(text string, patterns []string) token {
	for _, p := range patterns {
		isName := p == "MONTH" || p == "MON" || p == "DAY" || p == "DY"
		if hasWord(text, p) || isName && text[0] == p[0] && hasWord(text[1:], p[1:]) {
			return token{pattern: p, text: text[:len(p)]}
		}
	}
	return token{}
}

// quoted returns the text up to a closing double quote, and what follows that.
func quoted(text string) (inside, rest string) {
	var out []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return string(out), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		out = append(out, text[i])
	}
	return string(out), ""
}

// cased writes a word in the letter case of the token.
func (t token) cased(word string) string {
	switch t.text {
	case t.pattern:
		return strings.ToUpper(word)
	case strings.ToLower(t.pattern):
		return strings.ToLower(word)
	}
	return word
}

// suffix returns the ordinal ending of digits, if the token asks for one.
func (t token) suffix(digits string) string {
	if t.ordinal == "" {
		return ""
	}
	ending, last := "th", len(digits)-1
	if n := digits[last] - '1'; n < 3 && (last == 0 || digits[last-1] != '1') {
		ending = [...]string{"st", "nd", "rd"}[n]
	}
	return token{pattern: "TH", text: t.ordinal}.cased(ending)
}
