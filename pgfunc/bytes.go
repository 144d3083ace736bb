package pgfunc

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// digest hashes bytes. Both they and the hash are in hexadecimal.
func digest(digits, bits string) (Text, error) {
	data, err := hex.DecodeString(digits)
	switch bits {
	case "224":
		return value(fmt.Sprintf("%x", sha256.Sum224(data)), err)
	case "384":
		return value(fmt.Sprintf("%x", sha512.Sum384(data)), err)
	}
	return value(fmt.Sprintf("%x", sha512.Sum512(data)), err)
}

// escapeBytes is encode(…, 'escape').
func escapeBytes(digits string) (Text, error) {
	data, err := hex.DecodeString(digits)
	var out []byte
	for _, b := range data {
		switch {
		case b == 0 || b >= utf8.RuneSelf:
			out = fmt.Appendf(out, `\%03o`, b)
		case b == '\\':
			out = append(out, b, b)
		default:
			out = append(out, b)
		}
	}
	return value(string(out), err)
}

// readBytes is a cast of text to bytea.
func readBytes(text string) (Text, error) {
	data, err := pgdata.ParseBytea(text)
	return value(hex.EncodeToString(data), err)
}

// unistr replaces the escapes \XXXX, \+XXXXXX, \uXXXX and \UXXXXXXXX.
func unistr(text string) (Text, error) {
	var out strings.Builder
	var high rune
	unpaired := pgerr.New(pgerr.SyntaxError, "invalid Unicode surrogate pair")
	for text != "" {
		if text[0] != '\\' || strings.HasPrefix(text, `\\`) {
			if high != 0 {
				return Text{}, unpaired
			}
			out.WriteByte(text[0])
			text = strings.TrimPrefix(text, `\`)[1:]
			continue
		}
		text = text[1:]
		width := 4
		if prefixed, ok := map[string]int{"u": 4, "+": 6, "U": 8}[text[:min(1, len(text))]]; ok {
			text, width = text[1:], prefixed
		}
		n, err := strconv.ParseUint(text[:min(width, len(text))], 16, 32)
		r := rune(n)
		switch {
		case err != nil || len(text) < width:
			return Text{}, pgerr.New(pgerr.SyntaxError, "invalid Unicode escape")
		case n == 0 || n > utf8.MaxRune:
			return Text{}, pgerr.New(pgerr.InvalidParameterValue, "invalid Unicode code point: %04X", n)
		case high != 0:
			if r = utf16.DecodeRune(high, r); r == utf8.RuneError {
				return Text{}, unpaired
			}
			high = 0
			out.WriteRune(r)
		case utf16.IsSurrogate(r):
			high = r
		default:
			out.WriteRune(r)
		}
		text = text[width:]
	}
	if high != 0 {
		return Text{}, unpaired
	}
	return value(out.String(), nil)
}
