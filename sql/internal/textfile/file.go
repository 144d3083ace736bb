// Package textfile reads CSV and JSON files. The engine's readers find a file's dialect,
// header and types, and split it into fields. COPY's converters then read each value, exactly.
package textfile

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
)

// Reader implements lake.Texts.
type Reader struct {
	// Dates returns the session's time zone and order of dates.
	Dates func() datetime.Reader
}

// Decode implements lake.Texts.
func (Reader) Decode(to io.Writer, from io.Reader, encoding string) error {
	return copyformat.Decode(to, from, encoding)
}

// Value implements lake.Texts.
func (r Reader) Value(text string, t pgdata.Type, d lake.Dialect) (string, error) {
	return r.notation(lake.Dialect{DateOrder: d.DateOrder}).engineText(t)(text)
}

// Open implements lake.Texts.
func (r Reader) Open(ctx context.Context, conn *duck.Conn, path string, format lake.Format, d lake.Dialect, guessTypes bool) (lake.TextFile, error) {
	f := &file{conn: conn, notation: r.notation(d), isCSV: format == lake.CSV}
	var err error
	if f.isCSV {
		err = f.openCSV(ctx, path, d, guessTypes)
	} else {
		err = f.openJSON(ctx, path, guessTypes)
	}
	if err == nil && guessTypes {
		err = f.checkGuesses(ctx)
	}
	if err != nil {
		defer f.Close()
		return nil, f.Explain(ctx, err)
	}
	return f, nil
}

// file implements lake.TextFile.
type file struct {
	conn *duck.Conn
	notation
	isCSV bool

	columns []pgdata.Column
	named   bool
	// from gives each column as text, under the name that field gives it.
	from    string
	notices []*pgerr.Error

	hooks     []duck.Hook
	refused   atomic.Pointer[refusal]
	emptyRows atomic.Int64
}

// refusal is the first value that could not be read.
type refusal struct {
	column int
	text   string
	err    error
}

func field(i int) string { return "c" + strconv.Itoa(i) }

func (f *file) Columns() ([]pgdata.Column, bool) { return f.columns, f.named }

func (f *file) hook(kind pgdata.Kind, text string, work duck.HookFunc) string {
	h := duck.NewHook(kind, work)
	f.hooks = append(f.hooks, h)
	return h.Call(text)
}

func (f *file) Close() {
	for _, h := range f.hooks {
		h.Close()
	}
}

func (f *file) Query(types []*pgdata.Type, read *atomic.Int64) string {
	items, nulls := make([]string, len(types)), make([]string, len(types))
	for i, t := range types {
		nulls[i] = field(i) + " IS NULL"
		if t != nil {
			items[i] = f.converted(i, *t)
		} else {
			items[i] = "NULL"
		}
	}
	// Every row passes, but for one with a value that has no column.
	passes := f.hook(pgdata.Int64, "CASE WHEN "+strings.Join(nulls, " AND ")+" THEN '' END", func(marks *pgdata.Vector, results duck.Results) error {
		read.Add(int64(marks.Len))
		for row := range marks.Len {
			results.SetNull(row)
			if !marks.IsNull(row) {
				f.emptyRows.Add(1)
			}
		}
		return nil
	}) + " IS NULL"
	for i, t := range types {
		if t == nil {
			passes += " AND " + f.each(i, pgdata.Int64, func(*duck.Results) rowFunc { return refuseUnnamed }) + " IS NULL"
		}
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + f.from + " WHERE " + passes
}

func refuseUnnamed(_ int, text string) error {
	return pgerr.New(pgerr.UndefinedColumn, `the value "%s" is in a column that has no name in the header`, copyformat.Shorten(text))
}

func (f *file) Explain(ctx context.Context, err error) error {
	r := f.refused.Load()
	if ctx.Err() != nil || !duck.FromEngine(err) {
		return err
	}
	if r == nil {
		failure := *pgerr.From(err)
		failure.Message = strings.TrimSpace(failure.Message)
		if line, ok := strings.CutPrefix(failure.Message, "CSV Error on Line: "); ok {
			failure.Code, failure.Message = pgerr.BadCopyFormat, "line "+line+" has another number of fields than the first, or a quote that does not end, or over 2 MB"
		}
		return &failure
	}
	row, err := f.conn.Int(ctx, fmt.Sprintf("SELECT place FROM (SELECT %[1]s, row_number() OVER () AS place FROM %[2]s) WHERE %[1]s = %[3]s LIMIT 1",
		field(r.column), f.from, duck.Quote(r.text)))
	failure := *pgerr.From(r.err)
	failure.Message = fmt.Sprintf("column %q: %s", f.columns[r.column].Name, failure.Message)
	if err == nil { // or else there is a second fault before it
		failure.Message = fmt.Sprintf("row %d, %s", row, failure.Message)
	}
	return &failure
}

func (f *file) Notices() []*pgerr.Error {
	notices := slices.Clone(f.notices)
	if n := f.emptyRows.Load(); n > 0 && f.isCSV && len(f.columns) > 1 {
		notices = append(notices, pgerr.Warning("%d of the rows had only delimiters, and became rows of NULLs", n))
	}
	return notices
}
