package redo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgdata"
)

// firstOwnRow is the rowid from which DuckDB numbers the rows that a transaction
// has added and not yet committed. An update of a heap table always deletes and
// inserts, so a table's changes are just such rows, and committed rows removed.
const firstOwnRow = 36028797018960000

// OwnRows returns a condition for the rows that the transaction has added or updated, in a
// table with an alias and without a column named rowid.
func OwnRows(alias string) string { return fmt.Sprint(alias, ".rowid >= ", firstOwnRow) }

// table is what the transaction has done to the rows of one heap table.
type table struct {
	Object
	// from names it with columns that cannot hide rowid.
	from string
	// hidesRowid says that a column of its own has that name.
	hidesRowid bool
	// grown and shrunk say what may have happened since the last capture.
	grown, shrunk bool

	shelved string // the copies of the added rows
	added   []addedRow
	// base is nil until a statement could remove committed rows.
	base *base
	// removed is those of them that are gone.
	removed []hashedRow
	// lost says that its changes do not add up.
	lost bool
}

type addedRow struct {
	shelved, rowid int64
	// died is the number of the first mark at which it was gone, or zero.
	died int
}

// base is a table's committed rows, as the view has them.
type base struct {
	count, last int64
	// rows is read beforehand for a temporary table, which no other connection sees.
	rows []hashedRow
}

type hashedRow struct{ rowid, hash int64 }

// tableMark is how far a table's lists went at a mark.
type tableMark struct {
	*table
	addedRows, removedRows int
}

// No column has a name as long as this alias, which stands for a whole row.
const (
	wholeRow = `"every column of a row of the table, as one value, to take the hash of"`
	// The hash of the row itself would be the same for an empty list and for NULL.
	rowHash = "(hash(create_sort_key(" + wholeRow + ", 'ASC NULLS LAST')) >> 1)::BIGINT"
)

// Write is what a statement may do to a table's rows.
type Write struct {
	Object
	Columns []string
	Removes bool
	// Last says that the transaction ends with the statement, which spares some work.
	Last bool
}

// Write runs a statement that writes a table's rows. It must wait for no lock.
func (l *Log) Write(ctx context.Context, w Write, statement func() error) error {
	t := l.tables[w.Name]
	if t == nil {
		aliases := make([]int, len(w.Columns))
		for i := range aliases {
			aliases[i] = i
		}
		from := fmt.Sprintf("%s AS %s(%s)", w.Name, wholeRow, duck.Join(aliases, func(i int) string { return fmt.Sprint("c", i) }))
		t = &table{Object: w.Object, from: from, shelved: l.shelf.newName()}
		t.hidesRowid = slices.ContainsFunc(w.Columns, func(name string) bool { return strings.EqualFold(name, "rowid") })
		l.tables[w.Name] = t
	}
	l.changes++
	t.grown, t.shrunk = true, t.shrunk || w.Removes
	if !w.Removes {
		return statement()
	}
	if w.Last {
		l.Unrecorded()
	} else if t.base == nil {
		if err := l.readBase(ctx, t); err != nil {
			return err
		}
	}
	defer l.latches.Truncate(l.latches.Len())
	if err := l.latches.Acquire(ctx, 0, locks.Claim{Key: locks.Key{Kind: locks.Rows, First: w.ID}}); err != nil {
		return err
	}
	return statement()
}

func (l *Log) readBase(ctx context.Context, t *table) (err error) {
	b, committed := &base{}, fmt.Sprint("rowid < ", firstOwnRow)
	err = l.conn.Each(ctx, "SELECT count(*), max(rowid) FROM "+t.from+" WHERE "+committed, func(r duck.Row) error {
		b.count, b.last = r.Int(0), r.Int(1)
		return nil
	})
	if err == nil && t.Temporary {
		b.rows, err = t.hashes(ctx, l.conn, committed)
	}
	if err == nil {
		t.base = b
	}
	return err
}

// rowids returns the ids of the rows that meet a condition, in order.
func (t *table) rowids(ctx context.Context, conn *duck.Conn, condition string) ([]int64, error) {
	ids, err := duck.Collect(ctx, conn, "SELECT rowid FROM "+t.from+" WHERE "+condition, func(r duck.Row) int64 { return r.Int(0) })
	slices.Sort(ids)
	return ids, err
}

func (t *table) hashes(ctx context.Context, conn *duck.Conn, condition string) ([]hashedRow, error) {
	return duck.Collect(ctx, conn, "SELECT rowid, "+rowHash+" FROM "+t.from+" WHERE "+condition,
		func(r duck.Row) hashedRow { return hashedRow{r.Int(0), r.Int(1)} })
}

func contains(sorted []int64, id int64) bool {
	_, ok := slices.BinarySearch(sorted, id)
	return ok
}

// capture brings a table's lists up to date for a mark.
func (l *Log) capture(ctx context.Context, t *table, mark int) error {
	if t.shrunk && t.base != nil {
		if err := l.captureRemoved(ctx, t); err != nil {
			return err
		}
		alive, err := t.rowids(ctx, l.conn, fmt.Sprint("rowid >= ", firstOwnRow))
		if err != nil {
			return err
		}
		for i, row := range t.added {
			if row.died == 0 && !contains(alive, row.rowid) {
				t.added[i].died = mark
			}
		}
	}
	if t.grown {
		if err := l.captureAdded(ctx, t); err != nil {
			return err
		}
	}
	t.grown, t.shrunk = false, false
	return nil
}

func (l *Log) captureAdded(ctx context.Context, t *table) error {
	next := int64(firstOwnRow)
	for _, row := range slices.Backward(t.added) {
		if row.died == 0 {
			next = row.rowid + 1
			break
		}
	}
	var ids []int64
	query := fmt.Sprintf("SELECT rowid AS own, * FROM %s WHERE rowid >= %d", t.from, next)
	first, err := l.shelf.put(ctx, l.conn, query, t.shelved, func(b pgdata.Batch) {
		ids = append(ids, pgdata.Values[int64](&b.Vectors[0])[:b.Rows]...)
	})
	if err != nil {
		return err
	}
	for i, id := range ids {
		t.added = append(t.added, addedRow{shelved: first + int64(i), rowid: id})
	}
	return nil
}

// captureRemoved finds the committed rows that the transaction no longer sees.
func (l *Log) captureRemoved(ctx context.Context, t *table) error {
	inBase := fmt.Sprint("rowid <= ", t.base.last)
	left, err := l.conn.Int(ctx, "SELECT count(*) FROM "+t.from+" WHERE "+inBase)
	missing := int(t.base.count - left)
	if err != nil || missing == len(t.removed) {
		return err
	}
	mine, err := t.rowids(ctx, l.conn, inBase)
	if err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(t.base.rows), func(r hashedRow) bool { return contains(mine, r.rowid) })
	if !t.Temporary {
		// Nobody else can have removed them, so any other connection still sees them.
		other, err := l.shelf.open()
		if err != nil {
			return err
		}
		ids, err := t.rowids(ctx, other, inBase)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id int64) bool { return contains(mine, id) })
		if gone, err = t.hashes(ctx, other, "rowid IN (SELECT unnest("+duck.Ints(ids)+"))"); err != nil {
			return err
		}
	}
	known := setOf(t.removed)
	for _, row := range gone {
		if !known[row] {
			t.removed = append(t.removed, row)
		}
	}
	t.lost = t.lost || len(t.removed) != missing
	return nil
}

func setOf(rows []hashedRow) map[hashedRow]bool {
	set := make(map[hashedRow]bool, len(rows))
	for _, row := range rows {
		set[row] = true
	}
	return set
}

// removeAgain deletes the rows that an earlier transaction of the engine had removed.
// Their ids may have changed since, and equal rows may have come.
func (l *Log) removeAgain(ctx context.Context, t *table) error {
	hashes, ids := make([]int64, len(t.removed)), make([]int64, len(t.removed))
	for i, row := range t.removed {
		hashes[i], ids[i] = row.hash, row.rowid
	}
	condition := rowHash + " IN (SELECT unnest(" + duck.Ints(hashes) + "))"
	alike, err := t.hashes(ctx, l.conn, condition)
	if err != nil {
		return err
	}
	found := setOf(alike)
	switch moved := slices.ContainsFunc(t.removed, func(row hashedRow) bool { return !found[row] }); {
	case !moved && !t.hidesRowid:
		condition = "rowid IN (SELECT unnest(" + duck.Ints(ids) + "))"
	case len(alike) != len(t.removed):
		return ErrLost
	default:
		// The hashes find every row that was removed, and so here just those. They keep
		// their places in the list, which marks count.
		byHash := map[int64][]hashedRow{}
		for _, row := range alike {
			byHash[row.hash] = append(byHash[row.hash], row)
		}
		for i, hash := range hashes {
			if len(byHash[hash]) == 0 {
				return ErrLost
			}
			t.removed[i], byHash[hash] = byHash[hash][0], byHash[hash][1:]
		}
	}
	_, err = l.conn.Exec(ctx, fmt.Sprintf("DELETE FROM %s AS %s WHERE %s", t.Name, wholeRow, condition))
	return err
}

// restoreRows makes a table, in a new transaction, what it was at a mark.
func (l *Log) restoreRows(ctx context.Context, m tableMark, mark int) error {
	t := m.table
	t.added, t.removed = t.added[:m.addedRows], t.removed[:m.removedRows]
	t.base, t.grown, t.shrunk, t.lost = nil, false, false, false
	if len(t.removed) > 0 {
		if err := l.readBase(ctx, t); err != nil {
			return err
		}
		if err := l.removeAgain(ctx, t); err != nil {
			return err
		}
	}
	var alive []*addedRow
	var shelved []int64
	for i := range t.added {
		if row := &t.added[i]; row.died == 0 || row.died > mark {
			row.died = 0
			alive, shelved = append(alive, row), append(shelved, row.shelved)
		}
	}
	if len(alive) == 0 {
		return nil
	}
	query := fmt.Sprintf("SELECT * EXCLUDE (own) FROM %s WHERE rowid IN (SELECT unnest(%s)) ORDER BY rowid", t.shelved, duck.Ints(shelved))
	if err := l.shelf.take(ctx, query, l.conn, t.Name); err != nil {
		return err
	}
	ids, err := t.rowids(ctx, l.conn, fmt.Sprint("rowid >= ", firstOwnRow))
	if err != nil {
		return err
	}
	if len(ids) != len(alive) {
		return ErrLost
	}
	for i, row := range alive {
		row.rowid = ids[i]
	}
	return nil
}
