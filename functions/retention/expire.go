package retention

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// RowExpiry asks for the rows that some snapshots loaded to be removed.
type RowExpiry struct {
	Scope
	// The snapshots are IDs, or if that is nil, those with From <= time < Until.
	IDs         []catalog.SnapshotID
	From, Until time.Time
	KeepHistory bool
}

// Expired is what an expiry did, or would do.
type Expired struct {
	*catalog.Expiry
	// Operation is zero if nothing was changed.
	Operation catalog.OperationID
}

// ExpireRows is expire_snapshot.
func ExpireRows(ctx context.Context, tx *lake.Tx, request RowExpiry) (Expired, error) {
	var plan *catalog.Expiry
	var rewritten map[catalog.ID][]catalog.NewFile
	var rewrittenFor *catalog.Expiry
	makePlan := func() (n needs, err error) {
		var keep string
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
	if err != nil {
		return Expired{}, err
	}
	if err := warnOfEmptying(ctx, tx, request.Scope, plan); err != nil {
		return Expired{}, err
	}
	return request.apply(ctx, tx, plan, rewritten)
}

// plan also returns the condition that the rows which stay meet.
func (r RowExpiry) plan(ctx context.Context, tx *lake.Tx) (plan *catalog.Expiry, keep string, err error) {
	tables, everyTable, err := r.beginUnheld(ctx, tx)
	if err != nil {
		return nil, "", err
	}
	snapshots, err := r.snapshots(ctx, tx, tables)
	if err != nil {
		return nil, "", err
	}
	plan, err = tx.PlanRowExpiry(ctx, catalog.RowExpiry{Tables: tables, Snapshots: snapshots, KeepHistory: r.KeepHistory, LakeWide: everyTable})
	return plan, "NOT (" + snapshots.Contain(lake.OriginColumn) + ")", err
}

// sameMixed reports whether two plans rewrite the same files, to the same columns.
func sameMixed(a, b *catalog.Expiry) bool {
	type rewrite struct {
		file    catalog.FileID
		columns string
	}
	mixed := func(plan *catalog.Expiry) map[rewrite]bool {
		rewrites := map[rewrite]bool{}
		for _, e := range plan.Tables {
			columns := duck.Join(e.Table.Columns, func(c catalog.Column) string { return fmt.Sprint(c.ID, c.Type, c.NotNull) })
			for _, id := range e.Mixed {
				rewrites[rewrite{id, columns}] = true
			}
		}
		return rewrites
	}
	return maps.Equal(mixed(a), mixed(b))
}

func rewriteMixed(ctx context.Context, tx *lake.Tx, plan *catalog.Expiry, keep string) (_ map[catalog.ID][]catalog.NewFile, err error) {
	rewritten := map[catalog.ID][]catalog.NewFile{}
	for _, e := range plan.Tables {
		if rewritten[e.Table.ID], err = tx.RewriteWhere(ctx, e.Table, e.Mixed, keep); err != nil {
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
		list := duck.Join(idle[:min(len(idle), shown)], func(id catalog.SnapshotID) string { return fmt.Sprint(id) })
		if len(idle) > shown {
			list += fmt.Sprintf(" and %d more", len(idle)-shown)
		}
		tx.Notify(pgerr.Notice("no rows to remove for snapshot %s: it loaded nothing here, or its rows are gone", list))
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
			tx.Notify(pgerr.Warning("this %s every row of %s", scope.tense("removes", "would remove"), e.Table))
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
	tx.Notify(s.describe(done))
	return done, nil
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
