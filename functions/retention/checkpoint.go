package retention

import (
	"context"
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

// checkpoint applies the options. Up to its sweeps it is one transaction.
type checkpoint struct {
	tx    *lake.Tx
	scope Scope
	steps []Step
	freed catalog.Tally
}

// Checkpoint applies the options to the tables in scope, and returns its steps
// and the number of files deleted.
func Checkpoint(ctx context.Context, tx *lake.Tx, scope Scope) ([]Step, int64, error) {
	c, began := &checkpoint{tx: tx, scope: scope}, tx.Lake.Catalog.Now()
	tables, err := scope.tables(ctx, tx)
	if err != nil {
		return nil, 0, err
	}
	for _, step := range []struct {
		kind    string
		options []catalog.Option // of which one must be set, if there are any
		run     func(context.Context, Scope) error
	}{
		{"expire_snapshot", []catalog.Option{catalog.RetireOlderThan}, c.retire},
		{"merge_adjacent_files", []catalog.Option{catalog.AutoCompact}, c.compact},
		{"publish_iceberg", nil, c.republish},
		{"expire_history", []catalog.Option{catalog.ExpireOlderThan, catalog.RetainLast}, c.expire},
		{"cleanup_old_files", []catalog.Option{catalog.DeleteOlderThan}, c.sweep},
		{"remove_orphan_files", []catalog.Option{catalog.OrphanOlderThan}, c.removeOrphans},
	} {
		// Once the sweep has removed a dropped table, its name means no table, or another.
		if scope.Table != nil && tx.Definitions().Table(tables[0].ID) == nil {
			break
		}
		set, err := scope.AnySet(ctx, tx, step.options...)
		if scope.Kind = step.kind; err == nil && (set || step.options == nil) {
			err = step.run(ctx, scope)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	return c.steps, c.freed.Files, c.finish(ctx, began)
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
	tables, err := scope.begin(ctx, c.tx)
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
		}
	}
	return nil
}

func (c *checkpoint) compact(ctx context.Context, scope Scope) error {
	scope = c.narrowed(scope, catalog.AutoCompact, "true")
	if tables, err := scope.tables(ctx, c.tx); err != nil || !slices.ContainsFunc(tables, scope.among) {
		return err
	}
	merges, err := Compact(ctx, c.tx, scope, 0)
	for _, m := range merges {
		c.steps = append(c.steps, Step{"compact", m.Table.String(), catalog.TallyOf(m.Files)})
	}
	return err
}

// republish brings each publication up to date. One that cannot be stays as it
// is, so that the rest of the upkeep goes on.
func (c *checkpoint) republish(ctx context.Context, scope Scope) error {
	if !slices.ContainsFunc(c.tx.Definitions().Tables, c.tx.Definitions().IsPublished) {
		return nil
	}
	tables, err := scope.begin(ctx, c.tx)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Dropped != 0 || !c.tx.Definitions().IsPublished(t) {
			continue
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
	}
	return nil
}

func (c *checkpoint) expire(ctx context.Context, scope Scope) error {
	expired, err := ExpireHistory(ctx, c.tx, HistoryExpiry{Scope: scope})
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
