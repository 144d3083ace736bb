package lake

import (
	"context"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
)

// describePatched gives patched files their statistics. Where the new row groups have the
// bounds of those that they replace, so has the file. Only the other columns are read whole.
func (tx *Tx) describePatched(ctx context.Context, t *catalog.Table, patches []*patch) error {
	var replaced, pieces []string
	var owners []int64
	made, before, after := make([]*draft, len(patches)), map[int64]*draft{}, map[int64]*draft{}
	for i, p := range patches {
		id := int64(p.old.ID)
		made[i], before[id], after[id] = p.made, &draft{}, &draft{}
		after[id].Stats = make([]catalog.ColumnStats, len(t.Columns))
		for _, g := range p.touched {
			replaced = append(replaced, p.scan(t, g))
			for _, d := range p.pieces[g] {
				pieces, owners = append(pieces, d.local), append(owners, id)
			}
		}
	}
	conn, layout := tx.Conn(), made[0].Layout
	if err := summariseRows(ctx, conn, t, "("+strings.Join(replaced, " UNION ALL ")+")", func(id int64) *draft { return before[id] }); err != nil {
		return err
	}
	if len(pieces) > 0 {
		rows := selectFrom(pieces, layout, t.Columns, ", ("+duck.Ints(owners)+")[file_index::BIGINT + 1] AS "+FileColumn)
		if err := summariseRows(ctx, conn, t, "("+rows+")", func(id int64) *draft { return after[id] }); err != nil {
			return err
		}
	}
	unknown := make([]bool, len(t.Columns))
	for _, p := range patches {
		was, now := before[int64(p.old.ID)], after[int64(p.old.ID)]
		p.made.Rows, p.made.Stats = p.old.Rows-was.Rows+now.Rows, slices.Clone(p.old.Stats)
		for i := range t.Columns {
			s, a, b := &p.made.Stats[i], was.Stats[i], now.Stats[i]
			s.Values, s.Nulls = s.Values-a.Values+b.Values, s.Nulls-a.Nulls+b.Nulls
			unknown[i] = unknown[i] || !sameText(a.Min, b.Min) || !sameText(a.Max, b.Max) || a.NaN != b.NaN
		}
	}
	if err := summariseAgain(ctx, conn, t, made, unknown); err != nil {
		return err
	}
	for _, d := range made {
		if err := d.complete(t); err != nil {
			return err
		}
	}
	return tx.countOrigins(ctx, made)
}

// summariseAgain reads the statistics of the chosen columns from some drafts of one layout.
func summariseAgain(ctx context.Context, conn *duck.Conn, t *catalog.Table, drafts []*draft, chosen []bool) error {
	var positions []int
	for i := range chosen {
		if chosen[i] {
			positions = append(positions, i)
		}
	}
	if positions == nil {
		return nil
	}
	narrow := *t
	narrow.Columns = pick(t.Columns, positions)
	found := make([]draft, len(drafts))
	if err := summariseRows(ctx, conn, &narrow, numberedScan(&narrow, drafts), func(i int64) *draft { return &found[i] }); err != nil {
		return err
	}
	for i, d := range drafts {
		for j, s := range found[i].Stats {
			d.Stats[positions[j]] = s
		}
	}
	return nil
}
