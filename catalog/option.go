package catalog

import (
	"context"
	"time"

	"github.com/dredge/dredge/duck"
)

// Option is the name of a setting of the lake, a schema or a table.
type Option string

// The options.
const (
	RetireOlderThan Option = "retire_older_than"
	ExpireOlderThan Option = "expire_older_than"
	RetainLast      Option = "retain_last"
	DeleteOlderThan Option = "delete_older_than"
	OrphanOlderThan Option = "orphan_older_than"
	AutoCompact     Option = "auto_compact"
	CheckpointEvery Option = "checkpoint_every"
	TargetFileSize  Option = "target_file_size"
	Compression     Option = "compression"
	AuditOlderThan  Option = "audit_older_than"
	GCEnabled       Option = "gc_enabled"
)

// Lake is the scope of an option that is set for the whole lake.
const Lake ID = 0

type optionKey struct {
	name  Option
	scope ID
}

const selectOptions = "SELECT option_name, object_id, value FROM pga_option"

func (d *Definitions) readOption(r duck.Row) error {
	d.options[optionKey{Option(r.Text(0)), ID(r.Int(1))}] = r.Text(2)
	return nil
}

// Option returns an option's value for a table, or for the lake if t is nil.
// The narrowest scope wins.
func (d *Definitions) Option(name Option, t *Table) (string, bool) {
	scopes := []ID{Lake}
	if t != nil {
		scopes = []ID{t.ID, t.Schema, Lake}
	}
	for _, scope := range scopes {
		if value, ok := d.options[optionKey{name, scope}]; ok {
			return value, true
		}
	}
	return "", false
}

// LegalHold describes the hold on a table, or on the lake if t is nil. It is
// empty if there is none. A narrower scope cannot lift a hold.
func (d *Definitions) LegalHold(t *Table) string {
	held := func(scope ID) bool { return d.options[optionKey{GCEnabled, scope}] == "false" }
	switch {
	case held(Lake):
		return "legal hold on the lake (gc_enabled is false)"
	case t != nil && held(t.Schema):
		return "legal hold on schema " + t.SchemaName + " (gc_enabled is false)"
	case t != nil && held(t.ID):
		return "legal hold on table " + t.String() + " (gc_enabled is false)"
	}
	return ""
}

// SetOption sets an option for a scope, or unsets it for a nil value.
func (tx *Tx) SetOption(ctx context.Context, name Option, scope ID, value *string) error {
	return tx.define(ctx, `
		DELETE FROM pga_option WHERE option_name = %[1]s AND object_id = %[2]d;
		INSERT INTO pga_option SELECT %[1]s, %[3]s, %[2]d WHERE %[3]s IS NOT NULL`,
		duck.Quote(string(name)), scope, duck.QuoteOptional(value))
}

// LastRuns returns when the scheduler last ran for each table.
func (tx *Tx) LastRuns(ctx context.Context) (map[ID]time.Time, error) {
	runs := map[ID]time.Time{}
	return runs, tx.conn.Each(ctx, "SELECT table_id, last_run FROM pga_schedule", func(r duck.Row) error {
		runs[ID(r.Int(0))] = r.Time(1)
		return nil
	})
}

// SetLastRun records a run of the scheduler.
func (tx *Tx) SetLastRun(ctx context.Context, tables []*Table, at time.Time) error {
	return tx.exec(ctx, `
		DELETE FROM pga_schedule WHERE %[1]s;
		INSERT INTO pga_schedule SELECT table_id, %[2]s FROM pga_table_stats WHERE %[1]s`, inTables(tables), duck.Instant(at))
}
