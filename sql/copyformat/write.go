package copyformat

import (
	"encoding/binary"
	"io"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Writer writes rows as text, CSV or binary, with one Write for each row.
type Writer struct {
	options  *Options
	output   io.Writer
	encoders []pgdata.Encoder
	forced   []bool
	recoder  *encoding.Encoder // nil for UTF-8
	special  [256]bool         // the bytes that need a quote or a backslash

	row, value []byte
}

// NewWriter begins the output, with its header if it has one.
func NewWriter(output io.Writer, o *Options, columns []pgdata.Column, zone *time.Location) (*Writer, error) {
	w := &Writer{options: o, output: output}
	for _, c := range columns {
		if err := c.Type.CheckFormat(o.Format.Wire()); err != nil {
			return nil, err
		}
		w.encoders = append(w.encoders, pgdata.NewEncoder(c.Type, o.Format.Wire(), zone))
		w.forced = append(w.forced, o.forceQuote.covers(c.Name))
	}
	special := []byte{o.delimiter, o.special(), '\n', '\r'}
	if o.Format == Text {
		special = append(special, escapedControl...)
	}
	for _, c := range special {
		w.special[c] = true
	}
	if o.charset.Encoding != nil {
		w.recoder = o.charset.NewEncoder()
	}
	if o.Format == Binary {
		// Clients expect the header in the first row's message.
		w.row = binary.BigEndian.AppendUint64([]byte(signature), 0)
	}
	if o.header != headerPresent {
		return w, nil
	}
	for i, c := range columns {
		w.delimit(i)
		w.appendValue([]byte(c.Name), false)
	}
	return w, w.endRow()
}

// Rows writes rows from..to-1 of a batch.
func (w *Writer) Rows(batch pgdata.Batch, from, to int) error {
	for row := from; row < to; row++ {
		if w.options.Format == Binary {
			w.appendBinary(batch, row)
		} else {
			w.appendText(batch, row)
		}
		if err := w.endRow(); err != nil {
			return err
		}
	}
	return nil
}

// End writes what follows the last row.
func (w *Writer) End() error {
	if w.options.Format != Binary {
		return nil
	}
	w.row = append(w.row, 0xff, 0xff)
	return w.endRow()
}

func (w *Writer) appendBinary(batch pgdata.Batch, row int) {
	w.row = binary.BigEndian.AppendUint16(w.row, uint16(len(w.encoders)))
	for i, encode := range w.encoders {
		w.row = encode.AppendSized(w.row, &batch.Vectors[i], row)
	}
}

func (w *Writer) appendText(batch pgdata.Batch, row int) {
	for i, encode := range w.encoders {
		if w.delimit(i); batch.Vectors[i].IsNull(row) {
			w.row = append(w.row, w.options.null...)
			continue
		}
		w.value = encode(w.value[:0], &batch.Vectors[i], row)
		w.appendValue(w.value, w.forced[i])
	}
}

func (w *Writer) delimit(column int) {
	if column > 0 {
		w.row = append(w.row, w.options.delimiter)
	}
}

func (w *Writer) appendValue(value []byte, forceQuote bool) {
	o, plain := w.options, !forceQuote
	for i := 0; plain && i < len(value); i++ {
		plain = !w.special[value[i]]
	}
	if o.Format == CSV && (string(value) == o.null || len(w.encoders) == 1 && string(value) == `\.`) {
		plain = false
	}
	switch {
	case plain:
		w.row = append(w.row, value...)
	case o.Format == CSV:
		w.row = append(w.row, o.quote)
		for _, c := range value {
			if c == o.quote || c == o.escape {
				w.row = append(w.row, o.escape)
			}
			w.row = append(w.row, c)
		}
		w.row = append(w.row, o.quote)
	default:
		for _, c := range value {
			if w.special[c] {
				w.row = append(w.row, '\\')
				if i := strings.IndexByte(escapedControl, c); i >= 0 {
					c = escapeLetters[i]
				}
			}
			w.row = append(w.row, c)
		}
	}
}

func (w *Writer) endRow() (err error) {
	if w.options.Format != Binary {
		w.row = append(w.row, '\n')
	}
	row := w.row
	if w.row = w.row[:0]; w.recoder != nil {
		text := row
		if row, err = w.recoder.Bytes(text); err != nil {
			return pgerr.New(pgerr.UntranslatableCharacter, "a character has no equivalent in encoding %q", w.options.charset.name).
				WithDetail("The row is %q.", Shorten(text))
		}
	}
	_, err = w.output.Write(row)
	return err
}
