package copyformat

import (
	"fmt"
	"io"
	"unsafe"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Values gather in a batch, and batches in a row group, which the writer holds in
// memory until it ends.
const (
	batchRows  = 1024
	batchBytes = 1 << 20
	groupRows  = 120 * batchRows
	groupBytes = 32 << 20
)

// Parquet's definition levels. A value that is not in an array is at levelPresent.
const (
	levelPresent     = 1
	levelNullElement = 2
	levelElement     = 3
)

// spool writes converted rows as plain Parquet, which is the quickest to write.
type spool struct {
	// writer is nil until the first batch ends, and is made by open.
	writer  *parquet.GenericWriter[any]
	open    func() *parquet.GenericWriter[any]
	columns []spoolColumn // the last holds lines
	arena   []byte        // the fields of the batch, to which its values may point

	rows, bytes           int // in the batch
	groupRows, groupBytes int
}

type spoolColumn struct {
	convert converter
	array   bool
	values  []parquet.Value
}

func newSpool(output io.Writer, columns []pgdata.Column, dates *datetime.Reader) *spool {
	s := &spool{columns: make([]spoolColumn, len(columns)+1)}
	group := parquet.Group{}
	options := []parquet.WriterOption{parquet.DefaultEncoding(&parquet.Plain)}
	// A group is in the order of its names.
	name := func(i int) string { return fmt.Sprintf("c%06d", i) }
	for i, c := range columns {
		t, path := c.Type, []string{name(i)}
		if s.columns[i].array = t.IsArray(); t.IsArray() {
			t, path = t.Elem(), append(path, "list", "element")
		}
		var node parquet.Node
		if node, s.columns[i].convert = converterOf(t, dates); c.Type.IsArray() {
			node = parquet.List(parquet.Optional(node))
		}
		group[name(i)] = parquet.Optional(node)
		// Bounds leave out NaN, so a WHERE could skip rows by them.
		options = append(options, parquet.SkipPageBounds(path...))
	}
	group[name(len(columns))] = parquet.Int(64)
	s.open = func() *parquet.GenericWriter[any] {
		return parquet.NewGenericWriter[any](output, append(options, parquet.NewSchema("spool", group))...)
	}
	return s
}

func (s *spool) add(column int, f field) error {
	c := &s.columns[column]
	s.bytes += len(f.text) + 8
	if f.null {
		c.values = append(c.values, parquet.NullValue().Level(0, 0, column))
		return nil
	}
	if c.array {
		return c.addArray(column, string(f.text))
	}
	start := len(s.arena)
	s.arena = append(s.arena, f.text...)
	value, err := c.convert(unsafe.String(unsafe.SliceData(s.arena[start:]), len(f.text)))
	c.values = append(c.values, value.Level(0, levelPresent, column))
	return err
}

func (c *spoolColumn) addArray(column int, text string) error {
	items, err := pgdata.ParseArray(text)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		c.values = append(c.values, parquet.NullValue().Level(0, levelPresent, column))
	}
	for i, item := range items {
		value, level := parquet.NullValue(), levelNullElement
		if item.Array != nil {
			return pgerr.Unsupported("a multidimensional array in a column of one dimension")
		}
		if !item.Null {
			if value, err = c.convert(item.Text); err != nil {
				return err
			}
			level = levelElement
		}
		c.values = append(c.values, value.Level(min(i, 1), level, column))
	}
	return nil
}

func (s *spool) endRow(line int64) {
	last := len(s.columns) - 1
	s.columns[last].values = append(s.columns[last].values, parquet.Int64Value(line).Level(0, 0, last))
	s.rows++
}

func (s *spool) full() bool { return s.rows >= batchRows || s.bytes >= batchBytes }

func (s *spool) flush() error {
	if s.writer == nil {
		s.writer = s.open()
	}
	if s.rows == 0 {
		return nil
	}
	for i, w := range s.writer.ColumnWriters() {
		c := &s.columns[i]
		if _, err := w.WriteRowValues(c.values); err != nil {
			return err
		}
		c.values = c.values[:0]
	}
	s.groupRows, s.groupBytes = s.groupRows+s.rows, s.groupBytes+s.bytes
	s.rows, s.bytes, s.arena = 0, 0, s.arena[:0]
	if s.groupRows < groupRows && s.groupBytes < groupBytes {
		return nil
	}
	s.groupRows, s.groupBytes = 0, 0
	return s.writer.Flush()
}

func (s *spool) close() error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.writer.Close()
}
