package model

import (
	"fmt"
	"slices"
)

const keyTaken sqlstate = "23505"

var heapNames = [...]string{"h", "keep"}

// heapRow is a row of a keyed heap table. Each write gives it a value that no other has had.
type heapRow struct{ table, key, value int }

func (r heapRow) collides(other heapRow) bool { return r.table == other.table && r.key == other.key }

// heaps is a committed state of the heap tables.
type heaps struct {
	rows      []heapRow
	truncated [len(heapNames)]int
	commits   int
	// lakeCommits is the lake's count, in a transaction's view.
	lakeCommits int
}

type heapLock struct {
	table     int
	exclusive bool
}

// heapWork is what a transaction has done to the heap tables.
type heapWork struct {
	removed, added []heapRow
	locks          []heapLock
}

func (h heaps) with(w heapWork) heaps {
	if len(w.locks) == 0 {
		return h
	}
	h.rows = append(without(h.rows, w.removed), w.added...)
	h.commits++
	for _, lock := range w.locks {
		if lock.exclusive {
			h.truncated[lock.table]++
		}
	}
	return h
}

func (h heaps) of(table int) []heapRow {
	return slices.DeleteFunc(slices.Clone(h.rows), func(r heapRow) bool { return r.table != table })
}

// clashes reports whether the work adds a key that another has committed.
func (w heapWork) clashes(h heaps) bool {
	return slices.ContainsFunc(without(h.rows, w.removed), func(r heapRow) bool { return slices.ContainsFunc(w.added, r.collides) })
}

func (h heaps) probe() probe {
	p := probe{sql: "SELECT 0, * FROM h UNION ALL SELECT 1, * FROM keep"}
	for _, r := range h.rows {
		p.rows = append(p.rows, fmt.Sprintf("%d|%d|%d", r.table, r.key, r.value))
	}
	return p
}

// heapViewMayMove notes that a READ COMMITTED transaction may now see the newest heap tables.
func (m *machine) heapViewMayMove(b *block) {
	if !b.repeatable && !b.heap.clashes(m.heaps) {
		newest := m.heaps
		newest.lakeCommits = m.committed.commits
		b.heapViews = append(slices.DeleteFunc(b.heapViews, func(h heaps) bool {
			return h.commits == newest.commits && h.lakeCommits == newest.lakeCommits
		}), newest)
	}
}

// readHeaps finds out which of its possible views the actor has, and reports whether
// it could. The read itself may move the view only if the lake has changed.
func (m *machine) readHeaps() bool {
	b := m.enter()
	var v verdict
	v.allow(m.outdated(b) && b.unsettled, overtaken)
	if !b.repeatable && slices.ContainsFunc(b.heapViews, func(h heaps) bool { return h.lakeCommits != m.committed.commits }) {
		v.allow(b.heap.clashes(m.heaps), keyTaken)
		m.heapViewMayMove(b)
	}
	sql := m.heaps.probe().sql
	got, failure := m.ask(m.actor.conn, sql, "", v)
	if failure != "" {
		m.failed()
		return false
	}
	possible := slices.DeleteFunc(slices.Clone(b.heapViews), func(h heaps) bool { return !sameRows(got, h.with(b.heap).probe().rows) })
	if len(possible) == 0 {
		m.Fatalf("%s\n got %q\nwant one of %+v, with %+v", sql, got, b.heapViews, b.heap)
	}
	b.heapViews = possible
	return true
}

// heapWrite is a statement that removes the rows that match, and adds some.
type heapWrite struct {
	sql string
	heapLock
	match   func(heapRow) bool
	updates bool
	inserts []heapRow
	failure sqlstate
}

// newHeapWrite has few keys, and often takes one that another has yet to commit, so
// that transactions often meet.
func (m *machine) newHeapWrite() heapWrite {
	m.rowIDs++
	r, n := heapRow{m.below(3) / 2, 1 + m.below(5), m.rowIDs}, m.below(20)
	for _, s := range m.sessions {
		if s != m.actor && s.block != nil && len(s.block.heap.added) > 0 && m.oneIn(2) {
			taken := pick(m, s.block.heap.added...)
			r.table, r.key, n = taken.table, taken.key, m.below(11)
		}
	}
	w, name := heapWrite{heapLock: heapLock{table: r.table}, match: func(heapRow) bool { return false }}, heapNames[r.table]
	switch {
	case n < 9:
		w.sql, w.inserts = fmt.Sprintf("INSERT INTO %s VALUES (%d, %d)", name, r.key, r.value), []heapRow{r}
	case n < 12:
		w.sql, w.match, w.updates = fmt.Sprintf("UPDATE %s SET v = %d WHERE k = %d", name, r.value, r.key), r.collides, true
	case n < 15:
		w.sql, w.match = fmt.Sprintf("DELETE FROM %s WHERE k = %d", name, r.key), r.collides
	case n < 16:
		w.sql, w.failure = fmt.Sprintf("INSERT INTO %s SELECT n + 10, v FROM (%s) f (n, v)", name, failing), divisionByZero
	default:
		w.sql, w.exclusive, w.match = "TRUNCATE "+name, true, func(other heapRow) bool { return other.table == r.table }
		if n > 16 {
			w.sql, w.failure = w.sql+", typo", noTable
		}
	}
	return w
}

func (m *machine) writeHeap() {
	w, b := m.newHeapWrite(), m.enter()
	if !b.repeatable && slices.ContainsFunc(b.heapViews, func(h heaps) bool { return h.commits != m.heaps.commits }) && !m.readHeaps() {
		return
	}
	var v verdict
	v.require(true, w.failure)
	v.require(m.others(func(o *block) bool {
		return slices.ContainsFunc(o.heap.locks, func(held heapLock) bool { return held.table == w.table && (held.exclusive || w.exclusive) })
	}), busy)
	v.allow(m.outdated(b) && b.unsettled, overtaken)

	// A TRUNCATE, and a write after another's, are on the newest rows or fail.
	view := b.heapViews[len(b.heapViews)-1]
	needsNewest := func(h heaps) bool { return w.exclusive || h.truncated[w.table] != m.heaps.truncated[w.table] }
	switch differs := !slices.Equal(view.of(w.table), m.heaps.of(w.table)); {
	case !slices.ContainsFunc(b.heapViews, needsNewest):
	case b.repeatable:
		v.require(differs && w.exclusive, overtaken)
		v.allow(m.outdated(b), overtaken)
	case !differs:
		v.allow(b.heap.clashes(m.heaps), keyTaken)
		m.heapViewMayMove(b)
	case !needsNewest(view):
		return // its views look alike, and would give different answers
	case b.heap.clashes(m.heaps):
		v.require(true, keyTaken)
	default:
		b.heapViews, view = nil, m.heaps
		m.heapViewMayMove(b)
	}

	rowTaken := overtaken
	if m.actor.block == nil {
		rowTaken = busy // a lone statement runs again until its time is up
	}
	after, seen := b.work, view.with(b.heap).rows
	after.heap.locks = append(slices.Clip(b.heap.locks), w.heapLock)
	for _, r := range slices.DeleteFunc(slices.Clone(seen), func(r heapRow) bool { return !w.match(r) }) {
		if slices.Contains(b.heap.added, r) {
			after.heap.added = without(after.heap.added, []heapRow{r})
			v.allow(w.updates && b.heap.clashes(m.heaps), keyTaken)
		} else {
			after.heap.removed = append(slices.Clip(after.heap.removed), r)
			v.require(!slices.Contains(m.heaps.rows, r) || m.others(func(o *block) bool { return slices.Contains(o.heap.removed, r) }), rowTaken)
		}
		if w.updates {
			after.heap.added = append(slices.Clip(after.heap.added), heapRow{r.table, r.key, m.rowIDs})
		}
	}
	for _, r := range w.inserts {
		inView, inNewest := slices.ContainsFunc(seen, r.collides), slices.ContainsFunc(m.heaps.with(b.heap).rows, r.collides)
		v.require(inView && inNewest, keyTaken)
		v.allow(inView || inNewest, keyTaken)
		after.heap.added = append(slices.Clip(after.heap.added), r)
	}
	m.conclude(b, w.sql, "", after, v)
}
