package pgfunc

import (
	"encoding/json"
	"iter"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// This file finds the parts of a valid document in its text, and so leaves them as they were written.

// Style says in what form a part is wanted. Styles are added up.
type Style string

// The styles. With neither, a part is JSON as it was written.
const (
	AsJSONB Style = "b"
	AsText  Style = "t"
)

const jsonSpace = " \t\r\n"

// cutValue splits text after its first value.
func cutValue(text string) (value, rest string) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']' || c <= ' '):
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func opens(document string, bracket byte) bool {
	document = strings.TrimLeft(document, jsonSpace)
	return document != "" && document[0] == bracket
}

// partsOf yields the quoted keys and the values of an object, or the values of an array.
func partsOf(document string, bracket byte) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		if !opens(document, bracket) {
			return
		}
		rest := strings.TrimLeft(document, jsonSpace)[1:]
		next := func() (value string) {
			for rest != "" && (rest[0] <= ' ' || rest[0] == ',' || rest[0] == ':') {
				rest = rest[1:]
			}
			value, rest = cutValue(rest)
			return value
		}
		for {
			var key string
			if bracket == '{' {
				key = next()
			}
			if value := next(); value == "" || !yield(key, value) {
				return
			}
		}
	}
}

func unquote(quoted string) string {
	if len(quoted) >= 2 && !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	if json.Unmarshal([]byte(quoted), &text) != nil {
		return quoted
	}
	return text
}

// member returns the last value with a key, or "".
func member(document, name string) (found string) {
	for key, value := range partsOf(document, '{') {
		if unquote(key) == name {
			found = value
		}
	}
	return found
}

// element returns the value at an index, which counts from the end if it is negative, or "".
func element(document, index string) string {
	var all []string
	n, err := strconv.Atoi(index)
	for _, value := range partsOf(document, '[') {
		all = append(all, value)
	}
	if n < 0 {
		n += len(all)
	}
	if err != nil || n < 0 || n >= len(all) {
		return ""
	}
	return all[n]
}

// textsOf reads an array of text that was passed as JSON.
func textsOf(array string) (texts []Text) {
	for _, item := range partsOf(array, '[') {
		if item == "null" {
			texts = append(texts, Text{Null: true})
		} else {
			texts = append(texts, Text{Value: unquote(item)})
		}
	}
	return texts
}

func atPath(document, path string) string {
	document = strings.Trim(document, jsonSpace)
	for _, step := range textsOf(path) {
		switch {
		case step.Null:
			return ""
		case opens(document, '['):
			document = element(document, step.Value)
		default:
			document = member(document, step.Value)
		}
	}
	return document
}

// styled gives a part in a style, or NULL for "".
func styled(part, style string) (Text, error) {
	asText := strings.Contains(style, string(AsText))
	switch {
	case part == "" || asText && part == "null":
		return Text{Null: true}, nil
	case asText && part[0] == '"':
		text := unquote(part)
		if strings.IndexByte(text, 0) >= 0 {
			return Text{}, pgerr.New(pgerr.UntranslatableCharacter, `unsupported Unicode escape sequence: \u0000 cannot be converted to text`)
		}
		return Text{Value: text}, nil
	case strings.Contains(style, string(AsJSONB)) && strings.ContainsAny(part, `{[eE\-`):
		return value(Canonical(part))
	}
	return Text{Value: part}, nil
}

// listParts gives all the parts of an object or an array, as JSON.
func listParts(document, style string, bracket byte) (Text, error) {
	if !opens(document, bracket) {
		return Text{}, pgerr.New(pgerr.InvalidParameterValue, "the JSON value is not an %s", map[byte]string{'{': "object", '[': "array"}[bracket])
	}
	var items []string
	for key, part := range partsOf(document, bracket) {
		text, err := styled(part, style)
		if err != nil {
			return text, err
		}
		item := quotedOrNull(text)
		if bracket == '{' {
			item = `{"key":` + key + `,"value":` + item + "}"
		}
		items = append(items, item)
	}
	return Text{Value: "[" + strings.Join(items, ",") + "]"}, nil
}

func quotedOrNull(t Text) string {
	if t.Null {
		return "null"
	}
	return string(appendString(nil, t.Value))
}

// maxJSONDepth bounds the recursion over a document's text.
const maxJSONDepth = 1000

// withoutNulls writes a document without white space, and without the members that are null.
func withoutNulls(document string, depth int) (string, error) {
	document = strings.Trim(document, jsonSpace)
	if opens(document, '"') {
		return quotedOrNull(Text{Value: unquote(document)}), nil
	}
	if !opens(document, '{') && !opens(document, '[') {
		return document, nil
	}
	if depth > maxJSONDepth {
		return "", pgerr.New(pgerr.StatementTooComplex, "the JSON value is nested too deeply")
	}
	var items []string
	for key, part := range partsOf(document, document[0]) {
		item, err := withoutNulls(part, depth+1)
		switch {
		case err != nil:
			return "", err
		case key == "":
			items = append(items, item)
		case item != "null":
			items = append(items, key+":"+item)
		}
	}
	return document[:1] + strings.Join(items, ",") + document[len(document)-1:], nil
}

// objectOf is json_object: of keys and values in turn, or in an array each.
func objectOf(arrays []string) (Text, error) {
	keys, values := textsOf(arrays[0]), []Text(nil)
	if len(arrays) == 2 {
		values = textsOf(arrays[1])
	} else {
		all := keys
		keys = nil
		for i, item := range all {
			if i%2 == 0 {
				keys = append(keys, item)
			} else {
				values = append(values, item)
			}
		}
	}
	if len(keys) != len(values) {
		return Text{}, pgerr.New(pgerr.ArraySubscriptError, "there must be as many values as keys")
	}
	items := make([]string, len(keys))
	for i, key := range keys {
		if key.Null {
			return key, pgerr.New(pgerr.NullNotAllowed, "null value not allowed for object key")
		}
		items[i] = quotedOrNull(key) + " : " + quotedOrNull(values[i])
	}
	return Text{Value: "{" + strings.Join(items, ", ") + "}"}, nil
}
