package lake

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/internal/foreign"
	"github.com/dredge/dredge/pgerr"
)

// AddFiles is Load for the files at a path, of which nothing is declared.
func (tx *Tx) AddFiles(ctx context.Context, t *catalog.Table, path string) (int64, int, error) {
	in, err := tx.FindInput(ctx, path, ByName, Dialect{})
	if err != nil {
		return 0, 0, err
	}
	return tx.Load(ctx, t, in, false)
}

// Load copies files into a table, all or none, and returns the numbers of rows and
// data files. The statement must have begun with BeginWrite.
func (tx *Tx) Load(ctx context.Context, t *catalog.Table, in *Input, skipLoaded bool) (int64, int, error) {
	l := &load{tx: tx, table: t, input: in}
	var record catalog.Sources
	files, err := tx.drafting(ctx, t, false, func(ctx context.Context, scratch string) ([]*draft, error) {
		defer l.begin()()
		copies, err := in.copyAll(ctx, tx, scratch, &l.copied)
		if err != nil {
			return nil, err
		}
		if copies, record, err = l.sift(ctx, copies, skipLoaded); err != nil {
			return nil, err
		}
		return l.draftAll(ctx, copies, scratch)
	})
	if err != nil {
		return 0, 0, err
	}
	l.report()
	if len(files) == 0 {
		return 0, 0, nil
	}
	var count int64
	for _, f := range files {
		count += f.Rows
	}
	return count, len(files), tx.AppendSources(ctx, t, files, record)
}

// load turns an input into files of a table.
type load struct {
	tx    *Tx
	table *catalog.Table
	input *Input

	// shapes has the columns of the Parquet files, from before any was mended.
	shapes map[string][]foreign.Column
	// given is the table's columns that some file or folder has.
	given   []catalog.ID
	notices []*pgerr.Error

	copied, rows atomic.Int64
}

const progressEvery = 3 * time.Second

// begin keeps the client informed until end is called. Till then the work is done apart from
// the catalog, where an error of the engine's does not keep the load from looking for its cause.
func (l *load) begin() (end func()) {
	before, stop, stopped := l.tx.Source, make(chan struct{}), make(chan struct{})
	l.tx.Source, l.shapes, l.notices = FilesAlone, map[string][]foreign.Column{}, nil
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
				l.tx.Notify(pgerr.Notice("loading: %d of %d files copied, %d rows read", l.copied.Load(), len(l.input.sources), l.rows.Load()))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		l.tx.Source = before
	}
}

// note keeps a notice for the end. Many files make the same one only once.
func (l *load) note(notice *pgerr.Error) {
	if !slices.ContainsFunc(l.notices, func(n *pgerr.Error) bool { return n.Message == notice.Message }) {
		l.notices = append(l.notices, notice)
	}
}

func (l *load) report() {
	for _, notice := range l.notices {
		l.tx.Notify(notice)
	}
}

// sift finds the sources that the table has had before. It returns those to load, and their record.
func (l *load) sift(ctx context.Context, copies []*sourceCopy, skip bool) ([]*sourceCopy, catalog.Sources, error) {
	digests := func() (all []string) {
		for _, c := range copies {
			all = append(all, c.digest)
		}
		return all
	}
	loaded, err := l.tx.Loaded(ctx, l.table, digests())
	if err != nil {
		return nil, catalog.Sources{}, err
	}
	again := slices.DeleteFunc(slices.Clone(copies), func(c *sourceCopy) bool { return !loaded[c.digest] })
	if len(again) > 0 {
		which := fmt.Sprintf("%q", again[0].name)
		if len(again) > 1 {
			which += fmt.Sprintf(" and %d more", len(again)-1)
		}
		if skip {
			l.note(pgerr.Notice("passed over %s, which %s has had before", which, l.table))
			copies = slices.DeleteFunc(copies, func(c *sourceCopy) bool { return loaded[c.digest] })
		} else {
			l.note(pgerr.Warning("loaded %s again, which %s has had before", which, l.table).
				WithHint("metastore.add_files passes over such files with skip_loaded => true."))
		}
	}
	return copies, catalog.Sources{Digests: digests(), Once: skip}, nil
}

func (l *load) draftAll(ctx context.Context, copies []*sourceCopy, scratch string) (drafts []*draft, err error) {
	alike := func(i int) [3]string {
		c := copies[i]
		if c.format != Parquet { // each has a dialect of its own
			return [3]string{c.local}
		}
		return [3]string{c.footer.schema, c.footer.quirk, duck.Join(c.keys(), func(k folderKey) string { return fmt.Sprint(k.column, k.found) })}
	}
	for _, indexes := range groupBy(len(copies), alike) {
		var made []*draft
		if group := pick(copies, indexes); group[0].format == Parquet {
			made, err = l.draftParquet(ctx, group, scratch)
			err = l.blame(ctx, group, scratch, err)
		} else {
			made, err = l.draftText(ctx, group[0], scratch)
			err = group[0].failure(err)
		}
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, made...)
	}
	return drafts, nil
}

// blame finds the file that made a group fail, if one did, by halving the group.
func (l *load) blame(ctx context.Context, group []*sourceCopy, scratch string, err error) error {
	for err != nil && len(group) > 1 && ctx.Err() == nil {
		half := len(group) / 2
		if _, halfErr := l.draftParquet(ctx, group[:half], scratch); halfErr != nil {
			group, err = group[:half], halfErr
		} else {
			group = group[half:]
		}
	}
	return group[0].failure(err)
}

// rewrite writes the rows of some sources anew. Values has an expression on from, which also
// has FileColumn, for each column that they have.
func (l *load) rewrite(ctx context.Context, group []*sourceCopy, values map[catalog.ID]string, from, scratch string) ([]*draft, error) {
	fromFolders, err := l.folderValues(group, values)
	if err != nil {
		return nil, err
	}
	list := duck.Join(l.table.Columns, func(c catalog.Column) string {
		value, ok := values[c.ID]
		if !ok {
			value, ok = fromFolders[c.ID]
		}
		if !ok {
			return duck.Cast("NULL", c.Type) + " AS " + duck.Ident(c.Name)
		}
		l.give(c.ID)
		return value + " AS " + duck.Ident(c.Name)
	})
	if scratch, err = os.MkdirTemp(scratch, "rows"); err != nil {
		return nil, err
	}
	source := rows{query: "SELECT " + list + ", " + FileColumn + " FROM " + from}
	if len(group) > 1 {
		source.apart = FileColumn
	}
	return l.tx.draftRows(ctx, l.table, source, scratch)
}

func (l *load) give(column catalog.ID) {
	if !slices.Contains(l.given, column) {
		l.given = append(l.given, column)
	}
}

func columnLike(t *catalog.Table, name string) (catalog.Column, bool) {
	i := indexLike(t.Columns, name)
	if i < 0 {
		return catalog.Column{}, false
	}
	return t.Columns[i], true
}

func noSuchColumn(t *catalog.Table, name string) *pgerr.Error {
	return pgerr.New(pgerr.UndefinedColumn, "table %s has no column %q", t, name).
		WithDetail("Its columns are %s.", duck.Join(t.Columns, func(c catalog.Column) string { return c.Name })).
		WithHint("Add the column with metastore.add_column.")
}

// folderValues returns an expression for each column that the files of a group lack
// and their folders name. A column in the file itself wins.
func (l *load) folderValues(group []*sourceCopy, inFile map[catalog.ID]string) (map[catalog.ID]string, error) {
	items := map[catalog.ID]string{}
	for position, key := range group[0].keys() {
		c, ok := columnLike(l.table, key.column)
		if !ok && key.found {
			return nil, noSuchColumn(l.table, key.column)
		}
		if _, has := inFile[c.ID]; !ok || has {
			continue
		}
		values := make([]*string, len(group))
		for i, s := range group {
			values[i] = s.keys()[position].value
			if values[i] == nil || l.tx.Texts == nil {
				continue
			}
			exact, err := l.tx.Texts.Value(*values[i], c.Type, l.input.dialect)
			if err != nil {
				return nil, prefixed(err, fmt.Sprintf("the folder's value for column %q: ", c.Name))
			}
			values[i] = &exact
		}
		items[c.ID] = duck.Cast(fmt.Sprintf("[%s][%s + 1]", duck.Join(values, duck.QuoteOptional), FileColumn), c.Type)
	}
	return items, nil
}

func prefixed(err error, prefix string) *pgerr.Error {
	failure := *pgerr.From(err)
	failure.Message = strings.ToValidUTF8(prefix, "?") + failure.Message
	return &failure
}
