package storage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// ErrInvalidKey is the cause of the error that a store gives for a malformed key.
var ErrInvalidKey = errors.New("invalid object key")

// Join appends segments to a key. It cleans nothing, so a bad segment makes a
// key that stores refuse, never the key of another object.
func (k Key) Join(segments ...string) Key {
	if len(segments) == 0 {
		return k
	}
	tail := Key(strings.Join(segments, "/"))
	if k == "" {
		return tail
	}
	return k + "/" + tail
}

// Dir returns the folder that holds k, which is empty for the root.
func (k Key) Dir() Key {
	return k[:max(strings.LastIndexByte(string(k), '/'), 0)]
}

// Base returns the last segment.
func (k Key) Base() string {
	return string(k[strings.LastIndexByte(string(k), '/')+1:])
}

// Valid reports whether k can name an object: it is UTF-8 without NUL, and no
// segment is empty, "." or "..". The root's empty key names no object.
func (k Key) Valid() bool {
	for segment := range strings.SplitSeq(string(k), "/") {
		if !validSegment(segment) {
			return false
		}
	}
	return true
}

func validSegment(s string) bool {
	return s != "" && s != "." && s != ".." && strings.IndexByte(s, 0) < 0 && utf8.ValidString(s)
}

const (
	// maxEscaped lets "column=value" fit in the 255 bytes of a file name.
	maxEscaped = 100
	// escapedEmpty is the escape of no other name, where two digits follow each "%".
	escapedEmpty = "%"
)

// Escape turns any text into one segment that no other text gives. All but
// ASCII letters, digits, "_", "-" and a "." that does not lead is
// percent-encoded, and the empty text is "%". A result of more than 100 bytes
// is cut, and ends in "~" and a hash of the whole name.
func Escape(name string) string {
	if name == "" {
		return escapedEmpty
	}
	var out []byte
	for i := 0; i < len(name) && len(out) <= maxEscaped; i++ {
		switch c := name[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '_', c == '-', c == '.' && i > 0:
			out = append(out, c)
		default:
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	if len(out) <= maxEscaped {
		return string(out)
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("~%x", sum[:16])
	head := string(out[:maxEscaped-len(suffix)])
	if i := strings.LastIndexByte(head, '%'); i > len(head)-len("%00") {
		head = head[:i]
	}
	return head + suffix
}

// Unescape undoes Escape. It reports false for a segment that Escape cut, or
// would not have made.
func Unescape(segment string) (name string, ok bool) {
	if segment == escapedEmpty {
		return "", true
	}
	name, err := url.PathUnescape(segment)
	if err != nil || Escape(name) != segment {
		return "", false
	}
	return name, true
}
