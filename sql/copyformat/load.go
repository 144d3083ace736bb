package copyformat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Load is the input side of one COPY FROM.
type Load struct {
	Options *Options
	// Table is the name that errors give.
	Table   string
	Columns []pgdata.Column
	// Zone is that of an instant written without one.
	Zone *time.Location
	// Order is that of dates. With none, an ambiguous date is refused.
	Order  datetime.Order
	Notify func(*pgerr.Error)
	// Few, if set, is offered the values of each column when all rows fit in one batch.
	// If it takes them, nothing is spooled.
	Few func(columns [][]parquet.Value) (taken bool, err error)
}

type rowReader interface {
	// next returns a field for each column, or io.EOF when all input is read.
	next() ([]field, error)
	// line returns the line on which the latest row begins.
	line() int64
	// explain adds what the format can tell of why the latest row failed.
	explain(*pgerr.Error) *pgerr.Error
}

func (l *Load) reader(input io.Reader) (rowReader, error) {
	if l.Options.Format == Binary {
		return newBinaryReader(l, input)
	}
	return newTextReader(l, input)
}

// Spool reads input to its end and writes it as Parquet, with the load's columns
// in order and then each row's line. A column casts to its type without loss,
// but see Unchecked.
func (l *Load) Spool(ctx context.Context, input io.Reader, output io.Writer) error {
	reader, err := l.reader(input)
	if err != nil {
		return err
	}
	s := newSpool(output, l.Columns, &datetime.Reader{Order: l.Order, Zone: l.Zone, Loading: true})
	for {
		fields, err := reader.next()
		if err == nil {
			err = l.add(s, fields, reader.line())
		}
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			return l.finish(s)
		default:
			failure := reader.explain(pgerr.From(err))
			if failure.Where == "" {
				return failure.WithWhere("COPY %s, line %d", l.Table, reader.line())
			}
			return failure
		}
		if s.full() {
			if err := errors.Join(context.Cause(ctx), s.flush()); err != nil {
				return err
			}
		}
	}
}

func (l *Load) finish(s *spool) error {
	if l.Few != nil && s.writer == nil && s.rows > 0 {
		columns := make([][]parquet.Value, len(l.Columns))
		for i := range columns {
			columns[i] = s.columns[i].values
		}
		if taken, err := l.Few(columns); taken || err != nil {
			return err
		}
	}
	return s.close()
}

func (l *Load) add(s *spool, fields []field, line int64) error {
	for i, f := range fields {
		if err := s.add(i, f); err != nil {
			return l.Blame(withValueHint(pgerr.From(err), f.text, l.Columns[i].Type), line, l.Columns[i].Name, new(string(f.text)))
		}
	}
	s.endRow(line)
	return nil
}

// Blame returns an error that names the value which caused it. Nil is NULL.
func (l *Load) Blame(failure *pgerr.Error, line int64, column string, value *string) error {
	shown := "null input"
	if value != nil {
		shown = `"` + Shorten(*value) + `"`
	}
	return failure.WithWhere("COPY %s, line %d, column %s: %s", l.Table, line, column, shown)
}

// Shorten returns as much of a value as a message should show.
func Shorten[T string | []byte](value T) string {
	const limit = 100
	if len(value) <= limit {
		return string(value)
	}
	return strings.ToValidUTF8(string(value[:limit]), "") + "..."
}

func withValueHint(failure *pgerr.Error, value []byte, t pgdata.Type) *pgerr.Error {
	if failure.Hint != "" || t.Kind == pgdata.Text {
		return failure
	}
	var hint string
	switch text := string(value); strings.ToUpper(text) {
	case "":
		hint = "If an empty value means NULL, add the option NULL '', or FORCE_NULL if it is quoted."
	case " ":
		hint = "Spaces after a delimiter are part of the value. If this means NULL, add the option NULL ' '."
	case "NULL", `\N`, "NA", "N/A", "#N/A", "NONE", "-":
		hint = fmt.Sprintf("If this means NULL, add the option NULL '%s'.", text)
	default:
		number := t.Kind.Integer() || t.Kind.Float() || t.Kind == pgdata.Decimal
		switch {
		case !number || failure.Code != pgerr.InvalidTextRepresentation || !strings.ContainsAny(text, "0123456789"):
		case t.Kind.Integer() && strings.Trim(text, "+-.eE0123456789") == "":
			hint = "An integer has only digits. Use a column of type numeric for fractions and exponents."
		default:
			hint = "Write a number with a decimal point and no grouping or unit, as in -1234.5, or load it as text and convert it."
		}
	}
	return failure.WithHint("%s", hint)
}
