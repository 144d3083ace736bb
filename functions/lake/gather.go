package lake

import (
	"context"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/fewrows"
)

// gathered is rows that wait in memory for the other statements of their batch, so
// that a table's share one file.
type gathered struct {
	tables []gatheredRows
	size   int
}

type gatheredRows struct {
	table *catalog.Table
	codec string
	rows  fewrows.Rows
}

// Gathers reports whether Gather can take any rows for a table.
func (tx *Tx) Gathers(t *catalog.Table) bool {
	return t != nil && t.Materialized == nil && len(t.Columns) > 0 && len(t.Partition) == 0 && len(t.Checks) == 0 &&
		fewrows.CoversCodec(tx.compression(t)) &&
		!slices.ContainsFunc(t.Columns, func(c catalog.Column) bool { return !fewrows.CoversType(c.Type) })
}

// GatheringTable returns the table that a name stands for, if it Gathers and the role
// may insert. Unlike Table it opens no view, which would take longer than the statement.
func (tx *Tx) GatheringTable(ctx context.Context, name Name) (*catalog.Table, error) {
	defs, err := tx.Peek(ctx)
	if err != nil {
		return nil, err
	}
	// Whatever else is wrong is left for Table to say.
	if object, _ := tx.find(defs, name); tx.Gathers(object.Table) && defs.Allows(tx.Role, catalog.Insert, object.Table.ID) {
		return object.Table, nil
	}
	return nil, nil
}

// Gather is Append for a few rows that need no engine. They are not taken if they need
// it after all, or break a constraint. Nothing sees them until WriteGathered, which
// must come before anything else is done in the transaction. Commit calls it too.
func (tx *Tx) Gather(ctx context.Context, t *catalog.Table, rows fewrows.Rows) (taken bool, err error) {
	size, codec := rows.Size(), tx.compression(t)
	if rows.Len() == 0 || rows.Len() > fewrows.MaxRows || size > fewrows.MaxBytes || !fewrows.CoversCodec(codec) {
		return false, nil
	}
	for i, c := range t.Columns {
		refused := func(v parquet.Value) bool {
			return v.IsNull() && c.NotNull || !v.IsNull() && !fewrows.Covers(c.Type, v)
		}
		if slices.ContainsFunc(rows[i], refused) {
			return false, nil
		}
	}
	g := &tx.gathered
	same := slices.IndexFunc(g.tables, func(earlier gatheredRows) bool { return earlier.table == t })
	if g.size+size > fewrows.MaxBytes || same >= 0 && g.tables[same].rows.Len()+rows.Len() > fewrows.MaxRows {
		if err := tx.WriteGathered(ctx); err != nil {
			return false, err
		}
		same = -1
	}
	g.size += size
	if same < 0 {
		g.tables = append(g.tables, gatheredRows{t, codec, rows})
		return true, nil
	}
	for i, column := range g.tables[same].rows {
		g.tables[same].rows[i] = append(column, rows[i]...)
	}
	return true, nil
}

// WriteGathered appends the gathered rows to their tables. After an error the
// transaction can only be rolled back.
func (tx *Tx) WriteGathered(ctx context.Context) error {
	tables := tx.gathered.tables
	tx.gathered = gathered{}
	for _, g := range tables {
		files, err := tx.writeFew(ctx, g)
		if err != nil {
			return err
		}
		if _, err := tx.appendFiles(ctx, g.table, files); err != nil {
			return err
		}
	}
	return nil
}

// writeFew is drafting for one small file, which needs no folder of its own and
// cannot fill the disk.
func (tx *Tx) writeFew(ctx context.Context, g gatheredRows) ([]catalog.NewFile, error) {
	store, err := tx.StoreOf(g.table)
	if err != nil {
		return nil, err
	}
	if err := store.CheckOwner(ctx); err != nil {
		return nil, err
	}
	if tx.Lake.reserve.Shares(store.Scratch()) {
		if err := tx.Lake.CheckDisk(); err != nil {
			return nil, err
		}
	}
	d, content, err := g.draft()
	if err != nil {
		return nil, err
	}
	d.local = filepath.Join(store.Scratch(), scratchPrefix+uuid.NewString())
	err = os.WriteFile(d.local, content, 0o666)
	if errors.Is(err, os.ErrNotExist) {
		if err = store.makeScratch(); err == nil {
			err = os.WriteFile(d.local, content, 0o666)
		}
	}
	defer tx.Lake.removeScratch(d.local)
	if err != nil {
		return nil, store.Failure(ctx, err)
	}
	return tx.publish(ctx, g.table, store, []*draft{d})
}

// draft returns the rows as a file, and all that the catalog records of it.
func (g gatheredRows) draft() (*draft, []byte, error) {
	columns := g.table.Columns
	layout, numbered, _ := newLayout(columns, g.codec)
	fields := make([]fewrows.Field, len(columns))
	for i, f := range numbered {
		fields[i] = fewrows.Field{ID: f.ID, Name: f.Name, Type: f.Type}
	}
	content, summaries, err := fewrows.Encode(fields, g.rows, g.codec)
	if err != nil {
		return nil, nil, err
	}
	d := &draft{}
	d.File = catalog.File{Rows: int64(g.rows.Len()), Size: int64(len(content)), Checksum: crc32.ChecksumIEEE(content), Layout: layout}
	d.Stats = make([]catalog.ColumnStats, len(columns))
	for i, s := range summaries {
		d.Stats[i] = catalog.ColumnStats{Size: s.Size, Values: d.Rows - s.Nulls, Nulls: s.Nulls, Min: s.Min, Max: s.Max}
		d.Stats[i].Shorten(columns[i].Type)
	}
	return d, content, nil
}
