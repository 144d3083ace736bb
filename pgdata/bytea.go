package pgdata

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dredge/dredge/pgerr"
)

func appendBytea(dst, data []byte) []byte { return hex.AppendEncode(append(dst, `\x`...), data) }

// ParseBytea reads a bytea in its hex or escape form.
func ParseBytea(text string) ([]byte, error) {
	if digits, ok := strings.CutPrefix(text, `\x`); ok {
		return parseHex(digits)
	}
	data := make([]byte, 0, len(text))
	for {
		plain, rest, escaped := strings.Cut(text, `\`)
		data = append(data, plain...)
		if !escaped {
			return data, nil
		}
		if strings.HasPrefix(rest, `\`) {
			data, text = append(data, '\\'), rest[1:]
			continue
		}
		octet, err := strconv.ParseUint(rest[:min(3, len(rest))], 8, 8)
		if err != nil || len(rest) < 3 {
			return nil, pgerr.New(pgerr.InvalidTextRepresentation, "invalid input syntax for type bytea").
				WithDetail("A backslash must be followed by another, or by three octal digits from 000 to 377.")
		}
		data, text = append(data, byte(octet)), rest[3:]
	}
}

// parseHex reads pairs of digits, which may have white space between them.
func parseHex(digits string) ([]byte, error) {
	data := make([]byte, 0, len(digits)/2)
	half := false
	for i := range len(digits) {
		var nibble byte
		switch c := digits[i]; {
		case isDigit(c):
			nibble = c - '0'
		case c >= 'a' && c <= 'f':
			nibble = c - 'a' + 10
		case c >= 'A' && c <= 'F':
			nibble = c - 'A' + 10
		case !half && (c == ' ' || c == '\t' || c == '\n' || c == '\r'):
			continue
		default:
			r, _ := utf8.DecodeRuneInString(digits[i:])
			return nil, pgerr.New(pgerr.InvalidParameterValue, `invalid hexadecimal digit: "%c"`, r)
		}
		if half = !half; half {
			data = append(data, nibble<<4)
		} else {
			data[len(data)-1] |= nibble
		}
	}
	if half {
		return nil, pgerr.New(pgerr.InvalidParameterValue, "invalid hexadecimal data: odd number of digits")
	}
	return data, nil
}
