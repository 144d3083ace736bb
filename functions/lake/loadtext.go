package lake

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Dialect is what a user has declared of a CSV or JSON file. The rest is found out.
type Dialect struct {
	Delimiter, Encoding string
	// Null is a further way to write NULL in CSV, beside nothing.
	Null   string
	Header *bool
	// SkipLines is the number of lines above the header or the first row, or zero if it is not declared.
	SkipLines    int
	DecimalComma bool
	// DateOrder overrules the session's DateStyle.
	DateOrder datetime.Order
}

// Declare sets an option, as COPY or a function names it.
func (d *Dialect) Declare(name, value string) error {
	flag, isFlag := pgdata.ParseBool(value)
	switch name {
	case "delimiter":
		if value == "" || len(value) > 4 || strings.ContainsAny(value, "\n\r\"") {
			return pgerr.New(pgerr.InvalidParameterValue, "the delimiter must have 1 to 4 bytes, and no quote or end of a line")
		}
		d.Delimiter = value
	case "skip_lines":
		lines, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return pgerr.New(pgerr.InvalidParameterValue, "skip_lines must be a number of lines")
		}
		d.SkipLines = int(lines)
	case "encoding":
		d.Encoding = value
	case "null", "null_string":
		d.Null = value
	case "date_order":
		if d.DateOrder = datetime.OrderNamed(value); d.DateOrder == datetime.NoOrder {
			return pgerr.New(pgerr.InvalidParameterValue, "date_order must be DMY, MDY or YMD")
		}
	case "header", "decimal_comma":
		switch {
		case !isFlag:
			return pgerr.New(pgerr.SyntaxError, "%s requires a Boolean value", name)
		case name == "header":
			d.Header = &flag
		default:
			d.DecimalComma = flag
		}
	default:
		return pgerr.New(pgerr.SyntaxError, "option %q not recognized", name).
			WithHint("The options of this format are DELIMITER, HEADER, SKIP_LINES, ENCODING, NULL, DECIMAL_COMMA and DATE_ORDER.")
	}
	return nil
}

// Texts reads values that are written as text, as a session's COPY does, but exactly.
type Texts interface {
	// Decode copies text in some encoding as UTF-8.
	Decode(to io.Writer, from io.Reader, encoding string) error
	// Open finds the dialect and the columns of a file that Decode has written. Unless
	// guessTypes is set, they are all text.
	Open(ctx context.Context, conn *duck.Conn, path string, format Format, d Dialect, guessTypes bool) (TextFile, error)
	// Value returns a value as text that the engine casts to its type.
	Value(text string, t pgdata.Type, d Dialect) (string, error)
}

// TextFile is a CSV or JSON file, which must be closed.
type TextFile interface {
	// Columns is empty for an empty file. Named is false if the file has no header.
	Columns() (columns []pgdata.Column, named bool)
	// Query returns a query for its rows, with each column converted to a type, and counts them as they are read.
	// Nil is for a column that must be empty.
	Query(types []*pgdata.Type, read *atomic.Int64) string
	// Explain gives the query's error its row, column and hint.
	Explain(ctx context.Context, err error) error
	// Notices tell what was guessed, and what was odd about the rows that were read.
	Notices() []*pgerr.Error
	Close()
}

// unnamed matches the engine's name for a column whose header is empty.
var unnamed = regexp.MustCompile(`^column[0-9]+$`)

func (l *load) draftText(ctx context.Context, c *sourceCopy, scratch string) ([]*draft, error) {
	conn, err := l.tx.writer()
	if err != nil {
		return nil, err
	}
	file, err := l.openText(ctx, conn, c)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	targets, err := l.targetsOf(file, c.format)
	if err != nil || len(targets) == 0 {
		return nil, err
	}
	types, aliases, values := make([]*pgdata.Type, len(targets)), make([]string, len(targets)), map[catalog.ID]string{}
	for i, target := range targets {
		aliases[i] = fieldAlias(i)
		if target == nil {
			continue
		}
		if _, twice := values[target.ID]; twice {
			return nil, pgerr.New(pgerr.DuplicateColumn, "column %q specified more than once", target.Name)
		}
		types[i], values[target.ID] = &target.Type, aliases[i]
	}
	from := "(SELECT *, 0 AS " + FileColumn + " FROM (" + file.Query(types, &l.rows) + ") AS fields(" + duck.Join(aliases, duck.Ident) + "))"
	drafts, err := l.rewrite(ctx, []*sourceCopy{c}, values, from, scratch)
	if err != nil {
		return nil, file.Explain(ctx, err)
	}
	for _, notice := range file.Notices() {
		l.note(notice)
	}
	l.tx.Lake.removeScratch(c.local)
	return drafts, nil
}

// openText opens a copy. The engine takes a header such as name,2023,2024 for a row, since it
// has the types of one. But a first row that names columns of the table, and nothing else, is the header.
func (l *load) openText(ctx context.Context, conn *duck.Conn, c *sourceCopy) (TextFile, error) {
	dialect := l.input.dialect
	file, err := l.tx.Texts.Open(ctx, conn, c.local, c.format, dialect, false)
	if err != nil {
		return nil, err
	}
	if columns, named := file.Columns(); named || len(columns) == 0 || dialect.Header != nil {
		return file, nil
	}
	dialect.Header = new(true)
	headed, err := l.tx.Texts.Open(ctx, conn, c.local, c.format, dialect, false)
	if err != nil {
		file.Close()
		return nil, err
	}
	names, _ := headed.Columns()
	if slices.ContainsFunc(names, func(c pgdata.Column) bool {
		return unnamed.MatchString(c.Name) || indexLike(l.table.Columns, c.Name) < 0
	}) {
		headed.Close()
		return file, nil
	}
	file.Close()
	l.note(pgerr.Notice("guessed that the CSV has a header, since its first row names columns of %s", l.table))
	return headed, nil
}

// targetsOf returns the table's column for each of a file's, or nil for one without a name.
// They match by name, or if the file has no header, by position.
func (l *load) targetsOf(file TextFile, format Format) ([]*catalog.Column, error) {
	columns, named := file.Columns()
	t, targets := l.table, make([]*catalog.Column, len(columns))
	for i, c := range columns {
		switch at := indexLike(t.Columns, c.Name); {
		case at >= 0:
			targets[i] = &t.Columns[at]
		case !named && len(columns) == len(t.Columns):
			targets[i] = &t.Columns[i]
		case !named:
			return nil, pgerr.New(pgerr.DatatypeMismatch, "it has %d columns and no header, but table %s has %d", len(columns), t, len(t.Columns)).
				WithHint("If its first row has the names of the columns, declare that: header => true, or in COPY, HEADER.")
		case format == CSV && !unnamed.MatchString(c.Name):
			return nil, noSuchColumn(t, c.Name).WithHint("Add the column with metastore.add_column, or declare the file's delimiter, skip_lines for a title, or that it has no header.")
		case format != CSV:
			return nil, noSuchColumn(t, c.Name)
		}
	}
	return targets, nil
}
