package copyformat

import (
	"bytes"
	"errors"
	"io"

	"github.com/dredge/dredge/pgerr"
)

const (
	bufferBytes = 256 << 10
	maxRowBytes = 256 << 20
)

func rowTooLong() *pgerr.Error {
	return pgerr.New(pgerr.ProgramLimitExceeded, "a row of COPY data is longer than %d MB", maxRowBytes>>20)
}

func badFormat(format string, args ...any) *pgerr.Error {
	return pgerr.New(pgerr.BadCopyFormat, format, args...)
}

// lineScanner cuts text or CSV into rows. A row is one line, unless it has line
// ends that are quoted or escaped.
type lineScanner struct {
	*Options
	input  io.Reader
	buffer []byte
	rest   []byte // the part of buffer that is read and not yet scanned
	atEOF  bool

	ending byte  // the last byte of the first line's end, or zero before it
	line   int64 // on which the latest row begins
	passed int64 // lines before rest
}

// scan returns the next row without its line end, or io.EOF.
func (s *lineScanner) scan() ([]byte, error) {
	s.line = s.passed + 1
	for {
		if row, ok := s.plainRow(); ok {
			return row, nil
		}
		if s.atEOF && len(s.rest) == 0 {
			return nil, io.EOF
		}
		if row, ok, err := s.anyRow(); ok || err != nil {
			return row, err
		}
		if err := s.fill(); err != nil {
			return nil, err
		}
	}
}

// special returns the byte that can hide a delimiter or a line end.
func (o *Options) special() byte {
	if o.Format == CSV {
		return o.quote
	}
	return '\\'
}

// plainRow is the fast way, for a line in which nothing is hidden.
func (s *lineScanner) plainRow() ([]byte, bool) {
	if s.ending != '\n' {
		return nil, false
	}
	end := bytes.IndexByte(s.rest, '\n')
	if end < 0 {
		return nil, false
	}
	row := bytes.TrimSuffix(s.rest[:end], []byte{'\r'})
	if bytes.IndexByte(row, s.special()) >= 0 || bytes.IndexByte(row, '\r') >= 0 {
		return nil, false
	}
	s.rest, s.passed = s.rest[end+1:], s.line
	return row, true
}

// anyRow returns the next row if all of it has been read.
func (s *lineScanner) anyRow() (row []byte, ok bool, err error) {
	data, special, csv := s.rest, s.special(), s.Format == CSV
	quoted, lines := false, int64(1)
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == s.escape && c != s.quote && i+1 < len(data) && (data[i+1] == s.quote || data[i+1] == c):
			i++
		case c == special && csv:
			quoted = !quoted
		case c == special:
			if i++; i < len(data) && data[i] == '\n' {
				lines++
			}
		case c != '\n' && c != '\r':
		case quoted:
			if c == '\n' || s.ending == '\r' {
				lines++
			}
		case c == '\r' && i+1 == len(data) && !s.atEOF:
			return nil, false, nil
		default:
			last := i
			if c == '\r' && i+1 < len(data) && data[i+1] == '\n' {
				last++
			}
			if s.ending != 0 && s.ending != data[last] {
				return nil, false, s.strayEnding(data[last])
			}
			s.ending, s.rest, s.passed = data[last], data[last+1:], s.passed+lines
			return data[:i], true, nil
		}
	}
	if s.atEOF {
		s.rest = nil
	}
	return data, s.atEOF, nil
}

func (s *lineScanner) strayEnding(c byte) error {
	name, escape := "newline", `\n`
	if c == '\r' {
		name, escape = "carriage return", `\r`
	}
	if s.Format == CSV {
		return badFormat("unquoted %s found in data", name).WithHint("Use quoted CSV field to represent %s.", name)
	}
	return badFormat("literal %s found in data", name).WithHint(`Use "%s" to represent %s.`, escape, name)
}

// fill reads more input. The buffer doubles for a long row, so that scanning the
// row again from its start stays linear.
func (s *lineScanner) fill() error {
	if len(s.rest) >= maxRowBytes {
		return rowTooLong().WithHint("Look for a quote that is not closed.")
	}
	if size := min(max(2*len(s.rest), bufferBytes), maxRowBytes); size > len(s.buffer) {
		s.buffer = make([]byte, size)
	}
	for size := copy(s.buffer, s.rest); size < len(s.buffer) && !s.atEOF; {
		n, err := s.input.Read(s.buffer[size:])
		if s.atEOF = errors.Is(err, io.EOF); err != nil && !s.atEOF {
			return err
		}
		size += n
		s.rest = s.buffer[:size]
	}
	return nil
}
