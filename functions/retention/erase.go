package retention

import (
	"cmp"
	"context"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// Erasure asks for rows to be removed for good.
type Erasure struct {
	Scope
	// Reference is the user's ticket, or empty.
	Reference  string
	Predicates Predicates
}

// Erased is what an erasure did to one table, or would do.
type Erased struct {
	// ID is zero in a dry run.
	ID    catalog.ErasureID
	Table string
	// Rows counts current ones, and Files all that are to be deleted.
	Rows, Versions, Files int64
}

// target is a table that an erasure searches, and what it has found there.
type target struct {
	catalog.Object
	table *catalog.Table // by AsTable
	// hold is the legal hold under which it is only searched, or with blocked, the foreign key that keeps its rows.
	hold    string
	blocked bool
	// versions is a lake table's count when it was listed.
	versions int64

	// matched says that some file has a row to erase. Rows counts the current ones.
	matched bool
	rows    int64
	// files has, in a dry run, the current files that would be rewritten.
	files []catalog.FileID
}

// erasure is one run. It is one transaction, however many tables it has.
type erasure struct {
	Erasure
	tx *lake.Tx
	// column is that of erase_subject.
	column string
	// list returns the tables to search, as the view has them.
	list func(context.Context) ([]catalog.Object, error)
	// search fills in what a target has, and with remove, deletes its current rows.
	search func(ctx context.Context, t *target, remove bool) error
}

// Erase removes rows for good: it has deleteRows delete them, expires all the
// table's history, since any of it may hold them, and sweeps the table's queue.
func Erase(ctx context.Context, tx *lake.Tx, scope Scope, deleteRows func(*catalog.Table) (int64, error)) (rows int64, err error) {
	e := &erasure{Erasure: Erasure{Scope: scope}, tx: tx}
	e.list = func(ctx context.Context) ([]catalog.Object, error) {
		named, err := e.named(ctx)
		return []catalog.Object{named}, err
	}
	e.search = func(_ context.Context, t *target, remove bool) (err error) {
		t.matched = true
		if remove && t.Table != nil && t.Table.Dropped == 0 {
			t.rows, err = deleteRows(t.Table)
		}
		return err
	}
	done, err := e.run(ctx)
	if err != nil {
		return 0, err
	}
	return done[0].Rows, nil
}

// named returns the table that the call names, which a legal hold forbids it to erase from.
func (e *erasure) named(ctx context.Context) (object catalog.Object, err error) {
	object, _ = e.tx.Resolve(ctx, *e.Table) // any failure comes again below
	switch r := object.Relation; {
	case r == nil || r.Heap == nil:
		object = catalog.Object{}
		object.Table, err = e.tx.TableOrDropped(ctx, *e.Table)
	case r.Temporary:
		err = pgerr.Unsupported("an erasure from a temporary table").WithHint("Use DELETE: its rows are in no file that outlasts the session.")
	}
	if err == nil {
		_, err = e.unheld(e.tx, []*catalog.Table{e.tx.Definitions().AsTable(object)})
	}
	return object, err
}

func (e *erasure) run(ctx context.Context) ([]Erased, error) {
	// The predicate and the value are left out.
	e.asked = func(*catalog.Table) string {
		return arguments(textArgument("column_name", e.column), textArgument("reference", e.Reference))
	}
	find := e.remove
	if e.DryRun {
		find = e.preview
	}
	targets, err := find(ctx)
	if err != nil {
		return nil, err
	}
	deferred, err := e.tx.DeferredErasures(ctx, e.Reference, e.column)
	if err != nil {
		return nil, err
	}
	idle := func(t *target) bool { return !t.matched && deferred[t.table.ID] == 0 }
	e.warnOfCopies(targets, idle)
	targets = slices.DeleteFunc(targets, idle)
	if len(targets) == 0 {
		e.tx.Notify(pgerr.Notice("nothing to erase: no row matches, in any version or queued file").
			WithHint("Rows that were deleted earlier may be left in the catalog's bytes, until metastore.scrub()."))
		return nil, nil
	}
	plan, done, err := e.plan(ctx, targets)
	if err != nil || e.DryRun {
		return done, err
	}
	return done, e.finish(ctx, targets, plan, deferred, done)
}

// warnOfCopies names the materialized views that may have kept what a table no longer has.
// It leaves out those that were searched themselves, and those that an erasure will wait for.
func (e *erasure) warnOfCopies(targets []*target, idle func(*target) bool) {
	defs, covered := e.tx.Definitions(), map[catalog.ID]bool{}
	for _, t := range targets {
		covered[t.ID()] = true
		if idle(t) {
			continue
		}
		for _, view := range defs.Copiers(t.ID()) {
			covered[view.ID] = true
		}
	}
	for _, t := range targets {
		for _, view := range defs.Copiers(t.ID()) {
			if covered[view.ID] {
				continue
			}
			covered[view.ID] = true
			e.tx.Warn(view, pgerr.Warning("did not search materialized view %s, which may have kept rows that %s no longer has", view, t.describe()).
				WithHint("Erase from the view too; or refresh it, expire its history and sweep."))
		}
	}
}

func (e *erasure) targets(ctx context.Context) (targets []*target, err error) {
	defs, err := e.tx.View(ctx)
	if err != nil {
		return nil, err
	}
	if hold := defs.Unconfirmed(); hold != nil {
		return nil, hold
	}
	objects, err := e.list(ctx)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		t := &target{Object: o, table: defs.AsTable(o)}
		t.hold = defs.LegalHold(t.table)
		for _, reached := range defs.DeletesReach(o.ID()) {
			t.hold = cmp.Or(t.hold, defs.LegalHold(defs.AsTable(catalog.Object{Relation: reached})))
		}
		t.versions = e.tx.VersionCount(t.table)
		targets = append(targets, t)
	}
	return targets, nil
}

// unheldLake returns the lake tables that the erasure may change, among some targets.
func unheldLake(targets []*target) (tables []*catalog.Table) {
	for _, t := range targets {
		if t.Table != nil && t.hold == "" {
			tables = append(tables, t.Table)
		}
	}
	return tables
}

func (e *erasure) searchOne(ctx context.Context, t *target, remove bool) error {
	// The scan is over before the sweep, and must not hold its files.
	defer e.tx.InnerLease()()
	if remove && e.isReferredTo(t) {
		return e.removeReferred(ctx, t)
	}
	if err := e.search(ctx, t, remove && t.hold == ""); err != nil || !t.matched || t.hold != "" || t.Table == nil || t.Table.Dropped != 0 {
		return err
	}
	// Rows that were deleted without a rewrite are history too, and may be the ones to erase.
	if remove {
		return e.tx.Fold(ctx, t.Table)
	}
	unfolded, err := e.tx.Unfolded(ctx, t.Table)
	for _, f := range unfolded {
		t.files = append(t.files, f.ID)
	}
	return err
}

func (e *erasure) preview(ctx context.Context) ([]*target, error) {
	if _, err := e.tx.ViewCatalog(ctx); err != nil {
		return nil, err
	}
	targets, err := e.targets(ctx)
	if err != nil {
		return nil, err
	}
	rehearsed := slices.ContainsFunc(targets, e.isReferredTo)
	for _, t := range targets {
		if rehearsed && t.Table == nil {
			continue
		}
		if err := e.searchOne(ctx, t, false); err != nil {
			return nil, err
		}
	}
	if rehearsed {
		err = e.rehearseHeaps(ctx, targets)
	}
	return targets, err
}

// remove deletes the current rows, and takes the writer lock once the files are written.
// If rows or tables have come meanwhile it begins again, keeping more writers out each time.
func (e *erasure) remove(ctx context.Context) ([]*target, error) {
	for attempt := 1; ; attempt++ {
		targets, err := e.hold(ctx, attempt)
		if err != nil {
			return nil, err
		}
		undeleted, err := e.tx.Savepoint(ctx)
		if err != nil {
			return nil, err
		}
		if done, err := e.removeOnce(ctx, targets); err != nil || done {
			return targets, err
		}
		if err := e.tx.RollbackTo(ctx, undeleted); err != nil {
			return nil, err
		}
	}
}

// hold returns the targets, once the transaction is the one rewriter of the lake tables among them.
func (e *erasure) hold(ctx context.Context, attempt int) ([]*target, error) {
	if attempt > 2 {
		if err := e.tx.Lock(ctx); err != nil {
			return nil, err
		}
	}
	for held := map[catalog.ID]bool{}; ; {
		targets, err := e.targets(ctx)
		wanted := slices.DeleteFunc(unheldLake(targets), func(t *catalog.Table) bool { return held[t.ID] })
		if err != nil || len(wanted) == 0 {
			return targets, err
		}
		if err := e.tx.LockTables(ctx, wanted...); err != nil {
			return nil, err
		}
		for _, t := range wanted {
			held[t.ID] = true
			if attempt != 2 {
				continue
			}
			if err := e.tx.BarAppends(ctx, t); err != nil {
				return nil, err
			}
		}
	}
}

// removeOnce reports whether it has seen every row. Heap tables come last, since their
// writers wait from then on.
func (e *erasure) removeOnce(ctx context.Context, targets []*target) (done bool, err error) {
	for _, t := range targets {
		if t.Table == nil {
			continue
		}
		if err := e.searchOne(ctx, t, true); err != nil {
			return false, err
		}
	}
	if err := e.holdHeaps(ctx, targets); err != nil {
		return false, err
	}
	if err := e.tx.Lock(ctx); err != nil {
		return false, err
	}
	now, err := e.targets(ctx)
	if err != nil || !slices.EqualFunc(targets, now, sameTarget) {
		return false, err
	}
	for i, t := range targets {
		t.Object, t.table = now[i].Object, now[i].table
		if t.Table != nil {
			err = e.tx.CheckNewest(t.Table)
		} else {
			err = e.searchOne(ctx, t, true)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

func sameTarget(a, b *target) bool {
	return a.ID() == b.ID() && a.hold == b.hold && (a.hold != "" || a.versions == b.versions)
}

func changed(targets []*target) []*target {
	return slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !t.matched || t.hold != "" })
}

// plan plans the end of all history in the tables that match, since any of it may hold the
// rows, and says what becomes of each target.
func (e *erasure) plan(ctx context.Context, targets []*target) (*catalog.Expiry, []Erased, error) {
	var rules []catalog.HistoryRule
	for _, t := range unheldLake(changed(targets)) {
		rules = append(rules, catalog.HistoryRule{Table: t, Keep: 1})
	}
	plan, err := e.tx.PlanHistoryExpiry(ctx, rules, nil)
	if err != nil {
		return nil, nil, err
	}
	plan.Final = true
	done := make([]Erased, len(targets))
	for i, t := range targets {
		done[i].Table = t.table.String()
		if t.hold != "" {
			e.tx.Warn(t.table, pgerr.Warning("%s %s alone, though it has rows to erase: %s", e.tense("left", "would leave"), t.table, t.hold))
			continue
		}
		done[i].Rows = t.rows
		if t.matched && t.Table != nil {
			if err := e.count(ctx, t, plan, &done[i]); err != nil {
				return nil, nil, err
			}
		}
		e.tx.Notify(pgerr.Notice("%s %s from %s", e.tense("erased", "would erase"), Count(t.rows, "row"), t.describe()))
	}
	return plan, done, nil
}

func (t *target) describe() string {
	if t.table.Dropped != 0 {
		return "the dropped table " + t.table.String()
	}
	return t.table.String()
}

// count finds the versions and files that go.
func (e *erasure) count(ctx context.Context, t *target, plan *catalog.Expiry, done *Erased) error {
	if i := slices.IndexFunc(plan.Tables, func(p catalog.TableExpiry) bool { return p.Table.ID == t.ID() }); i >= 0 {
		done.Versions = plan.Tables[i].Versions
	}
	tables := []*catalog.Table{t.Table}
	past, err := e.tx.Backlog(ctx, tables)
	done.Files = past.History.Files + past.Queued.Files
	if err != nil || !e.DryRun || len(t.files) == 0 {
		return err
	}
	// The files with the rows are still current, and so is a version, unless that is the transaction's own.
	done.Files += int64(len(slices.Compact(slices.Sorted(slices.Values(t.files)))))
	current, err := e.tx.Versions(ctx, tables, catalog.Current)
	if !e.tx.Locked() || current[t.ID()].Snapshot != e.tx.Snapshot() {
		done.Versions++
	}
	return err
}
