package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// schedulerTick is how often the scheduler looks at the clock.
const schedulerTick = 250 * time.Millisecond

// scheduler runs checkpoints for the options checkpoint_every and checkpoint_cron. It is
// one goroutine, so its runs never overlap, and it keeps their times in the catalog.
type scheduler struct {
	tx *lake.Tx
	// Nothing is due before next, for as long as the definitions are still seen.
	seen *catalog.Definitions
	next time.Time
}

// StartScheduler runs the scheduler until the lake closes. Backups have a goroutine of
// their own, so that neither they nor checkpoints hold the other up.
func StartScheduler(l *lake.Lake) error {
	if hold := l.Catalog.Definitions().Unconfirmed(); hold != nil {
		l.Logger.Warn(hold.Message, "detail", hold.Detail, "hint", hold.Hint)
	}
	l.Go(func(ctx context.Context) { l.KeepBackups(ctx, schedulerTick) })
	l.Go(func(ctx context.Context) { keepErasures(ctx, l) })
	tx, err := l.NewTx("the scheduler")
	if err != nil {
		return err
	}
	tx.Author, tx.Role = "scheduler", l.Catalog.Definitions().RoleNamed(catalog.AdminRole).ID
	l.Go(func(ctx context.Context) {
		defer tx.Close()
		s, tick := &scheduler{tx: tx}, time.NewTicker(schedulerTick)
		defer tick.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
			}
			if err := pgerr.Catch(l.Logger, func() error { return s.runDue(ctx) }); err != nil && ctx.Err() == nil {
				l.Logger.Error("the scheduler failed", "error", err)
				s.next = l.Catalog.Now().Add(time.Minute)
			}
		}
	})
	return nil
}

func (s *scheduler) runDue(ctx context.Context) error {
	now, defs := s.tx.Lake.Catalog.Now(), s.tx.Lake.Catalog.Definitions()
	if defs == s.seen && (s.next.IsZero() || now.Before(s.next)) {
		return nil
	}
	s.seen, s.next = defs, time.Time{}
	due, err := s.due(ctx, now)
	if err != nil || len(due) == 0 {
		return err
	}
	last, failures := s.tx.Lake.Catalog.LastOperation(), map[*catalog.Table]error{}
	switch failure := s.checkpoint(ctx, due); {
	case failure == nil:
	case len(due) == 1:
		failures[due[0]] = failure
	default:
		// One table's trouble must not keep the others from being cleaned.
		for _, t := range due {
			if err := s.checkpoint(ctx, []*catalog.Table{t}); err != nil {
				failures[t] = fmt.Errorf("%s: %w", t, err)
			}
		}
	}
	s.next = now
	return s.tx.Atomically(ctx, func() error { return s.record(ctx, due, now, last, failures) })
}

// due returns the tables whose time has come, and notes when the next one's will.
func (s *scheduler) due(ctx context.Context, now time.Time) (due []*catalog.Table, err error) {
	if !slices.ContainsFunc(s.seen.Tables, func(t *catalog.Table) bool {
		_, every := s.seen.Option(catalog.CheckpointEvery, t)
		_, byCron := s.seen.Option(catalog.CheckpointCron, t)
		return every || byCron
	}) {
		return nil, nil
	}
	nextRuns, err := s.tx.NextRuns(ctx, now)
	if err != nil {
		return nil, err
	}
	for _, t := range s.seen.Tables {
		switch next, ok := nextRuns[t.ID]; {
		case !ok:
		case !next.After(now):
			due = append(due, t)
		case s.next.IsZero() || next.Before(s.next):
			s.next = next
		}
	}
	return due, nil
}

func (s *scheduler) checkpoint(ctx context.Context, tables []*catalog.Table) error {
	var scope Scope
	if len(tables) < len(s.seen.Tables) {
		scope.among = func(t *catalog.Table) bool {
			return slices.ContainsFunc(tables, func(due *catalog.Table) bool { return due.ID == t.ID })
		}
	}
	s.tx.Lone = true
	defer s.tx.TakeWarnings()
	return s.tx.Atomically(ctx, func() error {
		return pgerr.Catch(s.tx.Lake.Logger, func() error {
			_, _, err := Checkpoint(ctx, s.tx, scope)
			return err
		})
	})
}

// record writes down a run, whose operations came after one.
func (s *scheduler) record(ctx context.Context, tables []*catalog.Table, began time.Time, after catalog.OperationID, failures map[*catalog.Table]error) error {
	if err := s.tx.Lock(ctx); err != nil {
		return err
	}
	if err := s.recordFailures(ctx, tables, began, failures); err != nil {
		return err
	}
	warned, err := s.tx.Warned(ctx, after)
	if err != nil {
		return err
	}
	return s.tx.RecordRun(ctx, tables, began, func(t *catalog.Table) catalog.Verdict {
		switch {
		case failures[t] != nil:
			return catalog.RunFailed
		case slices.Contains(warned, t.ID) || slices.Contains(warned, catalog.Lake):
			return catalog.RunWarned
		}
		return catalog.RunCompleted
	})
}

func (s *scheduler) recordFailures(ctx context.Context, tables []*catalog.Table, began time.Time, failures map[*catalog.Table]error) error {
	var failure error
	var details []catalog.Detail
	for _, t := range tables {
		if err := failures[t]; err != nil {
			failure = errors.Join(failure, err)
			details = append(details, catalog.Detail{Table: t, Arguments: policyOf(s.seen, t), Warning: "the checkpoint failed with SQLSTATE " + string(pgerr.From(err).Code)})
		}
	}
	if failure == nil {
		return nil
	}
	s.tx.Lake.Logger.Warn("a scheduled checkpoint failed; see metastore.operations", "sqlstate", pgerr.From(failure).Code)
	op, err := s.tx.RecordOperation(ctx, catalog.Operation{Kind: catalog.CheckpointKind, Began: began, Error: failure.Error()})
	if err != nil {
		return err
	}
	return s.tx.Explain(ctx, op, details)
}
