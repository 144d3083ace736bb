package copyformat

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// signature begins binary data. Flags and the length of an extension follow it.
const signature = "PGCOPY\n\xff\r\n\x00"

// binaryReader reads the binary format.
type binaryReader struct {
	*Load
	input  *bufio.Reader
	long   bytes.Buffer // holds a value that outgrows the input's buffer
	text   []byte
	fields []field
	rows   int64
}

func newBinaryReader(l *Load, input io.Reader) (*binaryReader, error) {
	r := &binaryReader{Load: l, input: bufio.NewReaderSize(input, bufferBytes), fields: make([]field, len(l.Columns))}
	head, err := r.take(len(signature) + 8)
	switch {
	case err != nil && !pgerr.Is(err, pgerr.BadCopyFormat):
		return nil, err
	case !bytes.HasPrefix(head, []byte(signature)):
		return nil, badFormat("COPY file signature not recognized")
	case binary.BigEndian.Uint16(head[len(signature):]) != 0:
		return nil, badFormat("unrecognized critical flags in COPY file header")
	}
	_, err = r.take(int(binary.BigEndian.Uint32(head[len(signature)+4:])))
	return r, err
}

// take returns the next n bytes, which last until the next call.
func (r *binaryReader) take(n int) (data []byte, err error) {
	switch {
	case n > maxRowBytes:
		return nil, rowTooLong()
	case n > bufferBytes:
		r.long.Reset()
		_, err = io.CopyN(&r.long, r.input, int64(n))
		data = r.long.Bytes()
	default:
		if data, err = r.input.Peek(n); err == nil {
			_, err = r.input.Discard(n)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, badFormat("unexpected EOF in COPY data")
	}
	return data, err
}

func (r *binaryReader) line() int64 { return r.rows }

func (r *binaryReader) explain(failure *pgerr.Error) *pgerr.Error { return failure }

func (r *binaryReader) next() ([]field, error) {
	r.rows++
	if _, err := r.input.Peek(1); err != nil {
		return nil, err
	}
	head, err := r.take(2)
	if err != nil {
		return nil, err
	}
	switch count := int(int16(binary.BigEndian.Uint16(head))); {
	case count == -1:
		if _, err := r.input.Peek(1); err != nil {
			return nil, err
		}
		return nil, badFormat("received copy data after EOF marker")
	case count != len(r.Columns):
		return nil, badFormat("row field count is %d, expected %d", count, len(r.Columns))
	}
	r.text = r.text[:0]
	for i, c := range r.Columns {
		if r.fields[i], err = r.field(c.Type); err != nil {
			return nil, pgerr.From(err).WithWhere("COPY %s, line %d, column %s", r.Table, r.rows, c.Name)
		}
	}
	return r.fields, nil
}

func (r *binaryReader) field(t pgdata.Type) (field, error) {
	head, err := r.take(4)
	if err != nil {
		return field{}, err
	}
	size := int(int32(binary.BigEndian.Uint32(head)))
	switch {
	case size == -1:
		return field{null: true}, nil
	case size < 0:
		return field{}, badFormat("invalid field size")
	case size+len(r.text) > maxRowBytes:
		return field{}, rowTooLong()
	}
	data, err := r.take(size)
	if err != nil {
		return field{}, err
	}
	text, err := pgdata.ParamText(t, pgdata.Param{Format: pgdata.BinaryFormat, Data: data})
	r.text = append(r.text, text...)
	return field{text: r.text[len(r.text)-len(text):]}, err
}
