package lake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
)

// Edit is the rows that a statement takes from a table, and those that it gives it.
// Each field is a staged table, a parenthesised query of such tables, or empty for
// no rows. No row of the table is named twice.
type Edit struct {
	// Deleted names rows that go, by FileColumn and RowColumn.
	Deleted string
	// Updated names rows in the same way, and has the table's columns for the rows
	// that take their places and their origins.
	Updated string
	// Inserted has the table's columns for new rows.
	Inserted string
}

// EditRows is how DELETE, UPDATE and MERGE change a table. It rewrites the files that
// hold a row which goes, and just drops one that loses all its rows.
func (tx *Tx) EditRows(ctx context.Context, t *catalog.Table, e Edit) error {
	if e.Updated != "" {
		// New rows are checked in their files, but these go among rows that need no check.
		if err := tx.checkRows(ctx, tx.Conn(), t, e.Updated); err != nil {
			return err
		}
	}
	if e.Deleted != "" || e.Updated != "" {
		if err := tx.copyOnWrite(ctx, t, e); err != nil {
			return err
		}
	}
	if e.Inserted == "" {
		return nil
	}
	_, err := tx.Append(ctx, t, "FROM "+e.Inserted)
	return err
}

// DeleteRows is EditRows with only Deleted.
func (tx *Tx) DeleteRows(ctx context.Context, t *catalog.Table, matched string) error {
	return tx.EditRows(ctx, t, Edit{Deleted: matched})
}

// UpdateRows is EditRows with only Updated.
func (tx *Tx) UpdateRows(ctx context.Context, t *catalog.Table, matched string) error {
	return tx.EditRows(ctx, t, Edit{Updated: matched})
}

func (tx *Tx) copyOnWrite(ctx context.Context, t *catalog.Table, e Edit) error {
	all, surviving, err := tx.touched(ctx, t, e)
	if err != nil {
		return err
	}
	files, err := tx.rewrite(ctx, t, surviving, func(scan string) rows { return rows{query: e.appliedTo(t, scan), apart: FileColumn} })
	if err != nil {
		return err
	}
	if e.Updated == "" {
		return tx.replace(ctx, t, catalog.Deleted, all, files)
	}
	return tx.replace(ctx, t, catalog.Updated, all, files)
}

// touched returns the files that hold a row which goes, and those of them of which
// something stays.
func (tx *Tx) touched(ctx context.Context, t *catalog.Table, e Edit) (all, surviving []catalog.File, err error) {
	var named []string
	if e.Deleted != "" {
		named = append(named, "SELECT "+FileColumn+", 1 FROM "+e.Deleted)
	}
	if e.Updated != "" {
		named = append(named, "SELECT "+FileColumn+", 0 FROM "+e.Updated)
	}
	lost := map[catalog.FileID]int64{}
	query := "SELECT file, sum(lost)::BIGINT FROM (" + strings.Join(named, " UNION ALL ") + ") AS named(file, lost) GROUP BY file"
	err = tx.Conn().Each(ctx, query, func(r duck.Row) error {
		lost[catalog.FileID(r.Int(0))] = r.Int(1)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if all, err = tx.FilesOf(ctx, t, slices.Collect(maps.Keys(lost))); err == nil && len(all) < len(lost) {
		err = ErrRunAgain
	}
	return all, slices.DeleteFunc(slices.Clone(all), func(f catalog.File) bool { return lost[f.ID] == f.Rows }), err
}

// appliedTo returns a query for what becomes of the rows of a scan.
func (e Edit) appliedTo(t *catalog.Table, scan string) string {
	place := "USING (" + FileColumn + ", " + RowColumn + ")"
	from := scan + " s"
	if e.Deleted != "" {
		from += " ANTI JOIN " + e.Deleted + " d " + place
	}
	if e.Updated == "" {
		return "SELECT s.* FROM " + from
	}
	columns := duck.Join(t.Columns, func(c catalog.Column) string {
		return fmt.Sprintf("CASE WHEN u.%[1]s IS NULL THEN s.%[2]s ELSE u.%[2]s END AS %[2]s", RowColumn, duck.Ident(c.Name))
	})
	return fmt.Sprintf("SELECT %s, s.%s, s.%s FROM %s LEFT JOIN %s u %s", columns, OriginColumn, FileColumn, from, e.Updated, place)
}
