package pgdata

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// Array is the outermost dimension of an array literal.
type Array []Item

// Item is an element of an Array: a further dimension if Array is not nil, or
// else NULL or a value's text.
type Item struct {
	Array Array
	Null  bool
	Text  string
}

// maxDimensions is PostgreSQL's limit.
const maxDimensions = 6

const whitespace = " \t\n\r\v\f"

// ParseArray reads an array literal such as {1,NULL,"a b"} or [0:1]={{1},{2}}.
// Dimensions in front are checked against the contents, but their lower bounds
// are not kept, since every list is numbered from 1.
func ParseArray(text string) (Array, error) {
	p := arrayParser{text: text, rest: text}
	declared, err := p.dimensions()
	if err != nil {
		return nil, err
	}
	if !p.accept('{') {
		return nil, p.malformed(`An array must start with "{" or with its dimensions.`)
	}
	array, lengths, err := p.array(1)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimLeft(p.rest, whitespace) != "":
		return nil, p.malformed("There is text after the closing brace.")
	case declared != nil && !slices.Equal(declared, lengths):
		return nil, p.malformed("The dimensions do not match the contents.")
	case slices.Contains(lengths, 0):
		return Array{}, nil
	}
	return array, nil
}

type arrayParser struct{ text, rest string }

func (p *arrayParser) malformed(detail string) error {
	return pgerr.New(pgerr.InvalidTextRepresentation, `malformed array literal: "%.200s"`, p.text).WithDetail("%s", detail)
}

// accept skips white space, and then c if that is next.
func (p *arrayParser) accept(c byte) bool {
	p.rest = strings.TrimLeft(p.rest, whitespace)
	if p.rest == "" || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// dimensions reads a prefix such as [1:2][3]= and returns its lengths.
func (p *arrayParser) dimensions() ([]int, error) {
	var lengths []int
	for p.accept('[') {
		bounds, rest, closed := strings.Cut(p.rest, "]")
		first, last, both := strings.Cut(bounds, ":")
		if !both {
			first, last = "1", first
		}
		lower, lowerErr := strconv.ParseInt(first, 10, 32)
		upper, upperErr := strconv.ParseInt(last, 10, 32)
		if !closed || lowerErr != nil || upperErr != nil || upper < lower || len(lengths) == maxDimensions {
			return nil, p.malformed("The dimensions are not valid.")
		}
		lengths, p.rest = append(lengths, int(upper-lower+1)), rest
	}
	if lengths != nil && !p.accept('=') {
		return nil, p.malformed(`The dimensions must be followed by "=".`)
	}
	return lengths, nil
}

// array reads what follows an opening brace, and the length of each dimension.
func (p *arrayParser) array(depth int) (array Array, lengths []int, err error) {
	if depth > maxDimensions {
		return nil, nil, p.malformed("An array has at most " + strconv.Itoa(maxDimensions) + " dimensions.")
	}
	if p.accept('}') {
		return Array{}, []int{0}, nil
	}
	for more := true; more; more = p.accept(',') {
		var item Item
		var inner []int
		if p.accept('{') {
			item.Array, inner, err = p.array(depth + 1)
		} else {
			item, err = p.value()
		}
		if err != nil {
			return nil, nil, err
		}
		if array != nil && !slices.Equal(inner, lengths) {
			return nil, nil, p.malformed("The parts of an array must all have the same dimensions.")
		}
		array, lengths = append(array, item), inner
	}
	if !p.accept('}') {
		return nil, nil, p.malformed(`An element must be followed by "," or "}".`)
	}
	return array, append([]int{len(array)}, lengths...), nil
}

func (p *arrayParser) value() (Item, error) {
	quoted := p.accept('"')
	var text []byte
	kept := 0 // the length without trailing white space
	escaped := false
	for i := 0; i < len(p.rest); i++ {
		switch c := p.rest[i]; {
		case c == '\\' && i+1 < len(p.rest):
			i++
			text = append(text, p.rest[i])
			kept, escaped = len(text), true
		case quoted && c == '"':
			p.rest = p.rest[i+1:]
			return Item{Text: string(text)}, nil
		case quoted || !strings.ContainsRune(`{}",`, rune(c)):
			if text = append(text, c); strings.IndexByte(whitespace, c) < 0 {
				kept = len(text)
			}
		case c == '{' || c == '"' || kept == 0:
			return Item{}, p.malformed("The character " + strconv.Quote(string(c)) + " is out of place.")
		default:
			p.rest = p.rest[i:]
			if !escaped && strings.EqualFold(string(text[:kept]), "NULL") {
				return Item{Null: true}, nil
			}
			return Item{Text: string(text[:kept])}, nil
		}
	}
	return Item{}, p.malformed("The text ends too early.")
}
