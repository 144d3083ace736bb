package lake

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/internal/splice"
)

// A file in which an edit touches few row groups is patched: the engine writes those
// anew, and the others are copied as bytes.

// Each row group is written by a statement of its own, on one thread. So only a few are,
// and only while they are a small part of their file.
const (
	mostPieces    = 32
	smallestShare = 3
)

// patch is such a file.
type patch struct {
	// old is what the catalog has of it.
	old   catalog.NewFile
	local string
	file  *splice.File
	// required says of each field whether the file has no room for a NULL in it.
	required []bool
	// touched has the numbers of the row groups that lose a row, in order.
	touched []int
	// pieces has what takes the place of each. The rows that leave the partition are in moved.
	pieces map[int][]*draft
	moved  []*draft
	made   *draft
}

// patchEdited applies an edit to those of some files that can be patched, and returns the others.
func (tx *Tx) patchEdited(ctx context.Context, t *catalog.Table, e Edit, files []catalog.File, losses map[catalog.FileID]loss) (written []catalog.NewFile, rest []catalog.File, err error) {
	defer tx.InnerLease()()
	patched := map[catalog.FileID]bool{}
	for _, origins := range []bool{false, true} {
		patches, err := tx.planPatches(ctx, t, e, tx.patchable(t, files, losses, origins))
		if err != nil {
			return nil, nil, err
		}
		if len(patches) == 0 {
			continue
		}
		more, err := tx.drafting(ctx, t, false, func(ctx context.Context, scratch string) ([]*draft, error) {
			return tx.draftPatches(ctx, t, e, patches, origins, scratch)
		})
		if err != nil {
			return nil, nil, err
		}
		written = append(written, more...)
		for _, p := range patches {
			patched[p.old.ID] = p.made != nil
		}
	}
	return written, slices.DeleteFunc(slices.Clone(files), func(f catalog.File) bool { return patched[f.ID] }), nil
}

// patchable returns the largest files that may have several row groups, and that a rewrite would
// leave as they are in all else: it would drop no column's values, and not split them.
func (tx *Tx) patchable(t *catalog.Table, files []catalog.File, losses map[catalog.FileID]loss, origins bool) []catalog.File {
	size := tx.TargetFileSize(t)
	files = slices.DeleteFunc(slices.Clone(files), func(f catalog.File) bool {
		lost := losses[f.ID].deleted + losses[f.ID].updated
		return f.Rows <= groupRows(size) || f.Size > 2*size || lost > f.Rows/smallestShare || f.HasDeletions() || !f.Recorded()
	})
	if len(files) == 0 {
		return nil
	}
	layout, _, _ := newLayout(storedColumns(t, origins), tx.compression(t))
	key := layout.Key()
	files = slices.DeleteFunc(files, func(f catalog.File) bool { return f.Layout.Key() != key })
	slices.SortStableFunc(files, func(a, b catalog.File) int { return cmp.Compare(b.Rows, a.Rows) })
	return files[:min(len(files), mostPieces)]
}

// planPatches finds the row groups that an edit touches, and leaves out a file if they are too many.
func (tx *Tx) planPatches(ctx context.Context, t *catalog.Table, e Edit, files []catalog.File) (patches []*patch, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	recorded, err := tx.Records(ctx, t, files)
	if err != nil {
		return nil, err
	}
	paths, err := tx.fetch(ctx, t, files)
	if err != nil {
		return nil, err
	}
	byID := map[catalog.FileID]*patch{}
	for i, f := range recorded {
		// What is wrong with a file that cannot be opened, the engine says when it rewrites it.
		file, err := splice.Open(paths[i])
		if err != nil || !t.InCurrentPartitioning(f) {
			continue
		}
		p := &patch{old: f, local: paths[i], file: file, required: file.Required(), pieces: map[int][]*draft{}}
		if len(p.required) == len(f.Layout.Fields) {
			byID[f.ID], patches = p, append(patches, p)
		}
	}
	query := fmt.Sprintf("SELECT file, min(place), max(place) FROM %s AS going(file, place) GROUP BY file, place // %d",
		e.going(files, FileColumn, RowColumn), minGroupRows)
	err = tx.Conn().Each(ctx, query, func(r duck.Row) error {
		if p := byID[catalog.FileID(r.Int(0))]; p != nil {
			p.touch(r.Int(1), r.Int(2))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var pieces int
	return slices.DeleteFunc(patches, func(p *patch) bool {
		if pieces+len(p.touched) > mostPieces || p.touchedRows() > p.old.Rows/smallestShare || !p.intact() {
			return true
		}
		pieces += len(p.touched)
		return false
	}), nil
}

// touch adds the row groups that have a row from first to last.
func (p *patch) touch(first, last int64) {
	groups := p.file.Groups
	from, _ := slices.BinarySearchFunc(groups, first, func(g splice.Group, row int64) int { return int(g.End - 1 - row) })
	for g := from; g < len(groups) && groups[g].First <= last; g++ {
		if i, known := slices.BinarySearch(p.touched, g); !known {
			p.touched = slices.Insert(p.touched, i, g)
		}
	}
}

func (p *patch) touchedRows() (rows int64) {
	for _, g := range p.touched {
		rows += p.file.Groups[g].End - p.file.Groups[g].First
	}
	return rows
}

// intact keeps damaged bytes from being copied unread, and given a new checksum.
func (p *patch) intact() bool {
	found := draft{local: p.local}
	return found.measure() == nil && found.Checksum == p.old.Checksum && found.footer.rows == p.old.Rows
}

// rowsOf returns a condition on an expression for a row's position.
func (p *patch) rowsOf(group int, position string) string {
	return fmt.Sprintf("%s BETWEEN %d AND %d", position, p.file.Groups[group].First, p.file.Groups[group].End-1)
}

// scan returns a query for one of the old row groups, with the hidden columns.
func (p *patch) scan(t *catalog.Table, group int) string {
	origin := fmt.Sprint(p.old.Origin)
	if field := p.old.Layout.Index(catalog.OriginField); field >= 0 {
		origin = fieldAlias(field)
	}
	hidden := hiddenColumns(fmt.Sprint(p.old.ID), "file_row_number", origin)
	return "FROM (" + selectFrom([]string{p.local}, p.old.Layout, t.Columns, hidden) + ") WHERE " + p.rowsOf(group, RowColumn)
}

// draftPatches makes the new files of some patches, but for those that prove unlike their pieces.
func (tx *Tx) draftPatches(ctx context.Context, t *catalog.Table, e Edit, patches []*patch, origins bool, scratch string) (drafts []*draft, err error) {
	files := make([]catalog.File, len(patches))
	for i, p := range patches {
		files[i] = p.old.File
	}
	going, columns := e.going(files, FileColumn, RowColumn), storedColumns(t, origins)
	var updated string
	if e.Updated != "" {
		// In a table of their own, the engine knows which of their columns have no NULL.
		if updated, _, err = tx.Stage(ctx, "FROM "+e.Updated+" WHERE "+ofFiles(files)); err != nil {
			return nil, err
		}
	}
	for _, p := range patches {
		for _, g := range p.touched {
			source := rows{query: p.edited(t, columns, g, going, updated), origins: origins, old: true}
			if err := tx.draftPiece(ctx, t, p, g, source, scratch); err != nil {
				return nil, err
			}
		}
	}
	err = InParallel(ctx, len(patches), func(i int) error {
		return patches[i].join(ctx, filepath.Join(scratch, fmt.Sprint(i, ".parquet")))
	})
	joined := slices.DeleteFunc(slices.Clone(patches), func(p *patch) bool { return p.made == nil })
	if err != nil || len(joined) == 0 {
		return nil, err
	}
	if err := tx.describePatched(ctx, t, joined); err != nil {
		return nil, err
	}
	for _, p := range joined {
		for _, d := range append([]*draft{p.made}, p.moved...) {
			if !origins {
				d.Origins = map[catalog.SnapshotID]int64{p.old.Origin: d.Rows}
			}
			drafts = append(drafts, d)
		}
	}
	return drafts, nil
}

// edited returns a query for what becomes of a row group. The engine leaves no room for
// NULLs where it can tell that there are none, and must decide as it did for the old file.
func (p *patch) edited(t *catalog.Table, columns []catalog.Column, group int, going, updated string) string {
	names := duck.Join(columns, func(c catalog.Column) string { return duck.Ident(c.Name) }) + ", " + RowColumn
	its := fmt.Sprintf(" WHERE %s = %d AND %s", FileColumn, p.old.ID, p.rowsOf(group, RowColumn))
	scan, list := p.scan(t, group), make([]string, len(columns))
	for i, c := range columns {
		list[i] = duck.Ident(c.Name)
		if !p.required[i] {
			list[i] = fmt.Sprintf("CASE WHEN random() < 2 THEN %[1]s END AS %[1]s", list[i])
		} else if c.Type.Nested() { // of which the footer does not tell it
			scan += " AND " + list[i] + " IS NOT NULL"
		}
	}
	all := "SELECT " + names + " FROM (" + scan + ") ANTI JOIN (FROM " + going + its + ") USING (" + RowColumn + ")"
	if updated != "" {
		all += " UNION ALL SELECT " + names + " FROM " + updated + its
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM (" + all + ") ORDER BY " + RowColumn
}

// draftPiece writes what takes the place of a row group.
func (tx *Tx) draftPiece(ctx context.Context, t *catalog.Table, p *patch, group int, source rows, scratch string) error {
	folder, err := os.MkdirTemp(scratch, "piece")
	if err != nil {
		return err
	}
	drafts, err := tx.draftRows(ctx, t, source, folder)
	for _, d := range drafts {
		if slices.EqualFunc(d.Partition, p.old.Partition, sameText) {
			p.pieces[group] = append(p.pieces[group], d)
		} else {
			p.moved = append(p.moved, d)
		}
	}
	return err
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// join makes the new file, unless a piece has another schema or compression than the old one.
func (p *patch) join(ctx context.Context, path string) error {
	var groups []splice.Group
	for g, group := range p.file.Groups {
		if _, touched := slices.BinarySearch(p.touched, g); !touched {
			groups = append(groups, group)
		}
		for _, d := range p.pieces[g] {
			piece, err := splice.Open(d.local)
			if err != nil || !piece.Like(p.file) {
				return err
			}
			groups = append(groups, piece.Groups...)
		}
	}
	if err := p.file.Write(ctx, path, groups); err != nil {
		return err
	}
	p.made = &draft{local: path}
	p.made.Layout, p.made.Partition, p.made.Partitioning = p.old.Layout, p.old.Partition, p.old.Partitioning
	return p.made.measure()
}
