package catalog

import (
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
