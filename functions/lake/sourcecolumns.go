package lake

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// SourceColumns returns the columns of a table, or of the Parquet files at a path.
func (tx *Tx) SourceColumns(ctx context.Context, tableOrPath string) ([]catalog.Column, error) {
	name, err := ParseName(tableOrPath)
	if err != nil {
		return tx.fileColumns(ctx, tableOrPath)
	}
	object, err := tx.Resolve(ctx, name)
	if pgerr.Is(err, pgerr.UndefinedTable) && (name.Name == "parquet" || tx.Definitions().FolderNamed(tableOrPath) != nil) {
		return tx.fileColumns(ctx, tableOrPath)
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

// fileColumns returns columns that can hold all the files at a path, followed by
// those that their folders name.
func (tx *Tx) fileColumns(ctx context.Context, path string) ([]catalog.Column, error) {
	sources, err := tx.findSources(ctx, path)
	if err != nil {
		return nil, err
	}
	var columns, keys []catalog.Column
	seen := map[string]bool{}
	for _, s := range sources {
		found, err := tx.unseenColumns(ctx, s, seen)
		if err != nil {
			return nil, s.failure(err)
		}
		for _, c := range found {
			if c.Name != OriginColumn && !include(&columns, c) {
				return nil, s.failure(pgerr.New(pgerr.DatatypeMismatch, "column %q is %s, which does not fit the other files", c.Name, c.Type))
			}
		}
		for _, key := range s.keys() {
			if c := (pgdata.Column{Name: key.column, Type: folderType(key.value)}); key.found && !include(&keys, c) {
				keys[indexLike(keys, c.Name)].Type = pgdata.Text.Type()
			}
		}
	}
	for _, key := range keys {
		if indexLike(columns, key.Name) < 0 {
			columns = append(columns, key)
		}
	}
	return columns, nil
}

// unseenColumns returns a source's columns, unless its schema has been seen.
func (tx *Tx) unseenColumns(ctx context.Context, s source, seen map[string]bool) ([]pgdata.Column, error) {
	path, release, err := s.local(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	file, size, err := openSource(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f, err := readFooter(file, size)
	if err != nil || seen[f.schema] {
		return nil, err
	}
	seen[f.schema] = true
	columns, _, err := tx.describeFile(ctx, path)
	return columns, err
}

func indexLike(columns []catalog.Column, name string) int {
	return slices.IndexFunc(columns, func(c catalog.Column) bool { return foldCase(c.Name) == foldCase(name) })
}

// include adds a column to a list, or widens its namesake. It fails if neither
// of their types holds the other.
func include(columns *[]catalog.Column, c pgdata.Column) bool {
	switch i := indexLike(*columns, c.Name); {
	case i < 0:
		*columns = append(*columns, catalog.Column{Name: c.Name, Type: c.Type})
	case Widens((*columns)[i].Type, c.Type):
		(*columns)[i].Type = c.Type
	default:
		return Widens(c.Type, (*columns)[i].Type)
	}
	return true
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
