package retention

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/iceberg"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Step is what one step of a checkpoint did to one table.
type Step struct {
	Name, Table string
	catalog.Tally
}

// checkpoint applies the options. A lone one commits each piece of its work, so
// that it never holds the writer lock during the files of the next.
type checkpoint struct {
	tx    *lake.Tx
	scope Scope
	steps []Step
	freed catalog.Tally
	// retired has the version in which rows left each table, and passing those of them
	// that a compaction has replaced.
	retired, passing map[catalog.ID]catalog.SnapshotID
}

// Checkpoint applies the options to the tables in scope, and returns its steps
// and the number of files deleted.
func Checkpoint(ctx context.Context, tx *lake.Tx, scope Scope) ([]Step, int64, error) {
	c, began := &checkpoint{tx: tx, scope: scope}, tx.Lake.Catalog.Now()
	c.retired, c.passing = map[catalog.ID]catalog.SnapshotID{}, map[catalog.ID]catalog.SnapshotID{}
	tables, err := scope.tables(ctx, tx)
	if err != nil {
		return nil, 0, err
	}
	// It is refused before it does anything, and not at the step that a hold forbids.
	expires, err := scope.AnySet(ctx, tx, catalog.RetireOlderThan, catalog.ExpireOlderThan, catalog.RetainLast)
	if err == nil && expires && scope.Table != nil {
		_, err = scope.unheld(tx, tables)
	}
	if err != nil {
		return nil, 0, err
	}
	var full bool
	for _, step := range []struct {
		kind    string
		options []catalog.Option // of which one must be set, if there are any
		writes  bool             // files
		run     func(context.Context, Scope) error
	}{
		{"expire_snapshot", []catalog.Option{catalog.RetireOlderThan}, true, c.retire},
		{"merge_adjacent_files", []catalog.Option{catalog.AutoCompact}, true, c.whole(c.compact)},
		{"publish_iceberg", nil, true, c.republish},
		{"expire_history", []catalog.Option{catalog.ExpireOlderThan, catalog.RetainLast}, false, c.whole(c.expire)},
		{"cleanup_old_files", []catalog.Option{catalog.DeleteOlderThan}, false, c.whole(c.sweep)},
		{"remove_orphan_files", []catalog.Option{catalog.OrphanOlderThan}, false, c.whole(c.removeOrphans)},
	} {
		// Once the sweep has removed a dropped table, its name means no table, or another.
		if scope.Table != nil && tx.Definitions().Table(tables[0].ID) == nil {
			break
		}
		if full && step.writes {
			continue
		}
		set, err := scope.AnySet(ctx, tx, step.options...)
		if scope.Kind = step.kind; err == nil && (set || step.options == nil) {
			err = step.run(ctx, scope)
		}
		if tx.Lone && step.writes && pgerr.Is(err, pgerr.DiskFull) {
			// The steps that follow are those that free space.
			tx.Rollback()
			tx.Notify(pgerr.Warning("skipped %s, and any later step that writes files: %v", step.kind, err))
			full = true
			_, err = tx.View(ctx)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	scrubIfAwaited(tx)
	return c.steps, c.freed.Files, c.finish(ctx, began)
}

// piece does some of the work. If the call is lone it commits that, and does it
// again for as long as it is overtaken.
func (c *checkpoint) piece(ctx context.Context, work func() error) error {
	if !c.tx.Lone {
		return work()
	}
	// This keeps what the statement has staged from a rollback below.
	if err := c.tx.Commit(ctx); err != nil {
		return err
	}
	for overtaken, done := 0, len(c.steps); ; overtaken++ {
		err := c.tx.Attempt(ctx, overtaken)
		if err == nil {
			err = work()
		}
		if err == nil {
			err = c.tx.Commit(ctx)
		}
		if err == nil {
			return nil
		}
		c.steps = c.steps[:done]
		if !errors.Is(err, lake.ErrRunAgain) {
			return err
		}
		c.tx.Rollback()
	}
}

// whole makes a step one piece.
func (c *checkpoint) whole(step func(context.Context, Scope) error) func(context.Context, Scope) error {
	return func(ctx context.Context, scope Scope) error {
		return c.piece(ctx, func() error { return step(ctx, scope) })
	}
}

func (c *checkpoint) finish(ctx context.Context, began time.Time) error {
	if err := c.tx.Lock(ctx); err != nil {
		return err
	}
	if err := tidy(ctx, c.tx, nil); err != nil {
		return err
	}
	if len(c.steps) == 0 {
		c.tx.Notify(pgerr.Notice("the checkpoint found nothing to do").
			WithHint("Each step needs its option, and files are deleted only where delete_older_than is set. See metastore.options."))
	}
	_, err := c.tx.RecordOperation(ctx, catalog.Operation{Kind: catalog.CheckpointKind, Began: began, Done: c.freed})
	return err
}

// narrowed returns the scope, less the tables for which an option differs from a value.
func (c *checkpoint) narrowed(scope Scope, name catalog.Option, value string) Scope {
	among := scope.among
	scope.among = func(t *catalog.Table) bool {
		actual, _ := c.tx.Definitions().Option(name, t)
		return t.Dropped == 0 && actual == value && (among == nil || among(t))
	}
	return scope
}

func (c *checkpoint) retire(ctx context.Context, scope Scope) error {
	tables, err := scope.tables(ctx, c.tx)
	if err != nil {
		return err
	}
	done := map[string]bool{}
	for _, t := range tables {
		interval, ok := c.tx.Definitions().Option(catalog.RetireOlderThan, t)
		if !ok || done[interval] {
			continue
		}
		done[interval] = true
		if err := c.piece(ctx, func() error { return c.retireBy(ctx, scope, interval) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *checkpoint) retireBy(ctx context.Context, scope Scope, interval string) error {
	until, err := c.tx.Ago(ctx, interval)
	if err != nil {
		return err
	}
	expired, err := ExpireRows(ctx, c.tx, RowExpiry{Scope: c.narrowed(scope, catalog.RetireOlderThan, interval), Until: until, KeepHistory: true})
	if err != nil {
		return err
	}
	for _, e := range expired.Tables {
		c.steps = append(c.steps, Step{"retire", e.Table.String(), e.Ended})
		c.retired[e.Table.ID] = c.tx.Snapshot()
	}
	return nil
}

func (c *checkpoint) compact(ctx context.Context, scope Scope) error {
	scope = c.narrowed(scope, catalog.AutoCompact, "true")
	if tables, err := scope.tables(ctx, c.tx); err != nil || !slices.ContainsFunc(tables, scope.among) {
		return err
	}
	merges, err := Compact(ctx, c.tx, scope, 0)
	clear(c.passing)
	for _, m := range merges {
		if c.tx.Lone {
			c.passing[m.Table.ID] = c.retired[m.Table.ID]
		}
		c.steps = append(c.steps, Step{"compact", m.Table.String(), catalog.TallyOf(m.Files)})
	}
	return err
}

// republish brings each publication up to date.
func (c *checkpoint) republish(ctx context.Context, scope Scope) error {
	tables, err := scope.tables(ctx, c.tx)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if !c.tx.Definitions().IsPublished(t) {
			continue
		}
		if err := c.piece(ctx, func() error { return c.republishTable(ctx, t.ID) }); err != nil {
			return err
		}
	}
	return nil
}

// republishTable leaves a publication that cannot be renewed as it is, so that the
// rest of the upkeep goes on.
func (c *checkpoint) republishTable(ctx context.Context, id catalog.ID) error {
	defs, err := c.tx.View(ctx)
	if err != nil {
		return err
	}
	t := defs.Object(id).Table
	if t == nil || !defs.IsPublished(t) {
		return nil
	}
	switch p, wrote, err := iceberg.Publish(ctx, c.tx, t); {
	case pgerr.Is(err, pgerr.FeatureNotSupported):
		c.tx.Notify(pgerr.From(err).WithDetail("Its last publication stays, and holds its files.").As(pgerr.SeverityWarning))
		c.tx.Lake.Logger.Warn("a checkpoint could not publish a table again", "table", t.String(), "error", err)
	case err != nil:
		return err
	case wrote:
		c.steps = append(c.steps, Step{"publish", t.String(), catalog.TallyOf(p.Files)})
	}
	return nil
}

func (c *checkpoint) expire(ctx context.Context, scope Scope) error {
	expired, err := ExpireHistory(ctx, c.tx, HistoryExpiry{Scope: scope, passing: c.passing})
	if err != nil {
		return err
	}
	for _, e := range expired.Tables {
		c.steps = append(c.steps, Step{"expire_history", e.Table.String(), e.Queued})
	}
	return nil
}

func (c *checkpoint) sweep(ctx context.Context, scope Scope) error {
	swept, err := SweepQueue(ctx, c.tx, scope, ByOption(ctx, c.tx, catalog.DeleteOlderThan))
	c.addSwept("sweep", swept)
	return err
}

func (c *checkpoint) removeOrphans(ctx context.Context, scope Scope) error {
	swept, err := RemoveOrphans(ctx, c.tx, OrphanSearch{Scope: scope, OlderThan: ByOption(ctx, c.tx, catalog.OrphanOlderThan)})
	c.addSwept("orphans", swept)
	return err
}

func (c *checkpoint) addSwept(name string, swept Swept) {
	for _, o := range swept.Outcomes {
		if o.Status.Counts() {
			c.steps, c.freed = append(c.steps, Step{name, o.Table, o.Tally}), c.freed.Plus(o.Tally)
		}
	}
}
