package lake

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/internal/foreign"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// SourceColumns returns the columns of a table, or of the files at a path.
func (tx *Tx) SourceColumns(ctx context.Context, tableOrPath string) ([]catalog.Column, error) {
	return tx.DeclaredColumns(ctx, tableOrPath, Dialect{})
}

// DeclaredColumns is SourceColumns for files of which something is declared.
func (tx *Tx) DeclaredColumns(ctx context.Context, tableOrPath string, dialect Dialect) ([]catalog.Column, error) {
	ofFiles := func() ([]catalog.Column, error) {
		in, err := tx.FindInput(ctx, tableOrPath, ByName, dialect)
		if err != nil {
			return nil, err
		}
		columns, guessed, err := tx.InputColumns(ctx, in)
		if guessed {
			tx.Notify(pgerr.Notice("guessed the columns %s", duck.Join(columns, func(c catalog.Column) string {
				return catalog.QuoteName(c.Name) + " " + c.Type.SQLName()
			})))
		}
		return columns, err
	}
	name, err := ParseName(tableOrPath)
	if err != nil {
		return ofFiles()
	}
	object, err := tx.Resolve(ctx, name)
	isPath := name.Name == "parquet" || formatOfName(tableOrPath) != Parquet || tx.Definitions().FolderNamed(tableOrPath) != nil
	if pgerr.Is(err, pgerr.UndefinedTable) && isPath {
		return ofFiles()
	}
	if err != nil {
		return nil, err
	}
	var columns []catalog.Column
	for _, c := range object.Columns() {
		columns = append(columns, catalog.Column{Name: c.Name, Type: c.Type, NotNull: c.NotNull})
	}
	return columns, tx.Require(catalog.Select, object)
}

// InputColumns returns columns that can hold all the files, followed by those that their
// folders name, and whether any type is a guess.
func (tx *Tx) InputColumns(ctx context.Context, in *Input) (columns []catalog.Column, guessed bool, err error) {
	conn, err := tx.Conn().Apart()
	if err != nil {
		return nil, false, err
	}
	var keys []catalog.Column
	seen := map[string]bool{}
	for _, s := range in.sources {
		found, isText, err := tx.unseenColumns(ctx, conn, in, s, seen)
		if err != nil {
			return nil, false, err
		}
		guessed = guessed || isText
		for _, c := range found {
			switch {
			case include(&columns, c):
			case isText:
				columns[indexLike(columns, c.Name)].Type = pgdata.Text.Type()
			default:
				return nil, false, s.failure(pgerr.New(pgerr.DatatypeMismatch, "column %q is %s, which does not fit the other files", c.Name, c.Type))
			}
		}
		for _, key := range s.keys() {
			if c := (pgdata.Column{Name: key.column, Type: folderType(key.value)}); key.found && !include(&keys, c) {
				keys[indexLike(keys, c.Name)].Type = pgdata.Text.Type()
			}
		}
	}
	if len(columns) == 0 {
		return nil, false, in.sources[0].failure(pgerr.New(pgerr.DataException, "it has no columns"))
	}
	for _, key := range keys {
		if indexLike(columns, key.Name) < 0 {
			columns = append(columns, key)
		}
	}
	for i, c := range columns {
		columns[i].Type = ColumnType(c.Type)
	}
	return columns, guessed, nil
}

// unseenColumns returns a source's columns, unless it is a Parquet file whose schema has been seen.
func (tx *Tx) unseenColumns(ctx context.Context, conn *duck.Conn, in *Input, s source, seen map[string]bool) (columns []pgdata.Column, isText bool, err error) {
	file, err := s.open(ctx)
	if err != nil {
		return nil, false, s.failure(err)
	}
	defer file.release()
	if in.formatOf(s, file) != Parquet {
		columns, err = tx.guessColumns(ctx, conn, in, s)
		return columns, true, err
	}
	meta, err := foreign.ReadFooter(file, file.before.Size())
	if err != nil {
		return nil, false, s.failure(err)
	}
	shape := meta.Shape()
	if seen[shape] {
		return nil, false, nil
	}
	seen[shape] = true
	var all []foreign.Column
	if s.disk == nil {
		if all, err = meta.Columns(ctx, conn, file.Name()); err != nil {
			return nil, false, s.failure(err)
		}
	} else { // the engine would follow a link
		err = tx.withCopy(ctx, in, s, func(ctx context.Context, c *sourceCopy) (err error) {
			all, err = parquetColumns(ctx, conn, c.local)
			return err
		})
	}
	for _, c := range all {
		if c.Name != OriginColumn && !c.IsIndex() {
			columns = append(columns, c.Column)
		}
	}
	return columns, false, err
}

func (tx *Tx) guessColumns(ctx context.Context, conn *duck.Conn, in *Input, s source) (columns []pgdata.Column, err error) {
	err = tx.withCopy(ctx, in, s, func(ctx context.Context, c *sourceCopy) error {
		file, err := tx.Texts.Open(ctx, conn, c.local, c.format, in.dialect, true)
		if err != nil {
			return err
		}
		defer file.Close()
		columns, _ = file.Columns()
		return nil
	})
	return columns, err
}

// withCopy has work read a copy of a source, which it then removes.
func (tx *Tx) withCopy(ctx context.Context, in *Input, s source, work func(context.Context, *sourceCopy) error) error {
	c := &sourceCopy{source: s}
	remove, err := tx.Lake.inSpill(ctx, func(ctx context.Context, dir string) error {
		c.local = filepath.Join(dir, "source")
		if err := in.copy(ctx, tx, c); err != nil {
			return err
		}
		return work(ctx, c)
	})
	if err != nil {
		return c.failure(err)
	}
	remove()
	return nil
}

func indexLike(columns []catalog.Column, name string) int {
	return slices.IndexFunc(columns, func(c catalog.Column) bool { return foldCase(c.Name) == foldCase(name) })
}

// include adds a column to a list, or widens its namesake. It fails if no type suits both.
func include(columns *[]catalog.Column, c pgdata.Column) bool {
	i := indexLike(*columns, c.Name)
	if i < 0 {
		*columns = append(*columns, catalog.Column{Name: c.Name, Type: c.Type})
		return true
	}
	both, ok := typeForBoth((*columns)[i].Type, c.Type)
	if ok {
		(*columns)[i].Type = both
	}
	return ok
}

func typeForBoth(a, b pgdata.Type) (pgdata.Type, bool) {
	// A writer that goes by a file's own values gives these to one column. The load checks each value.
	drifts := func(from, to pgdata.Type) bool {
		return from.Kind.Integer() && to.Kind == pgdata.Float64 || Widens(from, pgdata.Timestamp.Type()) && to.Kind == pgdata.TimestampNS
	}
	switch {
	case Widens(a, b) || drifts(a, b):
		return b, true
	case Widens(b, a) || drifts(b, a):
		return a, true
	case !a.Nested() || a.Kind != b.Kind:
		return a, false
	}
	a.Fields = slices.Clone(a.Fields)
	for i, field := range b.Fields {
		if a.Kind == pgdata.Struct {
			i = slices.IndexFunc(a.Fields, func(f pgdata.Field) bool { return foldCase(f.Name) == foldCase(field.Name) })
		}
		if i < 0 {
			a.Fields = append(a.Fields, field)
			continue
		}
		both, ok := typeForBoth(a.Fields[i].Type, field.Type)
		if !ok {
			return a, false
		}
		a.Fields[i].Type = both
	}
	return a, true
}

// folderType returns a type that gives a folder's value back exactly, so that
// 007 stays text.
func folderType(value *string) pgdata.Type {
	if value == nil {
		return pgdata.Null.Type()
	}
	if n, err := strconv.ParseInt(*value, 10, 64); err == nil && strconv.FormatInt(n, 10) == *value {
		return pgdata.Int64.Type()
	}
	if _, err := time.Parse(time.DateOnly, *value); err == nil && !strings.HasPrefix(*value, "0000") {
		return pgdata.Date.Type()
	}
	return pgdata.Text.Type()
}
