package model

import (
	"fmt"
	"slices"
	"strconv"
)

const nameTaken sqlstate = "42P07"

func rowIDs(files []*file) (ids []string) {
	for _, r := range (&version{files: files}).rows() {
		ids = append(ids, strconv.Itoa(r.id))
	}
	return ids
}

// removed returns the ids of the rows that an edit removed.
func (e edit) removed() []string { return without(rowIDs(e.ended), rowIDs(e.written)) }

// undoing returns the current files that an undo ends, and those that it makes current.
// If a file of the expiry's version has been merged since, it undoes every compaction too.
func (t *table) undoing(part expiryPart) (ended, revived []*file) {
	if len(part.ended) == 0 {
		return nil, nil
	}
	before, made := t.at(part.made-1), t.at(part.made)
	if before == nil {
		return t.current().files, nil
	}
	mergedSince := len(without(without(made.files, before.files), t.current().files)) > 0
	wanted := slices.Clone(before.files)
	for i, v := range t.versions {
		if v.id < part.made {
			continue
		}
		for _, f := range without(v.files, t.versions[i-1].files) {
			if !slices.ContainsFunc(f.rows, func(r row) bool { return r.origin != v.id }) {
				wanted = append(wanted, f)
			}
		}
	}
	now := made.files
	if mergedSince {
		now = t.current().files
	}
	ended, revived = without(now, wanted), without(wanted, now)
	if !mergedSince {
		revived = without(before.files, now)
	}
	return ended, revived
}

// regained reports whether a rewrite lacks a column that a restore has since brought back.
func (t *table) regained(c change) bool {
	return len(c.ended) > 0 && len(c.written) > 0 && slices.ContainsFunc(t.current().columns, func(now column) bool {
		return c.written[0].column(now.key) == nil && slices.Contains(c.known, now.key)
	})
}

// everHad returns the keys of all the columns that a table has had.
func (t *table) everHad() (keys []int) {
	for _, v := range t.versions {
		for _, c := range v.columns {
			keys = append(keys, c.key)
		}
	}
	return keys
}

// mayReturn returns why a version cannot be made current again, if it cannot.
func (l *lake) mayReturn(t *table, v *version) sqlstate {
	if v == nil || !l.readable(t, v) {
		return tooOld
	}
	if v.id < t.clean {
		return refused
	}
	return ""
}

func (l *lake) restore(t *table, at snapshot) (int, sqlstate) {
	v := t.at(at)
	if failure := l.mayReturn(t, v); failure != "" {
		return 0, failure
	}
	then, now := *v, t.current()
	sameColumns := slices.Equal(then.columns, now.columns)
	lacking := func(files, others []*file) []*file {
		return slices.DeleteFunc(slices.Clone(files), func(f *file) bool {
			return slices.ContainsFunc(others, func(g *file) bool { return f.alike(g, sameColumns) })
		})
	}
	var copies []*file
	for _, f := range lacking(then.files, now.files) {
		copies = append(copies, f.copied())
	}
	if ended := lacking(now.files, then.files); len(ended)+len(copies) > 0 || !sameColumns {
		t.stored = append(t.stored, onDisk(copies)...)
		l.replace(t, ended, copies).columns = then.columns
		t.rememberAgain(func(s source) bool { return s.loaded <= then.id && then.id < s.forgotten })
	}
	return len(then.rows()), ""
}

func (m *machine) restore(t *table) {
	v := pick(m, t.versions[max(0, len(t.versions)-4):]...)
	if v.id > m.lastSnapshot(m.lake) {
		return
	}
	s := statement{writer: true, holds: t, apply: func(l *lake) result { return count(l.restore(l.named(t.name), v.id)) }}
	m.callAs("*", fmt.Sprintf("restore_table('%s', %d", t.name, v.id), s)
}

func (l *lake) dropped() []*table {
	return slices.DeleteFunc(slices.Clone(l.tables), func(t *table) bool { return t.dropped == 0 })
}

func (l *lake) undrop(t *table, name string) (int, sqlstate) {
	last := t.at(t.dropped - 1)
	other := l.named(name)
	switch {
	case t.dropped == l.next:
		return 0, refused
	case other != nil && other.dropped == 0:
		return 0, nameTaken
	case last == nil:
		return 0, noTable
	}
	if failure := l.mayReturn(t, last); failure != "" {
		return 0, failure
	}
	l.dropLapsedTags()
	for _, g := range t.tags {
		if g.version == t.dropped {
			return 0, refused
		}
	}
	l.serial++
	then := *last
	t.current().expiredBy, t.dropped, t.name = l.serial, 0, name
	l.replace(t, nil, then.files).columns = then.columns
	return len(then.rows()), ""
}

// undrop names a table by its id, and keeps each name to one schema.
func (m *machine) undrop() {
	t, baseName := pick(m, m.lake.dropped()...), pick(m, tableNames...)
	if other := m.lake.live(baseName); other != nil && other.schema() != t.schema() || m.behind(m.block()) {
		return
	}
	m.run(fmt.Sprintf("SELECT metastore.undrop_table('#%s', '%s')", t.id, baseName), func(l *lake) result {
		return count(l.undrop(l.inFolder(t.folder), t.schema()+"."+baseName))
	})
}
