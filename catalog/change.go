package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/commit"
	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// change is one write, as a value: files that end, files that begin, or both. With
// no table, it is only the record of an operation, or its details.
type change struct {
	// table is as the write saw it. The statistics of added follow its columns.
	table *Table
	kind  string
	ended []File
	added []NewFile
	// thinned is the files from which deletions take rows.
	thinned   []File
	deletions []Deletion
	// When those and ended were seen to be current, rewrites was the table's count, and
	// deleted the number of their rows that the catalog had as deleted.
	rewrites, deleted int64
	operation         pga.Operation
	// search, if set, is all that it has: what the changes after it rely on.
	search  *Search
	details []pga.OperationDetail
	// sources is what added was loaded from.
	sources Sources
	// forgets, if set, is all that it does: to the sources that the transaction has loaded, and snapshots before this one.
	forgets SnapshotID
}

// The kinds of change that replace files.
const (
	Deleted   = "deleted_from_table"
	Updated   = "updated_table"
	Compacted = "compacted_table"
)

const (
	inserted      = "inserted_into_table"
	restoredTable = "restored_table"
)

// firstDraft is the first of the provisional ids that files have until their change
// is applied. Real ids follow the order of the commits.
const firstDraft FileID = 1 << 62

// ErrConflict is in the chain of the error of a write that another has overtaken.
var ErrConflict = commit.ErrConflict

// Append adds newly loaded files to a table.
func (tx *Tx) Append(ctx context.Context, t *Table, files []NewFile) error {
	return tx.change(ctx, change{table: t, kind: inserted, added: files})
}

// Replace makes a version in which some files take the place of others.
// The change is one of the kinds in pga_snapshot_changes.
func (tx *Tx) Replace(ctx context.Context, t *Table, kind string, old []FileID, files []NewFile) error {
	ended, err := tx.FilesOf(ctx, t, old)
	if err != nil {
		return err
	}
	if len(ended) < len(old) {
		return ErrConflict
	}
	return tx.Rewrite(ctx, t, Rewrite{Kind: kind, Ended: ended, Added: files})
}

// Rewrite is a change to the rows that a table has.
type Rewrite struct {
	// Kind is one of those in pga_snapshot_changes.
	Kind string
	// Ended and Thinned are as they were listed when their rows were read.
	Ended []File
	Added []NewFile
	// Thinned is the files that stay, less the rows in Deletions.
	Thinned   []File
	Deletions []Deletion
}

// Rewrite makes a version with a change, unless that has no file to end or thin.
func (tx *Tx) Rewrite(ctx context.Context, t *Table, r Rewrite) error {
	inputs := slices.Concat(r.Ended, r.Thinned)
	if len(inputs) == 0 {
		return nil
	}
	now, err := tx.FilesOf(ctx, t, idsOf(inputs))
	if err != nil {
		return err
	}
	if len(now) < len(inputs) || rowsOf(now) != rowsOf(inputs) {
		return ErrConflict
	}
	c := change{table: t, kind: r.Kind, ended: r.Ended, added: r.Added, thinned: r.Thinned, deletions: r.Deletions}
	c.rewrites, c.deleted = tx.view.stamps[t.ID].rewrites, tx.recordedDeletions(inputs)
	if tx.mode == repeatable && !tx.Locked() && tx.catalog.published.Load().stamps[t.ID].rewrites != c.rewrites {
		// Its commit would find this too, but only after more work that is in vain.
		if err := tx.catalog.check(ctx, c); err != nil {
			return err
		}
	}
	return tx.change(ctx, c)
}

// recordedDeletions counts the deleted rows of some files, but for those of the pending changes.
func (tx *Tx) recordedDeletions(files []File) (rows int64) {
	var own []Deletion
	for _, c := range tx.pending {
		own = append(own, c.deletions...)
	}
	pending := deletedBy(own)
	for _, f := range files {
		rows += f.Deleted - pending[f.ID]
	}
	return rows
}

// check fails if a change conflicts with the newest state.
func (c *Catalog) check(ctx context.Context, proposed change) error {
	tx, err := c.NewTx("a check for conflicts")
	if err != nil {
		return err
	}
	defer tx.Close()
	if err := tx.Glance(ctx); err != nil {
		return err
	}
	return tx.newJudge().Admit(ctx, tx.needsOf([]change{proposed}))
}

// change applies a change if the writer lock is held, and else keeps it for then.
func (tx *Tx) change(ctx context.Context, c change) error {
	if len(c.added) > 0 {
		tx.NoteWrite()
	}
	c.added = slices.Clone(c.added)
	for i := range c.added {
		c.added[i].ID, c.added[i].Origin = firstDraft+tx.drafts, soleOrigin(c.added[i].Origins, Current)
		tx.drafts++
	}
	if !tx.Locked() {
		tx.pending = append(tx.pending, c)
		return nil
	}
	if err := tx.admit(ctx, tx.newJudge(), []change{c}, nil); err != nil {
		return err
	}
	return tx.apply(ctx, c)
}

// admit fails unless some changes can follow the newest state, and the earlier changes
// that a judge has admitted. The writer lock must be held.
func (tx *Tx) admit(ctx context.Context, judge *commit.Judge, changes, earlier []change) error {
	if err := tx.checkSearches(ctx, changes, earlier); err != nil {
		return err
	}
	if err := tx.checkSources(ctx, changes, earlier); err != nil {
		return err
	}
	return judge.Admit(ctx, tx.needsOf(changes))
}

// apply writes admitted changes into the open snapshot.
func (tx *Tx) apply(ctx context.Context, changes ...change) error {
	b := tx.newBatch()
	if err := b.apply(ctx, changes); err != nil {
		return err
	}
	return b.flush(ctx)
}

// needsOf returns what some changes need of the newest state.
func (tx *Tx) needsOf(changes []change) (needs []commit.Change) {
	for _, c := range changes {
		if c.table == nil {
			continue
		}
		need := commit.Change{Table: commit.TableID(c.table.ID), Name: c.table.String(), Rewrites: c.rewrites, Deleted: c.deleted, Checked: checkIDs(c.table)}
		if schema := tx.view.defs.SchemaNamed(c.table.SchemaName); schema != nil {
			named := tx.view.defs.Named(schema.ID, c.table.Name).ID()
			need.Displaced = named != 0 && named != c.table.ID
		}
		need.Incomplete = len(c.ended)+len(c.thinned) > 0 && len(c.added) > 0 && regained(c.table, tx.view.defs.Table(c.table.ID))
		for _, f := range slices.Concat(c.ended, c.thinned) {
			if f.Recorded() {
				need.Inputs = append(need.Inputs, commit.FileID(f.ID))
			}
		}
		for i, column := range c.table.Columns {
			if len(c.added) > 0 {
				hasNulls := slices.ContainsFunc(c.added, func(f NewFile) bool { return f.Stats[i].Nulls > 0 })
				need.Written = append(need.Written, commit.Written{ID: commit.ColumnID(column.ID), Type: column.Type, HasNulls: hasNulls})
			}
		}
		needs = append(needs, need)
	}
	return needs
}

// regained reports whether a restore has brought back a column that a table had dropped.
func regained(then, now *Table) bool {
	return now != nil && now != then && slices.ContainsFunc(now.Columns, func(c Column) bool {
		return slices.ContainsFunc(then.history, func(old columnRow) bool { return old.ID == c.ID }) &&
			!slices.ContainsFunc(then.Columns, func(old Column) bool { return old.ID == c.ID })
	})
}

// statsFor returns an added file's statistics for a column that the table has now.
func (c *change) statsFor(f *NewFile, column Column) ColumnStats {
	if i := slices.IndexFunc(c.table.Columns, func(written Column) bool { return written.ID == column.ID }); i >= 0 {
		return f.Stats[i]
	}
	stats := constantStats(column)
	stats.Values, stats.Nulls = stats.Values*f.Rows, stats.Nulls*f.Rows
	return stats
}

// addedTo returns the added files, with statistics that follow a table's columns of now.
func (c *change) addedTo(t *Table) []NewFile {
	if slices.EqualFunc(t.Columns, c.table.Columns, func(a, b Column) bool { return a.ID == b.ID }) {
		return c.added
	}
	files := slices.Clone(c.added)
	for i := range files {
		files[i].Stats = make([]ColumnStats, len(t.Columns))
		for j, column := range t.Columns {
			files[i].Stats[j] = c.statsFor(&c.added[i], column)
		}
	}
	return files
}

// viewed is a transaction's view, as the rules of conflict ask about it.
type viewed struct{ tx *Tx }

func (tx *Tx) newJudge() *commit.Judge { return &commit.Judge{Lake: viewed{tx}} }

func (v viewed) Table(id commit.TableID) (commit.Table, bool) {
	t := v.tx.view.defs.Object(ID(id)).Table
	if t == nil {
		return commit.Table{}, false
	}
	now := commit.Table{Rewrites: v.tx.view.stamps[t.ID].rewrites, Columns: make([]commit.Column, len(t.Columns)), Checks: checkIDs(t)}
	for i, c := range t.Columns {
		now.Columns[i] = commit.Column{ID: commit.ColumnID(c.ID), Type: c.Type, NotNull: c.NotNull, HasInitial: c.Initial != nil}
	}
	return now, true
}

func (v viewed) Current(ctx context.Context, table commit.TableID, ids []commit.FileID) (files int, deleted int64, err error) {
	query := fmt.Sprintf("SELECT count(*), sum(deleted_count) FROM pga_data_file WHERE table_id = %d AND end_snapshot IS NULL AND %s", table, inFiles(ids))
	err = v.tx.conn.Each(ctx, query, func(r duck.Row) error {
		files, deleted = int(r.Int(0)), r.Int(1)
		return nil
	})
	return files, deleted, err
}
