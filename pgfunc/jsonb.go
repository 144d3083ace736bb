package pgfunc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/pgerr"
)

// maxExponent bounds the digits that a short number such as 1e999999 is written with.
const maxExponent = 1000

// Canonical writes JSON as jsonb does: the last of equal keys, short keys first,
// and numbers without exponents. Equal documents then have equal text.
func Canonical(text string) (string, error) { return rewrite(text, "") }

func pretty(text string) (string, error) { return rewrite(text, "\n") }

func rewrite(text, newline string) (string, error) {
	document, err := decode(text)
	return string(appendJSON(nil, document, newline)), err
}

func decode(text string) (document any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&document) != nil || strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return nil, pgerr.New(pgerr.InvalidTextRepresentation, "invalid input syntax for type json")
	}
	return document, nil
}

func ofDocuments(left, right string, f func(l, r any) any) (string, error) {
	l, err := decode(left)
	if err != nil {
		return "", err
	}
	r, err := decode(right)
	return string(appendJSON(nil, f(l, r), "")), err
}

// appendJSON writes a document. Newline is empty, or begins a line at this depth.
func appendJSON(dst []byte, document any, newline string) []byte {
	inner, comma := "", ", "
	if newline != "" {
		inner, comma = newline+"    ", ","
	}
	separate := func(i int) {
		if i > 0 {
			dst = append(dst, comma...)
		}
		dst = append(dst, inner...)
	}
	switch v := document.(type) {
	case map[string]any:
		dst = append(dst, '{')
		for i, key := range slices.SortedFunc(maps.Keys(v), shortFirst) {
			separate(i)
			dst = appendJSON(append(appendString(dst, key), ": "...), v[key], inner)
		}
		return append(dst, newline+"}"...)
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			separate(i)
			dst = appendJSON(dst, item, inner)
		}
		return append(dst, newline+"]"...)
	case string:
		return appendString(dst, v)
	case json.Number:
		if n, ok := number(v); ok {
			return append(dst, n.StringFixed(max(-n.Exponent(), 0))...)
		}
	case nil:
		return append(dst, "null"...)
	}
	return fmt.Append(dst, document)
}

func number(text json.Number) (decimal.Decimal, bool) {
	n, err := decimal.NewFromString(string(text))
	return n, err == nil && n.Exponent() <= maxExponent && n.Exponent() >= -maxExponent
}

func shortFirst(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func appendString(dst []byte, text string) []byte {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	dst = append(dst, '"')
	for _, c := range []byte(text) {
		switch i := strings.IndexByte(escaped, c); {
		case i >= 0:
			dst = append(dst, '\\', letters[i])
		case c < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// contains is the operator @>. Only at the top does an array contain a bare scalar.
func contains(whole, part any, top bool) bool {
	switch w := whole.(type) {
	case map[string]any:
		p, ok := part.(map[string]any)
		for key, value := range p {
			member, found := w[key]
			ok = ok && found && contains(member, value, false)
		}
		return ok
	case []any:
		p, ok := part.([]any)
		if _, object := part.(map[string]any); !ok && !object && top {
			p, ok = []any{part}, true
		}
		for _, value := range p {
			ok = ok && slices.ContainsFunc(w, func(item any) bool { return contains(item, value, false) })
		}
		return ok
	case json.Number:
		p, _ := part.(json.Number)
		a, finiteA := number(w)
		b, finiteB := number(p)
		return w == p || finiteA && finiteB && a.Equal(b)
	}
	return whole == part
}

// concatenate is the operator ||.
func concatenate(left, right any) any {
	l, leftObject := left.(map[string]any)
	if r, rightObject := right.(map[string]any); leftObject && rightObject {
		maps.Copy(l, r)
		return l
	}
	items := func(document any) []any {
		if list, ok := document.([]any); ok {
			return list
		}
		return []any{document}
	}
	return append(items(left), items(right)...)
}
