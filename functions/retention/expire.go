package retention

import (
	"context"
	"fmt"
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
	tables, everyTable, err := request.beginUnheld(ctx, tx)
	if err != nil {
		return Expired{}, err
	}
	snapshots, err := request.snapshots(ctx, tx, tables)
	if err != nil {
		return Expired{}, err
	}
	plan, err := tx.PlanRowExpiry(ctx, catalog.RowExpiry{
		Tables: tables, Snapshots: snapshots, KeepHistory: request.KeepHistory, LakeWide: everyTable,
	})
	if err != nil {
		return Expired{}, err
	}
	if err := warnOfEmptying(ctx, tx, request.Scope, plan); err != nil {
		return Expired{}, err
	}
	return request.apply(ctx, tx, plan, "NOT ("+snapshots.Contain(lake.OriginColumn)+")")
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

// apply carries out a plan, unless this is a dry run, and says what it did. Of
// the files that the plan rewrites, the rows that meet keep stay.
func (s Scope) apply(ctx context.Context, tx *lake.Tx, plan *catalog.Expiry, keep string) (done Expired, err error) {
	if done.Expiry = plan; !s.DryRun {
		rewritten := map[catalog.ID][]catalog.NewFile{}
		for _, e := range plan.Tables {
			if rewritten[e.Table.ID], err = tx.RewriteWhere(ctx, e.Table, e.Mixed, keep); err != nil {
				return done, err
			}
		}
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
