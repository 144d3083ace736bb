package lake

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// TableSpec describes a new lake table.
type TableSpec struct {
	Name    Name
	Storage string
	Columns []catalog.Column // without ids
	// Its partition keys are the columns in PartitionBy, and then PartitionTerms.
	PartitionBy    []string
	PartitionTerms []PartitionTerm
	// Query, if set, gives its first rows, with its columns by name.
	Query string
}

// CreateTable makes a lake table, and returns the number of its rows. The
// statement must have begun with BeginWrite.
func (tx *Tx) CreateTable(ctx context.Context, spec TableSpec) (int64, error) {
	t, err := tx.newTable(ctx, spec)
	if err != nil {
		return 0, err
	}
	var files []catalog.NewFile
	if spec.Query != "" {
		if files, err = tx.write(ctx, t, rows{query: spec.Query}); err != nil {
			return 0, err
		}
	}
	if err := tx.Lock(ctx); err != nil {
		return 0, err
	}
	if schema, err := tx.Vacancy(ctx, spec.Name); err != nil {
		return 0, err
	} else if schema.ID != t.Schema || tx.Definitions().Storage(t.Storage) == nil {
		return 0, ErrRunAgain
	}
	if err := tx.Tx.CreateTable(ctx, t); err != nil {
		return 0, err
	}
	if err := tx.own(ctx, t.ID); err != nil {
		return 0, err
	}
	return tx.appendFiles(ctx, t, files)
}

func (tx *Tx) newTable(ctx context.Context, spec TableSpec) (*catalog.Table, error) {
	schema, err := tx.Vacancy(ctx, spec.Name)
	if err != nil {
		return nil, err
	}
	s, err := tx.Storage(spec.Storage)
	if err != nil {
		return nil, err
	}
	t := &catalog.Table{
		ID: tx.Lake.Catalog.NewID(), UUID: uuid.NewString(), Schema: schema.ID, SchemaName: schema.Name,
		Name: spec.Name.Name, Storage: s.ID,
	}
	t.Path = storage.Escape(schema.Name) + "/" + storage.Escape(t.Name) + "-" + t.UUID[:8]
	if tx.InDropFolder(s, t.Path) {
		return nil, pgerr.New(pgerr.InvalidParameterValue, "the folder of table %s would lie in a drop folder", t).
			WithHint("Use another schema or storage.")
	}
	if t.Columns, err = tx.NewColumns(nil, spec.Columns); err != nil {
		return nil, err
	}
	var terms []PartitionTerm
	for _, name := range spec.PartitionBy {
		terms = append(terms, PartitionTerm{Column: name})
	}
	keys, err := partitionKeys(t, append(terms, spec.PartitionTerms...))
	if err != nil {
		return nil, err
	}
	if len(keys) > 0 {
		t.UsePartitioning(catalog.Partitioning{ID: tx.Lake.Catalog.NewID(), Keys: keys})
	}
	return t, nil
}

// maxColumns is PostgreSQL's limit.
const maxColumns = 1600

// NewColumns checks columns that are to follow some existing ones, and gives
// them ids.
func (tx *Tx) NewColumns(existing, added []catalog.Column) ([]catalog.Column, error) {
	all := slices.Clone(existing)
	for _, c := range added {
		if err := CheckColumnName(all, c.Name); err != nil {
			return nil, err
		}
		c.ID, c.Type = tx.Lake.Catalog.NewID(), ColumnType(c.Type)
		all = append(all, c)
	}
	switch {
	case len(all) == 0:
		return nil, pgerr.Unsupported("a table without columns")
	case len(all) > maxColumns:
		return nil, pgerr.New(pgerr.TooManyColumns, "tables can have at most %d columns", maxColumns)
	}
	return all[len(existing):], nil
}

// CheckColumnName fails unless a column may have a name beside some others.
func CheckColumnName(others []catalog.Column, name string) error {
	switch i := indexLike(others, name); {
	case i >= 0 && others[i].Name == name:
		return pgerr.New(pgerr.DuplicateColumn, "column %q already exists", name)
	case i >= 0:
		return pgerr.Unsupported("a column %q beside a column %q, which differs only in case,", name, others[i].Name)
	case strings.HasPrefix(foldCase(name), hiddenPrefix):
		return pgerr.New(pgerr.ReservedName, "column name %q is reserved", name).
			WithDetail("Names that begin with %s are Dredge's own.", hiddenPrefix)
	}
	return checkName("column", name)
}
