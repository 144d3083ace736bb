package lake

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/internal/backups"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// DefaultBackupRetain is the default of the option backup_retain.
const DefaultBackupRetain = 2

const (
	// backupPatience is how long anything waits for a backup, beyond twice the time of the last.
	backupPatience = 10 * time.Second
	// backupRetry is the longest pause after a failure.
	backupRetry = time.Minute
)

// backupPlan is what the options say about backups.
type backupPlan struct {
	Place
	every  string
	retain int
}

func backupPlanOf(defs *catalog.Definitions) backupPlan {
	option := func(name catalog.Option) string {
		value, _ := defs.Option(name, nil)
		return value
	}
	plan := backupPlan{every: option(catalog.BackupEvery), retain: DefaultBackupRetain, Place: Place{
		URI: option(catalog.BackupTo), Endpoint: option(catalog.BackupEndpoint), Region: option(catalog.BackupRegion),
		PathStyle: option(catalog.BackupPathStyle) == "true",
	}}
	if retain, err := strconv.Atoi(option(catalog.BackupRetain)); err == nil {
		plan.retain = retain
	}
	return plan
}

func (p backupPlan) scheduled() bool { return p.URI != "" && p.every != "" }

// backupSchedule runs one backup at a time, in the background, so that whoever wants
// one can give up waiting. Nothing slow is done under mu.
type backupSchedule struct {
	mu      sync.Mutex
	running *backupRun
	// last is the last run that has ended, and good the last that made a backup.
	last, good *backupRun
	// unrecorded is the runs that metastore.operations does not have yet.
	unrecorded []catalog.Operation
}

// backupRun is one attempt at a backup.
type backupRun struct {
	plan    backupPlan
	started time.Time // by the system's clock
	asked   time.Time // by the catalog's
	stop    context.CancelCauseFunc
	ended   chan struct{}

	// The rest is set before ended is closed.
	copied *catalog.Copied // nil if it failed, or none was due
	took   time.Duration
	err    error
	// from and next are the times between which no other is due.
	from, next time.Time
}

var errBackupOutdated = pgerr.New(pgerr.QueryCanceled, "the backup was given up, since its place has changed")

// beginBackup returns the run that is under way, or else a new one, and until when
// it is worth waiting for.
func (l *Lake) beginBackup(plan backupPlan, onlyIfDue bool) (_ *backupRun, deadline time.Time) {
	s := &l.backups
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		run := &backupRun{plan: plan, started: time.Now(), asked: l.Catalog.Now(), ended: make(chan struct{})}
		ctx, stop := context.WithCancelCause(l.background)
		s.running, run.stop = run, stop
		l.Go(func(context.Context) { l.runBackup(ctx, run, onlyIfDue) })
	}
	if s.running.plan.Place != plan.Place {
		s.running.stop(errBackupOutdated)
	}
	deadline = s.running.started.Add(backupPatience)
	if s.good != nil {
		deadline = deadline.Add(2 * s.good.took)
	}
	return s.running, deadline
}

func (l *Lake) runBackup(ctx context.Context, run *backupRun, onlyIfDue bool) {
	defer close(run.ended)
	defer run.stop(nil)
	op := catalog.Operation{Kind: catalog.BackupKind, Began: l.Catalog.Now()}
	run.from, run.next = op.Began, op.Began.Add(backupRetry)
	run.err = pgerr.Catch(l.Logger, func() (err error) {
		op.Done, err = l.backUp(ctx, run, onlyIfDue)
		return err
	})
	run.took = time.Since(run.started)
	if retry := op.Began.Add(backupRetry); run.err != nil && retry.Before(run.next) {
		run.next = retry
	}
	failed := run.err != nil && ctx.Err() == nil
	if failed {
		op.Error = run.err.Error()
		l.Logger.Warn("a scheduled backup failed", "error", run.err, "hint", pgerr.From(run.err).Hint)
	}
	s := &l.backups
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.last = nil, run
	if run.copied != nil {
		s.good = run
	}
	if failed || run.copied != nil {
		s.unrecorded = append(s.unrecorded, op)
	}
}

// backUp adds a backup to the place, and only then removes the oldest.
func (l *Lake) backUp(ctx context.Context, run *backupRun, onlyIfDue bool) (made catalog.Tally, err error) {
	now := run.from
	if err := l.setNextBackup(ctx, run, now); err != nil {
		return made, err
	}
	place, err := l.openScheduledPlace(l.Catalog.Definitions(), run.plan.Place)
	if err != nil {
		return made, err
	}
	defer place.Close()
	if err := place.claim(ctx); err != nil {
		return made, err
	}
	earlier, err := backups.List(ctx, place)
	if err != nil {
		return made, place.Failure(ctx, err)
	}
	earlier = slices.DeleteFunc(earlier, func(n backups.Name) bool { return n.Catalog != l.Catalog.UUID() })
	name := backups.Name{Number: 1, Taken: now, Catalog: l.Catalog.UUID()}
	if len(earlier) > 0 {
		name.Number = earlier[0].Number + 1
	}
	if onlyIfDue && len(earlier) > 0 {
		if err := l.setNextBackup(ctx, run, earlier[0].Taken); err != nil || !run.isDue(now) {
			return made, err
		}
		if err := l.setNextBackup(ctx, run, now); err != nil {
			return made, err
		}
	}
	if place.location.Scheme == storage.SchemeFile {
		for _, path := range leftovers(place.Scratch()) {
			l.removeScratch(path)
		}
	}
	copied, err := l.putCatalog(ctx, place.Store, func(checksum uint32) storage.Key {
		name.Checksum = checksum
		return name.Key()
	})
	if err != nil {
		return made, err
	}
	run.copied, made = copied.Copied, catalog.Tally{Files: 1, Bytes: copied.size}
	// Until an admin has accepted a loss, an older backup may yet be wanted.
	if len(earlier) < run.plan.retain || l.Catalog.Definitions().Unconfirmed() != nil || l.LostCommits() > 0 {
		return made, nil
	}
	return made, place.remove(ctx, earlier[run.plan.retain-1:])
}

func (p *scheduledPlace) remove(ctx context.Context, old []backups.Name) error {
	// Another data folder may have adopted the place during the copy.
	if err := p.claim(ctx); err != nil {
		return err
	}
	keys := make([]storage.Key, len(old))
	for i, name := range old {
		keys[i] = name.Key()
	}
	for _, err := range p.Delete(ctx, keys) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return pgerr.New(pgerr.IOError, "the backup was made, but an old one could not be removed: %w", err)
		}
	}
	return nil
}

func (l *Lake) setNextBackup(ctx context.Context, run *backupRun, last time.Time) error {
	tx, err := l.NewTx("a backup")
	if err != nil {
		return err
	}
	defer tx.Close()
	next, err := tx.Shift(ctx, last, run.plan.every, 1)
	if err == nil {
		run.from, run.next = last, next
	}
	return err
}

// isDue is true also if the clock has gone back, which must not put backups off.
func (r *backupRun) isDue(now time.Time) bool { return now.Before(r.from) || !now.Before(r.next) }

// KeepBackups makes the scheduled backups and records them, until ctx ends.
func (l *Lake) KeepBackups(ctx context.Context, tick time.Duration) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(tick):
			l.beginDueBackup()
		}
		if err := pgerr.Catch(l.Logger, l.recordBackups); err != nil && !pgerr.Is(err, pgerr.LockNotAvailable) {
			l.Logger.Warn("cannot record a backup", "error", err)
		}
	}
}

func (l *Lake) beginDueBackup() {
	plan := backupPlanOf(l.Catalog.Definitions())
	l.backups.mu.Lock()
	last := l.backups.last
	l.backups.mu.Unlock()
	if plan.scheduled() && (last == nil || last.plan != plan || last.isDue(l.Catalog.Now())) {
		// After a start or a change of options, it is the place that knows of the last one.
		l.beginBackup(plan, last == nil || last.plan != plan)
	}
}

// recordBackups leaves its work for next time, if the writer lock is long in coming.
func (l *Lake) recordBackups() error {
	s := &l.backups
	s.mu.Lock()
	ops := slices.Clone(s.unrecorded)
	s.mu.Unlock()
	if len(ops) == 0 {
		return nil
	}
	tx, err := l.NewTx("a backup")
	if err != nil {
		return err
	}
	defer tx.Close()
	ctx := context.WithoutCancel(l.background)
	tx.Author, tx.LockTimeout = "scheduler", time.Second
	err = tx.Atomically(ctx, func() error {
		if err := tx.Lock(ctx); err != nil {
			return err
		}
		for _, op := range ops {
			if _, err := tx.RecordOperation(ctx, op); err != nil {
				return err
			}
		}
		return nil
	})
	if !pgerr.Is(err, pgerr.LockNotAvailable) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unrecorded = s.unrecorded[len(ops):]
	}
	return err
}

// awaitBackup renews the scheduled backup unless it will do. That is given nil for one
// from before this start, of which nothing is known. The writer lock must not be held.
func (l *Lake) awaitBackup(ctx context.Context, outdated func(*catalog.Copied) (bool, error)) error {
	for asked := time.Now(); ; {
		plan := backupPlanOf(l.Catalog.Definitions())
		if !plan.scheduled() {
			return nil
		}
		var copied *catalog.Copied
		l.backups.mu.Lock()
		if good := l.backups.good; good != nil && good.plan.Place == plan.Place {
			copied = good.copied
		}
		l.backups.mu.Unlock()
		if renew, err := outdated(copied); err != nil || !renew {
			return err
		}
		run, deadline := l.beginBackup(plan, false)
		if run.plan.Place != plan.Place {
			deadline = asked.Add(backupPatience)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(deadline)):
			return pgerr.New(pgerr.IOError, "the backup to %s is taking too long, and goes on in the background", plan.URI)
		case <-run.ended:
		}
		// One that was under way already may be too old, or have been for another place.
		if run.plan.Place == plan.Place && run.started.After(asked) && (run.err != nil || run.copied != nil) {
			return run.err
		}
	}
}

// RenewBackup comes before a sweep deletes: it renews the scheduled backup, if that
// needs any of the sweep's files. Freeing space comes first, so it waits only so long,
// and a failure is a warning.
func (tx *Tx) RenewBackup(ctx context.Context, op catalog.OperationID) *pgerr.Error {
	err := tx.Lake.awaitBackup(ctx, func(copied *catalog.Copied) (bool, error) {
		outdated, err := tx.Outdates(ctx, op, copied)
		if err != nil || !outdated {
			return false, err
		}
		return true, tx.Lake.slowBackupFailure()
	})
	if err == nil || ctx.Err() != nil {
		return nil
	}
	tx.Lake.Logger.Warn("a sweep goes on though the backup was not renewed", "operation", op, "error", err)
	return backupWarning(err).WithDetail("The sweep went on, so the last backup may name files that are gone.")
}

// slowBackupFailure returns the error of a backup that has just taken long to fail, so
// that a dead bucket is not waited for again by each sweep, or each part of one.
func (l *Lake) slowBackupFailure() error {
	l.backups.mu.Lock()
	defer l.backups.mu.Unlock()
	last := l.backups.last
	if last == nil || last.took < time.Second || time.Since(last.started) > last.took+backupRetry {
		return nil
	}
	return last.err
}

func backupWarning(cause error) *pgerr.Error {
	warning := pgerr.From(cause).As(pgerr.SeverityWarning)
	warning.Message = "could not renew the scheduled backup: " + warning.Message
	return warning
}

// TryBackupOptions follows the commit of an option about backups. It makes the first
// backup to a place, so that the client hears at once if that cannot be done.
func (tx *Tx) TryBackupOptions(ctx context.Context) error {
	if plan := backupPlanOf(tx.Lake.Catalog.Definitions()); !plan.scheduled() && (plan.URI != "" || plan.every != "") {
		tx.Notify(pgerr.Notice("no backup is made until both backup_to and backup_every are set"))
	}
	if err := tx.Lake.awaitBackup(ctx, func(copied *catalog.Copied) (bool, error) { return copied == nil, nil }); err != nil {
		return backupWarning(err)
	}
	return nil
}

func (tx *Tx) renewNow(ctx context.Context) error {
	if err := tx.Lake.awaitBackup(ctx, func(*catalog.Copied) (bool, error) { return true, nil }); err != nil {
		return backupWarning(err)
	}
	return nil
}
