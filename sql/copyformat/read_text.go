package copyformat

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// textReader reads the text and CSV formats.
type textReader struct {
	*Load
	scanner  lineScanner
	splitter splitter
	charset  charset

	row    []byte
	rows   int64 // that were not blank, the header among them
	forced []forcing

	warnedOfEmpty bool
}

type forcing struct{ notNull, null bool }

func newTextReader(l *Load, input io.Reader) (*textReader, error) {
	r := &textReader{Load: l, splitter: splitter{Options: l.Options}, charset: l.Options.charset}
	decoded, err := r.charset.decode(input)
	r.scanner = lineScanner{Options: l.Options, input: decoded}
	if o := l.Options; o.forceNotNull.Name != "" || o.forceNull.Name != "" {
		for _, c := range l.Columns {
			r.forced = append(r.forced, forcing{o.forceNotNull.covers(c.Name), o.forceNull.covers(c.Name)})
		}
	}
	return r, err
}

func (r *textReader) line() int64 { return r.scanner.line }

func (r *textReader) next() ([]field, error) {
	fields, err := r.nextFields()
	if err == nil && r.rows == 1 && r.Options.header >= headerPresent {
		if err = r.checkHeader(fields); err == nil {
			fields, err = r.nextFields()
		}
	}
	switch {
	case err != nil:
		return nil, err
	case len(fields) > len(r.Columns):
		return nil, badFormat("extra data after last expected column")
	case len(fields) < len(r.Columns):
		return nil, badFormat("missing data for column %q", r.Columns[len(fields)].Name)
	// Columns of text would take a header for data without a complaint.
	case r.Options.Format == CSV && r.Options.header != headerAbsent && r.onFirstData() && len(fields) > 1 && r.namesInPlace(fields) == len(fields):
		return nil, badFormat("the line holds the names of the columns")
	}
	if !r.warnedOfEmpty && r.Options.Format == CSV && len(fields) > 1 && len(r.row) == len(fields)-1 {
		r.warnedOfEmpty = true
		r.Notify(pgerr.Warning("line %d has only delimiters, and is loaded as a row without values", r.line()).
			WithHint("If such lines are a spreadsheet's spacing, leave them out with WHERE %s IS NOT NULL.", r.Columns[0].Name))
	}
	for i, force := range r.forced {
		f := &fields[i]
		f.null = f.null && !force.notNull || !f.null && force.null && string(f.text) == r.Options.null
	}
	return fields, nil
}

func (r *textReader) onFirstData() bool {
	return r.rows == 1 || r.rows == 2 && r.Options.header >= headerPresent
}

func (r *textReader) nextFields() (_ []field, err error) {
	for {
		if r.row, err = r.scanner.scan(); err != nil {
			return nil, err
		}
		if string(r.row) == `\.` {
			return nil, r.afterEndMarker()
		}
		// With one column, an empty line is a value.
		if len(r.Columns) == 1 || r.Options.Format != CSV || !r.blank() {
			break
		}
	}
	r.rows++
	if err := r.charset.check(r.row); err != nil {
		r.row = nil
		return nil, err
	}
	return r.splitter.split(r.row)
}

func (r *textReader) blank() bool {
	return len(bytes.TrimSpace(r.row)) == 0 && bytes.IndexByte(r.row, r.Options.delimiter) < 0
}

func (r *textReader) afterEndMarker() error {
	for {
		row, err := r.scanner.scan()
		if r.row = nil; err != nil {
			return err
		}
		if len(row) > 0 {
			return badFormat("data after the end-of-copy marker").WithHint(`A line of only \. ends the data. Quote or escape it if it is a value.`)
		}
	}
}

func isName(f field, c pgdata.Column) bool {
	return strings.EqualFold(strings.ReplaceAll(strings.TrimSpace(string(f.text)), " ", "_"), strings.ReplaceAll(c.Name, " ", "_"))
}

// namesInPlace counts the fields that are the name of their own column.
func (r *textReader) namesInPlace(fields []field) (n int) {
	for i := range min(len(fields), len(r.Columns)) {
		if isName(fields[i], r.Columns[i]) {
			n++
		}
	}
	return n
}

func (r *textReader) checkHeader(fields []field) error {
	if len(fields) < len(r.Columns) && bytes.HasPrefix(r.row, []byte("sep=")) {
		return badFormat("the first line names a delimiter, and is no header")
	}
	if r.Options.header == headerPresent {
		r.doubtHeader(fields)
		return nil
	}
	if len(fields) != len(r.Columns) {
		return badFormat("wrong number of fields in header line: got %d, expected %d", len(fields), len(r.Columns))
	}
	for i, f := range fields {
		if name := r.Columns[i].Name; string(f.text) != name {
			return badFormat("column name mismatch in header line field %d: got %q, expected %q", i+1, Shorten(f.text), name).
				WithHint("List the columns after the table's name, in the order of the data.")
		}
	}
	return nil
}

// doubtHeader warns of a header that HEADER skips, but that tells of a mistake.
func (r *textReader) doubtHeader(fields []field) {
	for i, f := range fields[:min(len(fields), len(r.Columns))] {
		c := r.Columns[i]
		if isName(f, c) {
			continue
		}
		if slices.ContainsFunc(r.Columns, func(other pgdata.Column) bool { return isName(f, other) }) {
			r.Notify(pgerr.Warning("field %d is %q in the header line, but is loaded into column %q", i+1, f.text, c.Name).
				WithHint("List the columns after the table's name, in the order of the data. HEADER MATCH makes this an error."))
			return
		}
		if _, err := strconv.ParseFloat(string(f.text), 64); err == nil && r.namesInPlace(fields) == 0 {
			r.Notify(pgerr.Warning("the line skipped as a header looks like data: %q", Shorten(r.row)).
				WithHint("Leave out the HEADER option if the data has no header line."))
			return
		}
	}
}

func (r *textReader) explain(failure *pgerr.Error) *pgerr.Error {
	if r.row == nil {
		return failure
	}
	if failure.Where == "" {
		failure = failure.WithWhere(`COPY %s, line %d: "%s"`, r.Table, r.line(), Shorten(r.row))
	}
	if hint := r.layoutHint(); hint != "" {
		return failure.WithHint("%s", hint)
	}
	if failure.Hint == "" && r.rows == 1 && r.Options.header == headerUnsaid && !bytes.ContainsAny(r.row, "0123456789") {
		return failure.WithHint("If the first line is a header, add the option HEADER.")
	}
	return failure
}

// layoutHint guesses from a row that failed which option the data needs.
func (r *textReader) layoutHint() string {
	if delimiter, ok := bytes.CutPrefix(r.row, []byte("sep=")); ok && len(delimiter) == 1 {
		return fmt.Sprintf("Remove this line, and add the option DELIMITER %s.", delimiterLiteral(delimiter[0]))
	}
	fields, err := r.splitter.split(r.row)
	if err != nil || len(fields) != len(r.Columns) {
		return r.delimiterHint(len(fields))
	}
	switch {
	case r.namesInPlace(fields) == 0 || r.rows == 1 && r.Options.header >= headerPresent:
		return ""
	case r.rows == 1:
		return "The first line seems to be a header. Add the option HEADER to skip it, or HEADER false if it is data."
	}
	return "This line seems to be a header. The option HEADER skips only the first line, so remove any titles and repeated headers."
}

func (r *textReader) delimiterHint(found int) string {
	for _, delimiter := range []byte(",;\t|: ") {
		other := splitter{Options: &Options{Format: CSV, delimiter: delimiter, quote: '"', escape: '"'}}
		fields, err := other.split(r.row)
		switch {
		case err != nil || len(fields) != len(r.Columns) || len(fields) == 1:
		case delimiter == ',' && r.Options.Format == Text:
			return "The data seems to be CSV. Add the option FORMAT csv."
		case delimiter != r.Options.delimiter:
			return fmt.Sprintf("The data seems to use another delimiter. Add the option DELIMITER %s.", delimiterLiteral(delimiter))
		}
	}
	switch {
	case found == 0:
		return ""
	case found > len(r.Columns):
		return fmt.Sprintf("The line has %d fields for %d columns. Look for a delimiter at its end, or one in a value that is not quoted.", found, len(r.Columns))
	}
	return fmt.Sprintf("The line has %d of %d fields. Check the DELIMITER option and the list of columns, and remove lines that are not data.", found, len(r.Columns))
}

func delimiterLiteral(delimiter byte) string {
	if delimiter == '\t' {
		return `E'\t'`
	}
	return "'" + string(rune(delimiter)) + "'"
}
