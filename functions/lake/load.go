package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// AddFiles copies Parquet files into a table, all or none, and returns the
// numbers of rows and data files. The statement must have begun with BeginWrite.
func (tx *Tx) AddFiles(ctx context.Context, t *catalog.Table, path string) (int64, int, error) {
	sources, err := tx.findSources(ctx, path)
	if err != nil {
		return 0, 0, err
	}
	files, err := tx.drafting(ctx, t, false, func(ctx context.Context, scratch string) ([]*draft, error) {
		l := &load{tx: tx, table: t, scratch: scratch, sources: sources}
		return l.run(ctx)
	})
	if err != nil {
		return 0, 0, err
	}
	count, err := tx.appendFiles(ctx, t, files)
	return count, len(files), err
}

// load is one call of AddFiles. It works on copies, so that a source that
// changes meanwhile cannot differ from what was checked.
type load struct {
	tx      *Tx
	table   *catalog.Table
	scratch string
	sources []source
	copies  []*draft // one for each source
}

func (l *load) run(ctx context.Context) (drafts []*draft, err error) {
	l.copies = make([]*draft, len(l.sources))
	err = InParallel(ctx, len(l.sources), func(i int) error {
		l.copies[i] = &draft{local: filepath.Join(l.scratch, fmt.Sprintf("source-%d.parquet", i))}
		if err := l.sources[i].copyTo(ctx, l.copies[i]); err != nil {
			return l.sources[i].failure(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	alike := func(i int) [3]string {
		keys := duck.Join(l.sources[i].keys(), func(k folderKey) string { return fmt.Sprint(k.column, k.found) })
		return [3]string{l.copies[i].footer.schema, l.copies[i].footer.quirk, keys}
	}
	for _, group := range groupBy(len(l.copies), alike) {
		made, err := l.draftGroup(ctx, group)
		if err != nil {
			return nil, l.blame(ctx, group, err)
		}
		drafts = append(drafts, made...)
	}
	return drafts, nil
}

// openSource opens a source that is a regular file. It does not wait for a pipe's writer.
func openSource(path string) (*os.File, int64, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file")
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (s source) copyTo(ctx context.Context, d *draft) error {
	path, release, err := s.local(ctx)
	if err != nil {
		return err
	}
	defer release()
	from, _, err := openSource(path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(d.local, os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	if d.Size, d.Checksum, err = Checksum(to, from); err == nil {
		d.footer, err = readFooter(to, d.Size)
	}
	return errors.Join(err, to.Close())
}

// blame finds the file that made a group fail, by halving the group.
func (l *load) blame(ctx context.Context, group []int, err error) error {
	// An error inside the engine's transaction aborts it, so the search needs another.
	searcher, openErr := l.tx.Lake.NewTx("a load")
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	defer searcher.Close()
	searcher.Conditions = l.tx.Conditions
	l.tx = searcher
	for len(group) > 1 && ctx.Err() == nil {
		half := len(group) / 2
		if _, halfErr := l.draftGroup(ctx, group[:half]); halfErr != nil {
			group, err = group[:half], halfErr
		} else {
			group = group[half:]
		}
	}
	cause := *pgerr.From(err)
	cause.Message = strings.ReplaceAll(cause.Message, l.copies[group[0]].local, l.sources[group[0]].name)
	return l.sources[group[0]].failure(&cause)
}

// draftGroup returns the data files for some sources that have the same columns.
// They are the copies themselves, unless they must be split into partitions, given the
// columns that their folders name, or have their timestamps put into microseconds.
func (l *load) draftGroup(ctx context.Context, group []int) ([]*draft, error) {
	copies := pick(l.copies, group)
	columns, fine, err := l.tx.describeFile(ctx, copies[0].local)
	if err == nil {
		err = l.tx.checkWhole(ctx, localPaths(copies), fine)
	}
	if err != nil {
		return nil, err
	}
	layout, err := matchColumns(l.table, columns, fine)
	if err != nil {
		return nil, err
	}
	layout.Quirk = copies[0].footer.quirk
	fromFolders, err := l.folderColumns(group, layout)
	if err != nil {
		return nil, err
	}
	for _, d := range copies {
		d.Layout, d.Stats = layout, nil // blame may be trying it a second time
	}
	if len(l.table.Partition) == 0 && len(fromFolders) == 0 && !copies[0].footer.millis {
		if copies = withRows(copies); len(copies) == 0 {
			return nil, nil
		}
		return copies, l.tx.inspect(ctx, l.table, copies)
	}
	query := "SELECT *"
	if len(fromFolders) > 0 {
		query += " REPLACE (" + strings.Join(fromFolders, ", ") + ")"
	}
	query += " FROM (" + selectFrom(localPaths(copies), layout, l.table.Columns, ", file_index::BIGINT AS "+FileColumn) + ")"
	scratch, err := os.MkdirTemp(l.scratch, "split")
	if err != nil {
		return nil, err
	}
	return l.tx.draftRows(ctx, l.table, rows{query: query, apart: FileColumn}, scratch)
}

func columnLike(t *catalog.Table, name string) (catalog.Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c catalog.Column) bool { return foldCase(c.Name) == foldCase(name) })
	if i < 0 {
		return catalog.Column{}, false
	}
	return t.Columns[i], true
}

func noSuchColumn(t *catalog.Table, name string) error {
	return pgerr.New(pgerr.UndefinedColumn, "table %s has no column %q", t, name).
		WithDetail("Its columns are %s.", duck.Join(t.Columns, func(c catalog.Column) string { return c.Name })).
		WithHint("Add the column with metastore.add_column.")
}

// matchColumns maps a file's columns to a table's, by name.
func matchColumns(t *catalog.Table, columns []pgdata.Column, fine []finer) (*catalog.Layout, error) {
	layout := &catalog.Layout{Foreign: true}
	for _, from := range columns {
		to, ok := columnLike(t, from.Name)
		switch {
		case from.Name == OriginColumn: // of a file from another table, which means nothing here
		case !ok:
			return nil, noSuchColumn(t, from.Name)
		case !Widens(from.Type, to.Type) && !encodedAs(to.Type, from.Type):
			return nil, pgerr.New(pgerr.DatatypeMismatch, "column %q is %s in the file, but %s in table %s", from.Name, from.Type, to.Type, t).
				WithHint("A load may only widen a type. Change the column's with metastore.change_column_type.")
		}
		field := catalog.Field{Column: to.ID, Name: from.Name, Type: from.Type.String()}
		if slices.ContainsFunc(fine, func(f finer) bool { return f.name == from.Name }) {
			field.Type += " in nanoseconds"
		}
		layout.Fields = append(layout.Fields, field)
	}
	for _, c := range t.Columns {
		if layout.Index(c.ID) < 0 {
			layout.Absent = append(layout.Absent, c.ID)
		}
	}
	return layout, nil
}

// encodedAs reports whether a column is stored as text, and a file has it so.
func encodedAs(column, file pgdata.Type) bool {
	return file.Kind == pgdata.Text && storedType(column).Equal(file)
}

// folderColumns returns, as items of a select list, the columns that the files of
// a group lack and their folders name. A column in the file itself wins.
func (l *load) folderColumns(group []int, layout *catalog.Layout) ([]string, error) {
	items := map[catalog.ID]string{}
	for position, key := range l.sources[group[0]].keys() {
		c, ok := columnLike(l.table, key.column)
		if !ok && key.found {
			return nil, noSuchColumn(l.table, key.column)
		}
		if !ok || layout.Index(c.ID) >= 0 {
			continue
		}
		values := make([]*string, len(group))
		for i, index := range group {
			values[i] = l.sources[index].keys()[position].value
			// The engine would round 1.5 to fit an integer.
			if v := values[i]; v != nil && c.Type.Kind.Integer() && strings.ContainsAny(*v, ".eE") {
				return nil, pgerr.New(pgerr.InvalidTextRepresentation, "folder value %s is not an integer", strconv.Quote(*v))
			}
		}
		value := fmt.Sprintf("[%s][%s + 1]", duck.Join(values, duck.QuoteOptional), FileColumn)
		items[c.ID] = duck.Cast(value, c.Type) + " AS " + duck.Ident(c.Name)
	}
	var list []string
	for _, c := range l.table.Columns {
		if item, ok := items[c.ID]; ok {
			list = append(list, item)
		}
	}
	return list, nil
}
