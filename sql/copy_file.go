package sql

import (
	"bytes"
	"io"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
	"github.com/dredge/dredge/sql/translate"
)

// wholeFile is the options of a COPY FROM whose input is loaded as a file is, and not row by row.
type wholeFile struct {
	format  lake.Format
	dialect lake.Dialect
}

// wholeFileOf returns nil for PostgreSQL's own formats.
func wholeFileOf(options []copyformat.Option) (*wholeFile, error) {
	i := slices.IndexFunc(options, func(o copyformat.Option) bool { return o.Name == "format" && o.Value != nil })
	if i < 0 {
		return nil, nil
	}
	format, ok := map[string]lake.Format{"auto": lake.ByContent, "jsonl": lake.JSON, "parquet": lake.Parquet}[*options[i].Value]
	if !ok {
		return nil, nil
	}
	w := &wholeFile{format: format}
	if format == lake.Parquet {
		_, err := copyformat.NewOptions(copyformat.From, options)
		return w, err
	}
	for i, option := range options {
		var err error
		switch {
		case slices.ContainsFunc(options[:i], func(o copyformat.Option) bool { return o.Name == option.Name }):
			err = pgerr.New(pgerr.SyntaxError, "conflicting or redundant options")
		case option.Name == "format":
		case option.Value != nil:
			err = w.dialect.Declare(option.Name, *option.Value)
		case option.Name == "null" || option.Name == "encoding":
			err = pgerr.New(pgerr.SyntaxError, "%s requires a parameter", option.Name)
		default:
			err = w.dialect.Declare(option.Name, "true")
		}
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (x *execution) copyFile(stmt *pg.CopyStmt, w *wholeFile) (int64, error) {
	c, columns, err := x.beginCopyIn(stmt)
	if err != nil {
		return 0, err
	}
	var input *lake.Input
	if stmt.Filename != "" {
		if err := x.tx.CheckFileName(stmt.Filename); err != nil {
			return 0, err
		}
		if input, err = x.tx.FindInput(x.ctx, stmt.Filename, w.format, w.dialect); err != nil {
			return 0, err
		}
	} else {
		spool, err := x.tx.Lake.NewSpool()
		if err != nil {
			return 0, err
		}
		defer spool.Remove()
		if err := c.receiveFile(spool, w.format); err != nil {
			return 0, lake.FileFailure(err)
		}
		input = spool.Input(w.format, w.dialect)
	}
	// A Parquet file on the server loads as add_files has it, with NULL where a default would be.
	needsDefaults := (stmt.Filename == "" || w.format != lake.Parquet) && slices.ContainsFunc(columns, func(c catalog.Column) bool { return c.Default != "" })
	if c.object.Table != nil && len(stmt.Attlist) == 0 && stmt.WhereClause == nil && !needsDefaults {
		count, _, err := x.tx.Load(x.ctx, c.object.Table, input, false)
		return count, err
	}
	source, present, err := x.tx.InputRows(x.ctx, c.object, columns, input)
	if err != nil {
		return 0, err
	}
	c.load.Columns = catalog.Shape(present)
	rows, err := c.rows(source, func(value string, column pgdata.Column) (string, error) {
		return translate.Coerce(translate.Expr{SQL: value, Type: asPlainJSON(column.Type)}, column)
	})
	if err != nil {
		return 0, err
	}
	return c.store(rows)
}

// receiveFile takes all that the client sends. Only as binary does psql send a file unchanged. JSON
// lines are asked for as text, so that they can stand in a script, with the line \. after them.
func (c *copyIn) receiveFile(spool *lake.Spool, format lake.Format) error {
	announced := pgdata.BinaryFormat
	if format == lake.JSON {
		announced = pgdata.TextFormat
	}
	c.consumed = true
	input, err := c.session.client.CopyIn(announced, len(c.load.Columns))
	if err != nil {
		return err
	}
	c.tx.Unpin()
	size, err := spool.Fill(c.ctx, idleReader{c.session, input})
	if err != nil || format != lake.JSON {
		return err
	}
	tail := make([]byte, min(size, int64(len("\\.\r\n"))))
	if _, err := spool.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}
	if data, marked := bytes.CutSuffix(bytes.TrimRight(tail, "\r\n"), []byte(`\.`)); marked {
		return spool.Truncate(size - int64(len(tail)-len(data)))
	}
	return nil
}

// sendParquet sends a query's rows to the client as one file.
func (x *execution) sendParquet(query *pg.Node) (int64, error) {
	sql, columns, err := x.selectRows(query)
	if err != nil {
		return 0, err
	}
	spool, err := x.tx.Lake.NewSpool()
	if err != nil {
		return 0, err
	}
	defer spool.Remove()
	count, file, err := x.tx.SpoolParquet(x.ctx, sql, columns, spool)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	x.consumed = true // what was sent cannot be taken back
	output, err := x.session.client.CopyOut(pgdata.BinaryFormat, len(columns))
	if err != nil {
		return 0, err
	}
	return count, x.session.atClient(func() error {
		if _, err := io.Copy(output, file); err != nil {
			return err
		}
		return output.Close()
	})
}
