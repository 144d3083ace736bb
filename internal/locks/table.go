// Package locks holds every lock for which a transaction can wait, in one table,
// so that a deadlock is seen whichever kinds it runs through.
package locks

import (
	"slices"
	"sync"
)

// Kind is what a lock guards.
type Kind uint8

// The kinds. Where a statement can choose, it takes them in this order.
const (
	// Advisory and AdvisoryPair are the users' own.
	Advisory Kind = iota
	AdvisoryPair
	// Heap is held on a heap table to the end of a transaction: shared to write its
	// rows, exclusively to rebuild it.
	Heap
	// Rewrite is held on a lake table by whoever is to end some of its files. It
	// only spares them a conflict: a commit is validated whoever holds it.
	Rewrite
	// Append is shared by the transactions that are committing new files of a lake
	// table, and exclusive for an erasure that such a commit has overtaken.
	Append
	// Writer is the one lock under which the catalog's rows change.
	Writer
	// Sequence is shared by the statements that draw from a sequence, and exclusive
	// for the moment in which its position is written back.
	Sequence
	// Rows is shared while the engine removes rows from a heap table, and exclusive
	// while a transaction that has removed some is rolled back and applied again.
	// Its holders wait for nothing.
	Rows
)

// Key names a lock.
type Key struct {
	Kind          Kind
	First, Second int64
}

// Claim is a lock in a mode.
type Claim struct {
	Key
	Exclusive bool
}

// Table is who holds, and who waits for, each lock. The zero Table is empty.
type Table struct {
	mu       sync.Mutex
	locks    map[Key]*lock
	advisory int // how many of the locks are
}

type lock struct {
	holders map[*Owner]counts
	queue   []*request // in order of arrival
}

// counts is how often one owner has taken one lock.
type counts struct{ shared, exclusive int }

func (c counts) plus(claim Claim, n int) counts {
	if claim.Exclusive {
		c.exclusive += n
	} else {
		c.shared += n
	}
	return c
}

type request struct {
	Claim
	owner   *Owner
	granted chan struct{}
}

func (k Key) isAdvisory() bool { return k.Kind == Advisory || k.Kind == AdvisoryPair }

func (t *Table) lock(key Key) *lock {
	l := t.locks[key]
	if l != nil {
		return l
	}
	if t.locks == nil {
		t.locks = map[Key]*lock{}
	}
	if key.isAdvisory() {
		t.advisory++
	}
	l = &lock{holders: map[*Owner]counts{}}
	t.locks[key] = l
	return l
}

// AdvisoryLocks returns the number of keys that users have locked.
func (t *Table) AdvisoryLocks() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.advisory
}

// holding returns the other owners whose hold a request must outwait.
func (l *lock) holding(r *request) (owners []*Owner) {
	for owner, held := range l.holders {
		if owner != r.owner && (r.Exclusive || held.exclusive > 0) {
			owners = append(owners, owner)
		}
	}
	return owners
}

// blockers returns the owners for which a request waits. Those that came before
// it count too, so that a stream of sharers cannot starve anyone.
func (l *lock) blockers(r *request) []*Owner {
	owners := l.holding(r)
	if _, holds := l.holders[r.owner]; holds {
		return owners
	}
	for _, earlier := range l.queue {
		if earlier == r {
			break
		}
		if earlier.Exclusive || r.Exclusive {
			owners = append(owners, earlier.owner)
		}
	}
	return owners
}

func (l *lock) add(owner *Owner, claim Claim) { l.holders[owner] = l.holders[owner].plus(claim, 1) }

func (l *lock) withdraw(r *request) {
	l.queue = slices.DeleteFunc(l.queue, func(other *request) bool { return other == r })
	r.owner.waiting = nil
}

func (l *lock) grant(r *request) {
	l.withdraw(r)
	l.add(r.owner, r.Claim)
	close(r.granted)
}

// settle grants what can now be granted of a lock, and forgets it if it is idle.
func (t *Table) settle(key Key) {
	l := t.locks[key]
	for _, r := range slices.Clone(l.queue) {
		if len(l.holding(r)) == 0 && len(l.blockers(r)) == 0 {
			l.grant(r)
		}
	}
	if len(l.holders)+len(l.queue) > 0 {
		return
	}
	delete(t.locks, key)
	if key.isAdvisory() {
		t.advisory--
	}
}

// deadlocked reports whether a new request waits for its own owner. A cycle that
// is due only to the order of a queue is broken by passing over that order.
func (t *Table) deadlocked(r *request) bool {
	for r.owner.waiting == r {
		cycle := t.path(r, r.owner, map[*Owner]bool{})
		if cycle == nil {
			return false
		}
		i := slices.IndexFunc(cycle, func(r *request) bool { return len(t.locks[r.Key].holding(r)) == 0 })
		if i < 0 {
			return true
		}
		t.locks[cycle[i].Key].grant(cycle[i])
	}
	return false
}

// path returns the requests by which one waits for an owner, or nil.
func (t *Table) path(from *request, to *Owner, seen map[*Owner]bool) []*request {
	for _, next := range t.locks[from.Key].blockers(from) {
		if next == to {
			return []*request{from}
		}
		if next.waiting == nil || seen[next] {
			continue
		}
		seen[next] = true
		if rest := t.path(next.waiting, to, seen); rest != nil {
			return append(rest, from)
		}
	}
	return nil
}
