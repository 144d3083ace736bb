package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Sources is the users' files from which some data files were made.
type Sources struct {
	Digests []string
	// Once says that the load conflicts with any other of one of them.
	Once bool
}

// AppendSources is Append for files that were loaded from some sources, which it records.
func (tx *Tx) AppendSources(ctx context.Context, t *Table, files []NewFile, sources Sources) error {
	return tx.change(ctx, change{table: t, kind: inserted, added: files, sources: sources})
}

// Loaded returns a set that has those of some sources which a table has had, and has not forgotten.
func (tx *Tx) Loaded(ctx context.Context, t *Table, digests []string) (map[string]bool, error) {
	reader, err := tx.reader(ctx)
	if err != nil {
		return nil, err
	}
	loaded, err := reader.recordedSources(ctx, t, digests)
	if err != nil {
		return nil, err
	}
	for _, c := range changesTo(t, tx.pending) {
		if c.forgets != 0 {
			clear(loaded)
		}
		for _, digest := range c.sources.Digests {
			loaded[digest] = true
		}
	}
	return loaded, nil
}

func changesTo(t *Table, changes []change) []change {
	return slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.table == nil || c.table.ID != t.ID })
}

func (tx *Tx) recordedSources(ctx context.Context, t *Table, digests []string) (map[string]bool, error) {
	recorded := map[string]bool{}
	query := fmt.Sprintf("SELECT digest FROM pga_source WHERE table_id = %d AND end_snapshot IS NULL AND digest IN (SELECT unnest(%s))", t.ID, duck.Texts(digests))
	return recorded, tx.conn.Each(ctx, query, func(r duck.Row) error {
		recorded[r.Text(0)] = true
		return nil
	})
}

// checkSources fails if another transaction has loaded a source that a change is to load only once.
func (tx *Tx) checkSources(ctx context.Context, changes, earlier []change) error {
	for i, c := range changes {
		if !c.sources.Once {
			continue
		}
		loaded := map[string]bool{}
		// After its own TRUNCATE the transaction holds the table, and so knows every record that counts.
		if !slices.ContainsFunc(changesTo(c.table, changes[:i]), func(own change) bool { return own.forgets != 0 }) {
			var err error
			if loaded, err = tx.recordedSources(ctx, c.table, c.sources.Digests); err != nil {
				return err
			}
		}
		for _, other := range changesTo(c.table, earlier) {
			for _, digest := range other.sources.Digests {
				loaded[digest] = true
			}
		}
		if slices.ContainsFunc(c.sources.Digests, func(digest string) bool { return loaded[digest] }) {
			return pgerr.New(pgerr.SerializationFailure, "%w", ErrConflict).
				WithDetail("Another transaction has loaded one of the same files into table %s.", c.table).
				WithHint("Run the transaction again.")
		}
	}
	return nil
}

// ForgetSources lets all that a table has had be loaded again.
func (tx *Tx) ForgetSources(ctx context.Context, t *Table) error {
	reader, err := tx.reader(ctx)
	if err != nil {
		return err
	}
	recorded, err := reader.conn.Int(ctx, fmt.Sprintf("SELECT 1 FROM pga_source WHERE table_id = %d AND end_snapshot IS NULL LIMIT 1", t.ID))
	if err != nil || recorded == 0 && !slices.ContainsFunc(changesTo(t, tx.pending), func(c change) bool { return c.sources.Digests != nil }) {
		return err
	}
	return tx.change(ctx, change{table: t, forgets: reader.LastSnapshot() + 1})
}

// noteSources adds what a change does to the record of sources.
func (b *batch) noteSources(ctx context.Context, c change) error {
	now := int64(b.tx.Snapshot())
	for _, digest := range c.sources.Digests {
		b.sources = append(b.sources, pga.Source{Table: int64(c.table.ID), Digest: digest, Snapshot: now})
	}
	if c.forgets == 0 {
		return nil
	}
	b.sources = slices.DeleteFunc(b.sources, func(s pga.Source) bool { return s.Table == int64(c.table.ID) && s.Snapshot == now })
	return b.tx.exec(ctx, `
		UPDATE pga_source SET end_snapshot = %[2]d
		WHERE table_id = %[1]d AND end_snapshot IS NULL AND (snapshot_id < %[3]d OR snapshot_id = %[2]d)`, c.table.ID, now, c.forgets)
}

// forgetLoads forgets the sources of the loads that an expiry names by their ids.
func (tx *Tx) forgetLoads(ctx context.Context, plan *Expiry, op OperationID) error {
	if plan.loads == "" {
		return nil
	}
	theirs := "end_snapshot IS NULL AND " + plan.loads
	// A repeated call forgets nothing, and must then make no commit.
	if count, err := tx.conn.Int(ctx, "SELECT count(*) FROM pga_source WHERE "+theirs); err != nil || count == 0 {
		return err
	}
	return tx.exec(ctx, "UPDATE pga_source SET end_snapshot = %d, expired_by = nullif(%d, 0) WHERE %s", tx.Snapshot(), op, theirs)
}

// restoreSources remembers again what a table had at a version.
func (tx *Tx) restoreSources(ctx context.Context, t *Table, version SnapshotID) error {
	return tx.exec(ctx, `
		UPDATE pga_source SET end_snapshot = NULL, expired_by = NULL
		WHERE table_id = %d AND snapshot_id <= %[2]d AND %[2]d < end_snapshot`, t.ID, version)
}

// UncheckedFiles returns those of a table's files, but for the queued, that another program
// wrote and whose footers were not checked when they were loaded.
func (tx *Tx) UncheckedFiles(ctx context.Context, t *Table) ([]File, error) {
	var layouts []ID
	for id, l := range tx.view.defs.layouts {
		if l.table == t.ID && l.Foreign && !l.Checked {
			layouts = append(layouts, id)
		}
	}
	if layouts == nil {
		return nil, nil
	}
	return tx.files(ctx, t, fmt.Sprintf(
		"list_contains(%s, layout_id) AND data_file_id NOT IN (SELECT data_file_id FROM pga_files_scheduled_for_deletion)", duck.Ints(layouts)))
}
