package lake

import (
	"context"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
)

// ReadInput loads files as if into a table with some columns, but into the data folder's tmp, where
// they stay for the statement. It returns a parenthesised query for them, and the columns that they had.
func (tx *Tx) ReadInput(ctx context.Context, in *Input, into Name, columns []pgdata.Column) (query string, given []pgdata.Column, err error) {
	t := &catalog.Table{SchemaName: into.Schema, Name: into.Name}
	for i, c := range columns {
		t.Columns = append(t.Columns, catalog.Column{ID: catalog.ID(i + 1), Name: c.Name, Type: c.Type})
	}
	l := &load{tx: tx, table: t, input: in}
	var drafts []*draft
	remove, err := tx.Lake.inSpill(ctx, func(ctx context.Context, scratch string) error {
		defer l.begin()()
		copies, err := in.copyAll(ctx, tx, scratch, &l.copied)
		if err == nil {
			drafts, err = l.draftAll(ctx, copies, scratch)
		}
		return err
	})
	if err != nil {
		return "", nil, err
	}
	tx.lease.fetched = append(tx.lease.fetched, remove)
	l.report()
	if len(drafts) == 0 {
		return EmptyScan(t.Columns, false), columns, nil
	}
	var scans []string
	for _, group := range groupBy(len(drafts), func(i int) string { return drafts[i].Layout.Key() }) {
		scans = append(scans, selectFrom(localPaths(pick(drafts, group)), drafts[group[0]].Layout, t.Columns, ""))
	}
	for i, c := range t.Columns {
		if slices.Contains(l.given, c.ID) {
			given = append(given, columns[i])
		}
	}
	return "(" + strings.Join(scans, " UNION ALL ") + ")", given, nil
}
