package catalog

import (
	"slices"

	"github.com/dredge/dredge/pgdata"
)

// Enum is an enumerated type. A column holds its labels as text, so a file needs no
// dictionary, and a new label changes no row.
type Enum struct {
	// Array is the id of the type of its arrays.
	Array  ID      `json:"array"`
	Labels []Label `json:"labels"`
}

// Label is a value of an enum.
type Label struct {
	ID   ID     `json:"id"`
	Text string `json:"text"`
}

func oidOf(id ID) pgdata.OID { return pgdata.FirstUserOID + pgdata.OID(id) }

// EnumType returns the type of the enum with an id.
func (d *Definitions) EnumType(id ID) pgdata.Type { return d.enums[oidOf(id)].Type() }

// TypeOfOID is pgdata.TypeOfOID that also knows the enums.
func (d *Definitions) TypeOfOID(oid pgdata.OID) (pgdata.Type, bool) {
	for _, e := range d.enums {
		switch oid {
		case e.OID:
			return e.Type(), true
		case e.Array:
			return pgdata.ListOf(e.Type()), true
		}
	}
	return pgdata.TypeOfOID(oid)
}

// Current returns a type with its enum as that now is. One that has been dropped, which an
// old version may still have, leaves text.
func (d *Definitions) Current(t pgdata.Type) pgdata.Type {
	if t.ValueEnum() == nil {
		return t
	}
	return t.Replace(func(t pgdata.Type) pgdata.Type { return d.enums[t.Enum.OID].Type() })
}

// declaredOID returns what the catalog keeps of how a type was declared, and declaredAs reads that.
func declaredOID(t pgdata.Type) pgdata.OID {
	if e := t.ValueEnum(); e != nil {
		return e.OID
	}
	return declaredPart(&t).Declared
}

func declaredAs(t *pgdata.Type, oid pgdata.OID, length int32) {
	part := declaredPart(t)
	if oid >= pgdata.FirstUserOID {
		part.Enum = &pgdata.Enum{OID: oid} // until linkEnums
	} else {
		part.Declared, part.Length = oid, length
	}
}

// linkEnums ends the reading of definitions, by giving each column its enum's labels.
func (d *Definitions) linkEnums() {
	d.enums = map[pgdata.OID]*pgdata.Enum{}
	for _, r := range d.Relations {
		if r.Enum == nil {
			continue
		}
		e := &pgdata.Enum{OID: oidOf(r.ID), Array: oidOf(r.Enum.Array), Name: QuoteName(r.Name)}
		for _, label := range r.Enum.Labels {
			e.Labels = append(e.Labels, label.Text)
		}
		d.enums[e.OID] = e
	}
	for _, t := range d.Tables {
		d.link(t.Columns)
		for i := range t.history {
			t.history[i].Type = d.Current(t.history[i].Type)
		}
		if t.Materialized != nil {
			d.linkView(&t.Materialized.View)
		}
	}
	for _, r := range d.Relations {
		if r.Heap != nil {
			d.link(r.Heap.Columns)
		} else if r.View != nil {
			d.linkView(r.View)
		}
	}
}

func (d *Definitions) linkView(v *View) {
	d.link(v.Columns)
	for _, use := range v.Uses {
		d.link(use.Columns)
	}
}

func (d *Definitions) link(columns []Column) {
	for i, c := range columns {
		columns[i].Type = d.Current(c.Type)
	}
}

// linked returns a temporary relation, which is kept in memory, with its enums as they now are.
func (d *Definitions) linked(r *Relation) *Relation {
	if r.Heap == nil || !slices.ContainsFunc(r.Heap.Columns, func(c Column) bool { return c.Type.ValueEnum() != nil }) {
		return r
	}
	copied := *r
	copied.Heap = r.Heap.Clone()
	d.link(copied.Heap.Columns)
	return &copied
}

// UsersOf returns the live tables and views that have a column of an enum.
func (d *Definitions) UsersOf(enum ID) (objects []Object) {
	for _, s := range d.Schemas {
		for _, o := range d.Contents(s.ID) {
			if slices.ContainsFunc(o.Columns(), func(c Column) bool { return declaredOID(c.Type) == oidOf(enum) }) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}
