package retention

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// RowExpiry asks for the rows that some snapshots loaded to be removed, or those that are too old.
type RowExpiry struct {
	Scope
	// The snapshots are IDs, or if that is nil, those with From <= time < Until.
	IDs         []catalog.SnapshotID
	From, Until time.Time
	// Aged, if set, chooses the rows in the place of the snapshots.
	Aged        *catalog.Aged
	KeepHistory bool

	// lenient skips a table that lacks the column of Aged.
	lenient bool
}

func (r RowExpiry) arguments(*catalog.Table) string {
	keep := flagArgument("keep_history", r.KeepHistory)
	switch {
	case r.Aged != nil:
		return arguments(textArgument("column_name", catalog.QuoteName(r.Aged.Column)), timeArgument("older_than", r.Aged.Before), keep)
	case r.From.IsZero():
		return arguments(idsArgument("threshold", r.IDs), timeArgument("threshold", r.Until), keep)
	}
	return arguments(timeArgument("start_time", r.From), timeArgument("end_time", r.Until), keep)
}

// stay gives the condition that the rows of a table meet which do not leave.
type stay func(*catalog.Table) string

// Expired is what an expiry did, or would do.
type Expired struct {
	*catalog.Expiry
	// Operation is zero if nothing was changed.
	Operation catalog.OperationID
}

// ExpireRows is expire_snapshot and expire_rows.
func ExpireRows(ctx context.Context, tx *lake.Tx, request RowExpiry) (Expired, error) {
	request.asked = request.arguments
	var plan *catalog.Expiry
	var keep stay
	var rewritten map[catalog.ID][]catalog.NewFile
	var rewrittenFor *catalog.Expiry
	makePlan := func() (n needs, err error) {
		if plan, keep, err = request.plan(ctx, tx); err != nil {
			return n, err
		}
		n.tables = plan.Rewritten()
		if rewrittenFor != nil && sameMixed(plan, rewrittenFor) && tx.TryLockTables(n.tables...) {
			return n, nil
		}
		if rewrittenFor != nil || !sameMixed(plan, &catalog.Expiry{}) {
			n.write = func() (err error) {
				rewrittenFor = plan
				rewritten, err = rewriteMixed(ctx, tx, plan, keep)
				return err
			}
		}
		rewritten, rewrittenFor = nil, nil
		return n, nil
	}
	var err error
	if request.DryRun {
		_, err = makePlan()
	} else {
		err = planLocked(ctx, tx, makePlan)
	}
	if err == nil && request.Aged != nil && !tx.Rehearsing() {
		err = countAged(ctx, tx, plan, keep, rewritten)
	}
	if err != nil {
		return Expired{}, err
	}
	if err := warnOfEmptying(ctx, tx, request.Scope, plan); err != nil {
		return Expired{}, err
	}
	return request.apply(ctx, tx, plan, rewritten)
}

func (r RowExpiry) plan(ctx context.Context, tx *lake.Tx) (*catalog.Expiry, stay, error) {
	tables, everyTable, err := r.beginUnheld(ctx, tx)
	if err != nil {
		return nil, nil, err
	}
	request := catalog.RowExpiry{Tables: tables, Aged: r.Aged, KeepHistory: r.KeepHistory, LakeWide: everyTable, ByID: r.IDs != nil}
	keep := func(*catalog.Table) string { return "NOT (" + request.Snapshots.Contain(lake.OriginColumn) + ")" }
	if r.Aged != nil {
		keep = r.Aged.Stay
		request.Tables, err = r.dated(tx, tables)
	} else {
		request.Spared = r.spared(tables)
		request.Snapshots, err = r.snapshots(ctx, tx, request.Losing())
	}
	if err != nil {
		return nil, nil, err
	}
	plan, err := tx.PlanRowExpiry(ctx, request)
	return plan, keep, err
}

// spared returns the live materialized views that neither the call nor an option has named.
// Without its rows, one would give an answer that its query never gave.
func (r RowExpiry) spared(all []*catalog.Table) []*catalog.Table {
	if r.Table != nil || r.among != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(all), func(t *catalog.Table) bool { return t.Materialized == nil || t.Dropped != 0 })
}

// dated returns the tables that have the column by which rows age.
func (r RowExpiry) dated(tx *lake.Tx, all []*catalog.Table) (tables []*catalog.Table, err error) {
	for _, t := range all {
		switch _, err := t.DatedColumn(r.Aged.Column); {
		case err == nil:
			tables = append(tables, t)
		case !r.lenient:
			return nil, err
		default:
			tx.Warn(t, pgerr.Warning("retired nothing by retire_by: %v", err).WithHint("Set retire_by for the table, or give it the column."))
		}
	}
	return tables, nil
}

// countAged makes a plan's counts of rows exact. A dry run has not rewritten the mixed files, and reads them.
func countAged(ctx context.Context, tx *lake.Tx, plan *catalog.Expiry, keep stay, rewritten map[catalog.ID][]catalog.NewFile) (err error) {
	for i, e := range plan.Tables {
		var kept int64
		for _, f := range rewritten[e.Table.ID] {
			kept += f.Rows
		}
		if rewritten == nil && len(e.Mixed) > 0 {
			if kept, err = tx.CountWhere(ctx, e.Table, e.Mixed, keep(e.Table)); err != nil {
				return err
			}
		}
		plan.Tables[i].Keeps(kept)
	}
	return nil
}

// sameMixed reports whether two plans rewrite the same rows of the same files, to the same columns.
func sameMixed(a, b *catalog.Expiry) bool {
	type rewrite struct {
		file    catalog.FileID
		columns string
		rows    int64
	}
	mixed := func(plan *catalog.Expiry) map[rewrite]bool {
		rewrites := map[rewrite]bool{}
		for _, e := range plan.Tables {
			columns := duck.Join(e.Table.Columns, func(c catalog.Column) string { return fmt.Sprint(c.ID, duck.Ident(c.Name), c.Type, c.NotNull) })
			for _, id := range e.Mixed {
				rewrites[rewrite{id, columns, e.MixedRows}] = true
			}
		}
		return rewrites
	}
	return maps.Equal(mixed(a), mixed(b))
}

func rewriteMixed(ctx context.Context, tx *lake.Tx, plan *catalog.Expiry, keep stay) (_ map[catalog.ID][]catalog.NewFile, err error) {
	rewritten := map[catalog.ID][]catalog.NewFile{}
	for _, e := range plan.Tables {
		if rewritten[e.Table.ID], err = tx.RewriteWhere(ctx, e.Table, e.Mixed, keep(e.Table)); err != nil {
			return nil, err
		}
	}
	return rewritten, nil
}

func (r RowExpiry) snapshots(ctx context.Context, tx *lake.Tx, tables []*catalog.Table) (catalog.Snapshots, error) {
	if r.IDs == nil {
		return tx.SnapshotsBetween(ctx, r.From, r.Until)
	}
	for _, id := range r.IDs {
		if err := tx.CheckIssued(id); err != nil {
			return catalog.Snapshots{}, err
		}
	}
	idle, err := tx.Unloaded(ctx, tables, r.IDs)
	if len(idle) > 0 {
		const shown = 10
		tx.Notify(pgerr.Notice("no rows to remove for snapshot %s: it loaded nothing here, or its rows are gone", someOf(idle, shown)))
	}
	return catalog.SnapshotsOf(r.IDs), err
}

func warnOfEmptying(ctx context.Context, tx *lake.Tx, scope Scope, plan *catalog.Expiry) error {
	for _, e := range plan.Tables {
		if e.Rows == 0 {
			continue
		}
		rows, err := tx.RowCount(ctx, e.Table, catalog.Current)
		if err != nil {
			return err
		}
		if rows == e.Rows {
			tx.Warn(e.Table, pgerr.Warning("this %s every row of %s", scope.tense("removes", "would remove"), e.Table))
		}
	}
	return nil
}

func (s Scope) tense(actual, dry string) string {
	if s.DryRun {
		return dry
	}
	return actual
}

// apply carries out a plan, unless this is a dry run, and says what it did.
func (s Scope) apply(ctx context.Context, tx *lake.Tx, plan *catalog.Expiry, rewritten map[catalog.ID][]catalog.NewFile) (done Expired, err error) {
	done.Expiry = plan
	if !s.DryRun {
		if done.Operation, err = tx.ApplyExpiry(ctx, s.Kind, plan, rewritten); err != nil {
			return done, err
		}
	}
	details := make([]catalog.Detail, len(plan.Tables))
	for i, e := range plan.Tables {
		details[i] = s.detail(e.Table)
		details[i].RowsRemoved = e.Rows
	}
	tx.Notify(s.describe(done))
	return done, explain(ctx, tx, done.Operation, details)
}

func (s Scope) describe(done Expired) *pgerr.Error {
	if len(done.Tables) == 0 {
		return pgerr.Notice("nothing to expire: no row and no old version matches")
	}
	var versions int64
	parts := []string{s.tense("queued ", "would queue ") + amount(done.Queued())}
	for _, e := range done.Tables {
		if versions += e.Versions; e.Rows > 0 {
			parts = append(parts, fmt.Sprintf("%s %s %s", Count(e.Rows, "row"), s.tense("left", "would leave"), e.Table))
		}
	}
	parts = append(parts, Count(versions, "version")+s.tense(" expired", " would expire"))
	if done.Operation != 0 && !done.Final {
		parts = append(parts, fmt.Sprintf("undo with metastore.undo_expire(%d)", done.Operation))
	}
	notice := pgerr.Notice("%s", strings.Join(parts, "; "))
	if done.Queued().Files == 0 {
		return notice.WithDetail("No file is freed, because the history that remains still sees every file.")
	}
	return notice
}
