package model

import (
	"cmp"
	"fmt"
	"slices"
)

// This file is the model of merge_on_read. A file with deletions is a file of its own in
// the versions that see those, with the rows that are left, and is never on disk.

// onDisk returns the file that holds a file's rows, and its deleted ones.
func (f *file) onDisk() *file { return cmp.Or(f.whole, f) }

func (f *file) hasDeletions() bool { return f.whole != nil }

func onDisk(files []*file) (stored []*file) {
	for _, f := range files {
		stored = append(stored, f.onDisk())
	}
	return stored
}

// storedRows returns a version's rows with the deleted ones that its files still hold.
func (v *version) storedRows() []row { return (&version{files: onDisk(v.files)}).rows() }

// less returns a file without the rows that match.
func (f *file) less(match func(row) bool) *file {
	thinned := &file{whole: f.onDisk(), columns: f.columns, partitioning: f.partitioning, deletions: slices.Clone(f.deletions)}
	gone := map[snapshot][]int{}
	for i, r := range f.rows {
		if f.hasDeletions() {
			i = f.places[i]
		}
		if match(r) {
			gone[r.origin] = append(gone[r.origin], i)
		} else {
			thinned.rows, thinned.places = append(thinned.rows, r), append(thinned.places, i)
		}
	}
	for _, places := range gone {
		thinned.deletions = append(thinned.deletions, fmt.Sprint(places))
	}
	slices.Sort(thinned.deletions)
	return thinned
}

// copied returns a copy of a file, which has its deletions.
func (f *file) copied() *file {
	whole := f.onDisk()
	stored := &file{rows: whole.rows, columns: whole.columns, partitioning: whole.partitioning, original: cmp.Or(whole.original, whole)}
	if !f.hasDeletions() {
		return stored
	}
	thinned := *f
	thinned.whole = stored
	return &thinned
}

// alike reports whether two files are copies of one, with the same deletions.
func (f *file) alike(g *file, orCopies bool) bool {
	a, b := f.onDisk(), g.onDisk()
	return (a == b || orCopies && cmp.Or(a.original, a) == cmp.Or(b.original, b)) && slices.Equal(f.deletions, g.deletions)
}

// editRows is DELETE, UPDATE or MERGE of the rows that match, in the table's write mode.
func (l *lake) editRows(t *table, match func(row) bool, change func(row) (changed row, stays bool)) {
	_, onRead := l.option(t, "write_mode")
	var ended, current []*file
	var updated []row
	for _, f := range t.current().files {
		if !slices.ContainsFunc(f.rows, match) {
			continue
		}
		ended = append(ended, f)
		if !onRead || slices.Contains(l.unrecorded, f) {
			current = append(current, l.write(t, edited(f.rows, match, change))...)
			continue
		}
		if thinned := f.less(match); len(thinned.rows) > 0 {
			current = append(current, thinned)
		}
		matched := slices.DeleteFunc(slices.Clone(f.rows), func(r row) bool { return !match(r) })
		updated = append(updated, edited(matched, match, change)...)
	}
	if len(ended) > 0 {
		l.replace(t, ended, append(current, l.write(t, updated)...))
	}
}

func edited(rows []row, match func(row) bool, change func(row) (changed row, stays bool)) (kept []row) {
	for _, r := range rows {
		stays := true
		if match(r) {
			r, stays = change(r)
		}
		if stays {
			kept = append(kept, r)
		}
	}
	return kept
}

// fold merges the files that have deletions.
func (l *lake) fold(t *table) (e edit) {
	e.ended = slices.DeleteFunc(slices.Clone(t.current().files), func(f *file) bool { return !f.hasDeletions() })
	if len(e.ended) > 0 {
		e.written = l.write(t, (&version{files: e.ended}).rows())
		l.compact(t, e.ended, e.written)
	}
	return e
}

// toggleWriteMode sets or resets merge_on_read, most often for the whole lake.
func (m *machine) toggleWriteMode() {
	scopes := m.optionScopes()
	m.toggle(pick(m, scopes[0], pick(m, scopes...)), "write_mode", "merge_on_read", 1)
}
