package copyformat

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// field is one value of a row, in PostgreSQL's text form.
type field struct {
	text []byte
	null bool
}

// splitter cuts rows into fields, which last until its next row.
type splitter struct {
	*Options
	fields    []field
	unescaped []byte
}

func (s *splitter) split(row []byte) ([]field, error) {
	s.fields, s.unescaped = s.fields[:0], slices.Grow(s.unescaped[:0], len(row))
	special := s.special()
	for {
		end := 0
		for end < len(row) && row[end] != s.delimiter && row[end] != special {
			end++
		}
		text := row[:end]
		if end < len(row) && row[end] == special {
			var err error
			start := len(s.unescaped)
			if s.Format == CSV {
				end, err = s.unquote(row, end)
			} else {
				end, err = s.unescape(row)
			}
			if err != nil {
				return nil, err
			}
			text = s.unescaped[start:]
		}
		s.fields = append(s.fields, field{text, string(row[:end]) == s.null})
		// Fields beyond any table's width would only take memory.
		if end == len(row) || len(s.fields) > maxFields {
			return s.fields, nil
		}
		row = row[end+1:]
	}
}

const maxFields = 1 << 16

// unquote takes the CSV field that row begins with, and returns its end.
func (s *splitter) unquote(row []byte, open int) (int, error) {
	if len(bytes.TrimSpace(row[:open])) > 0 {
		return 0, s.strayQuote(row)
	}
	s.unescaped = append(s.unescaped, row[:open]...)
	for i := open + 1; i < len(row); i++ {
		switch c := row[i]; {
		case c == s.escape && i+1 < len(row) && (row[i+1] == s.quote || row[i+1] == c):
			i++
		case c == s.quote:
			after, _, _ := bytes.Cut(row[i+1:], []byte{s.delimiter})
			if len(bytes.TrimSpace(after)) > 0 {
				return 0, s.strayQuote(row)
			}
			s.unescaped = append(s.unescaped, after...)
			return i + 1 + len(after), nil
		}
		s.unescaped = append(s.unescaped, row[i])
	}
	return 0, s.quoteHint(badFormat("unterminated CSV quoted field"), row)
}

// strayQuote refuses what PostgreSQL would load without its quotes, and with the
// delimiters between them as data.
func (s *splitter) strayQuote(row []byte) error {
	return s.quoteHint(badFormat("quote in the middle of a CSV field"), row)
}

func (s *splitter) quoteHint(failure *pgerr.Error, row []byte) error {
	if s.escape != '\\' && bytes.Contains(row, []byte{'\\', s.quote}) {
		return failure.WithHint(`If a backslash escapes quotes, add the option ESCAPE '\'.`)
	}
	return failure.WithHint(`Quote the whole field and double the quotes in it. If no field is quoted, add the option QUOTE E'\b'.`)
}

// The letters that stand for control characters after a backslash.
const (
	escapeLetters  = "bfnrtv"
	escapedControl = "\b\f\n\r\t\v"
)

// unescape takes the text field that row begins with, and returns its end.
func (s *splitter) unescape(row []byte) (end int, err error) {
	start, numeric := len(s.unescaped), false
	for end < len(row) && row[end] != s.delimiter {
		c := row[end]
		if end++; c == '\\' {
			if end == len(row) || row[end] == '.' {
				return 0, badFormat("end-of-copy marker corrupt").WithHint(`Write a backslash in data as \\.`)
			}
			var size int
			c, size = escaped(row[end:])
			end, numeric = end+size, numeric || size > 1 || c == 0
		}
		s.unescaped = append(s.unescaped, c)
	}
	if numeric {
		err = pgdata.CheckText(string(s.unescaped[start:]))
	}
	return end, err
}

// escaped reads what follows a backslash.
func escaped(rest []byte) (c byte, size int) {
	if i := strings.IndexByte(escapeLetters, rest[0]); i >= 0 {
		return escapedControl[i], 1
	}
	first, base, digits := 0, 8, "01234567"
	if rest[0] == 'x' {
		first, base, digits = 1, 16, "0123456789abcdefABCDEF"
	}
	size = first
	for size < min(3, len(rest)) && strings.IndexByte(digits, rest[size]) >= 0 {
		size++
	}
	if size == first {
		return rest[0], 1
	}
	n, _ := strconv.ParseUint(string(rest[first:size]), base, 16) // the digits are checked
	return byte(n), size
}
