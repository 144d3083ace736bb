package model

import (
	"cmp"
	"fmt"
	"slices"
)

// This file is the model of transactions: what each sees, what it holds, and which
// failures the others' work can bring on it.

const (
	overtaken sqlstate = "40001"
	busy      sqlstate = "55P03"
	aborted   sqlstate = "25P02"
)

// change is a write to a table's rows that waits for its transaction's snapshot.
type change struct {
	folder, name   string
	ended, written []*file
	// thinned is what its deletions leave of the files in ended.
	thinned []*file
	// merged says that it changes no row.
	merged bool
	// known has the keys of all the columns that its table had had.
	known []int
	// loaded is the rows whose origin is that snapshot.
	loaded []*row
	// sources has the contents of the users' files that it loads, and forgets those that it forgets.
	sources, forgets []string
}

// work is the part of a transaction that a savepoint brings back.
type work struct {
	pending  []change
	searches []search
	// locked is nil until it takes the writer lock, and then the lake as it would commit it.
	locked *lake
	// tables has the folders of the tables that it holds.
	tables []string
	heap   heapWork
}

type savepoint struct {
	name string
	work
}

// block is an open transaction.
type block struct {
	work
	savepoints []savepoint
	failed     bool

	repeatable bool
	// fixed is the snapshot of a repeatable one, from its first statement on.
	fixed *lake
	// unsettled says that it has taken the writer lock or gone back to a savepoint,
	// after which even a read may be refused its snapshot.
	unsettled bool
	// heapViews has each state of the heap tables that it may be seeing.
	heapViews []heaps
}

// verdict is every answer that a statement may give. If there is any failure in
// must, one of those or of may comes. Otherwise the rows do, or one of may.
type verdict struct {
	rows      []string
	must, may []sqlstate
}

func (v *verdict) require(when bool, failure sqlstate) {
	if when && failure != "" {
		v.must = append(v.must, failure)
	}
}

func (v *verdict) allow(when bool, failure sqlstate) {
	if when && failure != "" {
		v.may = append(v.may, failure)
	}
}

func (v *verdict) admits(got sqlstate) bool {
	return got == "" && len(v.must) == 0 || slices.Contains(v.must, got) || slices.Contains(v.may, got)
}

func without[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return slices.Contains(some, item) })
}

// changesSince returns what a statement has done to the rows of an earlier lake's tables.
func (l *lake) changesSince(before *lake) (changes []change) {
	for _, was := range before.tables {
		t := l.inFolder(was.folder)
		c := change{folder: t.folder, name: t.name, ended: without(was.current().files, t.current().files), written: without(t.stored, was.stored)}
		c.merged, c.known = slices.Contains(l.merged, t.folder), t.everHad()
		c.thinned = slices.DeleteFunc(without(t.current().files, was.current().files), func(f *file) bool { return !f.hasDeletions() })
		for _, f := range c.written {
			for i := range f.rows {
				if f.rows[i].origin == l.next {
					c.loaded = append(c.loaded, &f.rows[i])
				}
			}
		}
		c.sources, c.forgets = without(t.remembered(), was.remembered()), without(was.remembered(), t.remembered())
		if len(c.ended)+len(c.written)+len(c.forgets) > 0 {
			changes = append(changes, c)
		}
	}
	return changes
}

// follow makes some changes, and returns the folders of the tables that can no longer take theirs.
func (l *lake) follow(changes []change) (conflicts []string) {
	for _, c := range changes {
		t := l.inFolder(c.folder)
		displaced := slices.ContainsFunc(l.tables, func(other *table) bool { return other != t && other.dropped == 0 && other.name == c.name })
		if t == nil || t.dropped != 0 || displaced || slices.Contains(conflicts, c.folder) || len(without(c.ended, t.current().files)) > 0 ||
			slices.ContainsFunc(c.written, t.current().refuses) || t.regained(c) {
			conflicts = append(conflicts, c.folder)
			continue
		}
		for _, r := range c.loaded {
			r.origin = l.next
		}
		t.stored = append(t.stored, c.written...)
		l.followSources(t, c)
		switch {
		case len(c.ended)+len(c.written) == 0:
		case c.merged:
			l.compact(t, c.ended, c.written)
		case len(c.ended) > 0:
			l.replace(t, c.ended, slices.Concat(c.written, c.thinned))
		default:
			l.add(t, c.written)
		}
		l.requeue(t)
	}
	return conflicts
}

// definitions is what a repeatable transaction must still agree with to take the writer lock.
func (l *lake) definitions() string {
	text := fmt.Sprint(l.lakeOptions, l.schemaOptions)
	for _, t := range l.tables {
		text += fmt.Sprint(t.folder, t.name, t.dropped, t.current().columns, t.tags, t.options, t.granted)
	}
	return text
}

// others reports whether something is so of a transaction other than the actor's.
func (m *machine) others(is func(*block) bool) bool {
	return slices.ContainsFunc(m.sessions, func(s *session) bool { return s != m.actor && s.block != nil && is(s.block) })
}

func (b *block) isWriter() bool { return b.locked != nil }

func (b *block) changed(t *table) bool {
	return slices.ContainsFunc(b.pending, func(c change) bool { return c.folder == t.folder })
}

// behind reports whether a repeatable transaction's lake is not the newest.
func (m *machine) behind(b *block) bool {
	return b.fixed != nil && b.fixed.commits != m.committed.commits
}

func (m *machine) outdated(b *block) bool {
	return m.behind(b) || b.fixed != nil && b.heapViews[0].commits != m.heaps.commits
}

// scratch returns a copy of a lake on which the actor's statement can be tried.
func (m *machine) scratch(l *lake) *lake {
	l = l.clone()
	l.merged = nil
	l.now, l.commits, l.readers, l.rewritten, l.refusals = m.committed.now, m.committed.commits, m.pins(), nil, nil
	return l
}

// newest returns the newest lake with a transaction's work.
func (m *machine) newest(w work) (l *lake, conflicts []string) {
	if w.locked != nil {
		return m.scratch(w.locked), nil
	}
	l = m.scratch(m.committed)
	conflicts = l.follow(w.pending)
	l.rewritten, l.merged = nil, nil
	return l, conflicts
}

// view returns the lake whose rows a transaction sees.
func (m *machine) view(b *block) (l *lake, conflicts []string) {
	if b.fixed != nil && b.locked == nil {
		l = m.scratch(b.fixed)
		l.follow(b.pending)
		l.rewritten, l.merged = nil, nil
		return l, nil
	}
	l, conflicts = m.newest(b.work)
	if !m.behind(b) {
		return l, conflicts
	}
	for _, t := range l.tables {
		if was := b.fixed.inFolder(t.folder); was != nil {
			then, now := was.current().files, m.committed.inFolder(t.folder).current().files
			t.current().files = append(without(t.current().files, without(now, then)), without(then, now)...)
		}
	}
	return l, nil
}

// statement is a statement on the lake, with what the manual says that it needs.
type statement struct {
	sql, input string
	// writer says that it takes the writer lock. OnRows says that it needs none, and
	// reads or writes the rows that its transaction sees.
	writer, onRows bool
	// holds is a table that it holds even if it leaves it unchanged, and reads one whose rows it reads.
	holds, reads *table
	// holdsAll is more tables that it holds.
	holdsAll []*table
	// seeks is the ids that a MERGE looks for in the table that it reads.
	seeks  []int
	dryRun bool
	// apply may be called several times, each with a lake of its own.
	apply func(*lake) result
}

// predict returns what a statement may answer, and its transaction's work if it succeeds.
func (m *machine) predict(b *block, s statement) (after work, v verdict) {
	after = b.work
	before, conflicts := m.view(b)
	v.require(s.reads != nil && slices.Contains(conflicts, s.reads.folder), overtaken)
	v.allow(m.outdated(b) && (b.unsettled || s.writer || s.holds != nil), overtaken)
	v.allow(b.heap.clashes(m.heaps), keyTaken)
	onCatalog := s.writer || b.isWriter() && !s.onRows
	if onCatalog && m.behind(b) {
		// It may be refused for what it sees before it has the lock.
		v.allow(true, s.apply(before.clone()).failure)
	}
	if onCatalog {
		lockedOut := m.others((*block).isWriter)
		redefined := !b.isWriter() && b.fixed != nil && b.fixed.definitions() != m.committed.definitions()
		newest, conflicts := m.newest(b.work)
		v.require(lockedOut, busy)
		v.require(redefined || len(conflicts) > 0 || m.missed(b.work), overtaken)
		if !redefined {
			before = newest
		}
		after.pending, after.searches, after.locked = nil, nil, before
	}

	l := before.clone()
	l.unrecorded = nil
	for _, c := range after.pending {
		l.unrecorded = append(l.unrecorded, c.written...)
	}
	want := s.apply(l)
	v.rows = want.rows
	v.require(true, want.failure)
	if s.dryRun {
		return after, v
	}
	v.must = append(v.must, l.refusals...)
	tables := l.rewritten
	if s.holds != nil {
		tables = append(tables, s.holds.folder)
	}
	for _, t := range s.holdsAll {
		tables = append(tables, t.folder)
	}
	tables = without(tables, b.tables)
	after.tables = slices.Concat(b.tables, tables)
	if !b.isWriter() && m.others(func(o *block) bool { return len(without(tables, o.tables)) < len(tables) }) {
		// A compaction of its own rows may have the writer lock by then, whose holder waits for no table.
		v.require(!s.onRows || !s.writer, busy)
		v.allow(true, busy)
	}
	v.allow(m.behind(b) && len(l.rewritten) > 0, overtaken)

	if s.seeks != nil {
		looked := search{folder: s.reads.folder, ids: s.seeks}
		if t := cmp.Or(b.fixed, m.committed).inFolder(looked.folder); t != nil {
			looked.seen = t.current().files
		}
		after.searches = append(slices.Clip(b.searches), looked)
	}
	if b.isWriter() {
		// No file can come any more, but a repeatable read may have missed one already.
		v.require(m.behind(b) && m.missed(after), overtaken)
		after.searches = nil
	}

	switch {
	case onCatalog:
		l.requeueAll()
		after.locked = l
	case b.isWriter():
		after.locked = m.scratch(b.locked)
		v.require(len(after.locked.follow(l.changesSince(before))) > 0 && len(l.refusals) == 0, overtaken)
	default:
		after.pending = slices.Concat(b.pending, l.changesSince(before))
	}
	return after, v
}

// judgeCommit adds the ways in which the commit of some work must fail.
func (m *machine) judgeCommit(w work, v *verdict) {
	_, conflicts := m.newest(w)
	v.require(len(conflicts) > 0 || m.missed(w), overtaken)
	v.require(len(w.pending) > 0 && m.others((*block).isWriter), busy)
	v.require(w.heap.clashes(m.heaps), keyTaken)
}

// keep commits some work.
func (m *machine) keep(w work) {
	m.heaps = m.heaps.with(w.heap)
	if w.locked != nil || len(w.pending) > 0 {
		l, _ := m.newest(w)
		if w.locked != nil {
			l.commits = max(l.commits, w.locked.commits)
		}
		l.commit()
		m.committed = l
	}
}
