package catalog

import (
	"context"
	"maps"
	"slices"
)

// TemporarySchema is the name by which a client knows its temporary relations.
const TemporarySchema = "pg_temp"

// OnCommit is what a commit does to a temporary table.
type OnCommit int

// The choices of ON COMMIT.
const (
	PreserveRows OnCommit = iota
	DeleteRows
	DropTable
)

// temporary is a Tx's own relations. They are defined in memory, and their rows
// are in its connection's temporary database, so nothing of them is shared or
// durable, and making one needs no lock.
type temporary struct {
	schema          ID
	committed, open []*Relation // neither is changed in place

	// merged is base with open added.
	base, merged *Definitions
}

func (t *temporary) set(relations []*Relation) { t.open, t.base = relations, nil }

func (t *temporary) without(id ID) []*Relation {
	return slices.DeleteFunc(slices.Clone(t.open), func(r *Relation) bool { return r.ID == id })
}

func (t *temporary) put(r *Relation) {
	t.set(append(t.without(r.ID), r))
}

func (t *temporary) rollback() {
	if !slices.Equal(t.open, t.committed) {
		t.set(t.committed)
	}
}

// over returns definitions with the temporary relations added.
func (t *temporary) over(base *Definitions) *Definitions {
	if len(t.open) == 0 {
		return base
	}
	if t.base == base {
		return t.merged
	}
	d := *base
	d.Schemas = append(slices.Clone(d.Schemas), &Schema{ID: t.schema, Name: TemporarySchema})
	open := make([]*Relation, len(t.open))
	for i, r := range t.open {
		open[i] = base.linked(r)
	}
	d.Relations = slices.SortedFunc(slices.Values(slices.Concat(d.Relations, open)), func(a, b *Relation) int { return int(a.ID - b.ID) })
	d.relations, d.names, d.grants = maps.Clone(d.relations), maps.Clone(d.names), maps.Clone(d.grants)
	d.grants[t.schema] = []Grant{{Object: t.schema, Role: Public, Privilege: Usage}}
	for _, r := range open {
		d.relations[r.ID], d.names[qualifiedName{r.Schema, r.Name}] = r, r.ID
		d.grants[r.ID] = append([]Grant{{Object: r.ID, Role: r.Creator, Privilege: Owner}}, d.grants[r.ID]...)
	}
	t.base, t.merged = base, &d
	return &d
}

// TemporarySchemaID returns the id of the Tx's own schema.
func (tx *Tx) TemporarySchemaID() ID {
	if tx.temporary.schema == 0 {
		tx.temporary.schema = tx.catalog.NewID()
	}
	return tx.temporary.schema
}

// TemporaryNamed returns the temporary relation with a name, or nil.
func (tx *Tx) TemporaryNamed(name string) *Relation {
	return find(tx.temporary.open, func(r *Relation) bool { return r.Name == name })
}

// DropTemporary removes every temporary relation, as part of the transaction.
func (tx *Tx) DropTemporary(ctx context.Context) error {
	return tx.removeTemporary(ctx, func(*Relation) bool { return true })
}

func (tx *Tx) removeTemporary(ctx context.Context, doomed func(*Relation) bool) error {
	for _, r := range slices.DeleteFunc(slices.Clone(tx.temporary.open), func(r *Relation) bool { return !doomed(r) }) {
		if _, err := tx.Look(ctx); err != nil {
			return err
		}
		if err := tx.RemoveRelation(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// applyOnCommit does what each temporary table asks of a commit.
func (tx *Tx) applyOnCommit(ctx context.Context) error {
	if tx.log.Empty() { // so it has written to none
		return nil
	}
	for _, r := range tx.temporary.open {
		if r.OnCommit == DeleteRows {
			if err := tx.emptyAtCommit(ctx, r); err != nil {
				return err
			}
		}
	}
	return tx.removeTemporary(ctx, func(r *Relation) bool {
		parent := tx.Definitions().relations[r.Parent()]
		return r.OnCommit == DropTable || parent != nil && parent.OnCommit == DropTable
	})
}

func (tx *Tx) emptyAtCommit(ctx context.Context, r *Relation) error {
	// As the step of a definition it also stands for the rows that were written before it.
	return tx.log.Define(ctx, r.EngineObject(), "DELETE FROM "+r.EngineName())
}
