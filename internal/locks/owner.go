package locks

import (
	"context"
	"slices"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// Owner is one client of a Table. It never waits for itself, its holds stack, and
// it waits for one lock at a time.
type Owner struct {
	table   *Table
	waiting *request // guarded by the table's mutex
}

// NewOwner returns an owner that holds nothing.
func (t *Table) NewOwner() *Owner { return &Owner{table: t} }

// Table returns the table in which the owner takes locks.
func (o *Owner) Table() *Table { return o.table }

// ErrTimeout is the end of a wait that took too long.
var ErrTimeout = pgerr.New(pgerr.LockNotAvailable, "canceling statement due to lock timeout")

var errDeadlock = pgerr.New(pgerr.DeadlockDetected, "deadlock detected").
	WithDetail("This transaction would wait for a lock whose holder waits for it.").WithHint("Run the transaction again.")

// Try takes a lock if that needs no wait.
func (o *Owner) Try(claim Claim) bool {
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	return o.try(claim)
}

func (o *Owner) try(claim Claim) bool {
	l := o.table.lock(claim.Key)
	if len(l.blockers(&request{Claim: claim, owner: o})) > 0 {
		return false
	}
	l.add(o, claim)
	return true
}

// Acquire waits for a lock, for ever if timeout is zero. Of the owners in a
// deadlock, the one that would close the cycle fails at once.
func (o *Owner) Acquire(ctx context.Context, claim Claim, timeout time.Duration) error {
	r, err := o.enqueue(claim)
	if r == nil {
		return err
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	select {
	case <-r.granted:
		return nil
	case <-ctx.Done():
	}
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	if o.waiting == nil {
		return nil // it was granted meanwhile
	}
	o.giveUp()
	return context.Cause(ctx)
}

// enqueue returns a request, unless the lock is taken at once or never can be.
func (o *Owner) enqueue(claim Claim) (*request, error) {
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	if o.try(claim) {
		return nil, nil
	}
	l, r := o.table.lock(claim.Key), &request{Claim: claim, owner: o, granted: make(chan struct{})}
	l.queue, o.waiting = append(l.queue, r), r
	if o.table.deadlocked(r) {
		o.giveUp()
		return nil, errDeadlock
	}
	return r, nil
}

func (o *Owner) giveUp() {
	key := o.waiting.Key
	o.table.locks[key].withdraw(o.waiting)
	o.table.settle(key)
}

// Release gives up one hold, which the owner must have.
func (o *Owner) Release(claim Claim) {
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	l := o.table.locks[claim.Key]
	l.holders[o] = l.holders[o].plus(claim, -1)
	if l.holders[o] == (counts{}) {
		delete(l.holders, o)
	}
	o.table.settle(claim.Key)
}

// State reports whether the owner waits for a lock, and whether it holds it. Any
// goroutine may ask.
func (o *Owner) State(key Key) (waiting, holding bool) {
	o.table.mu.Lock()
	defer o.table.mu.Unlock()
	if l := o.table.locks[key]; l != nil {
		_, holding = l.holders[o]
	}
	return o.waiting != nil && o.waiting.Key == key, holding
}

// Stack is some of an owner's holds in the order of their taking, so that those
// since a savepoint can be given up. It has each claim once.
type Stack struct {
	owner  *Owner
	claims []Claim
	has    map[Claim]bool
}

// NewStack returns an empty stack.
func (o *Owner) NewStack() *Stack { return &Stack{owner: o, has: map[Claim]bool{}} }

func (s *Stack) push(claim Claim) {
	s.claims = append(s.claims, claim)
	s.has[claim] = true
}

// Try takes all of some locks if that needs no wait, and else none.
func (s *Stack) Try(claims ...Claim) bool { return s.tryAll(claims) == nil }

// tryAll returns the claim that stood in the way, if one did.
func (s *Stack) tryAll(claims []Claim) *Claim {
	before := s.Len()
	for _, claim := range claims {
		if s.has[claim] {
			continue
		}
		if !s.owner.Try(claim) {
			s.Truncate(before)
			return &claim
		}
		s.push(claim)
	}
	return nil
}

// Acquire waits until it can take all of some locks. It holds none of them while
// it waits, so that it is in no deadlock on their account.
func (s *Stack) Acquire(ctx context.Context, timeout time.Duration, claims ...Claim) error {
	before := s.Len()
	for blocked := s.tryAll(claims); blocked != nil; blocked = s.tryAll(claims) {
		s.Truncate(before)
		if err := s.owner.Acquire(ctx, *blocked, timeout); err != nil {
			return err
		}
		s.push(*blocked)
	}
	return nil
}

// Seize takes locks whoever else holds them. Later comers wait for both.
func (s *Stack) Seize(claims ...Claim) {
	table := s.owner.table
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, claim := range claims {
		if !s.has[claim] {
			table.lock(claim.Key).add(s.owner, claim)
			s.push(claim)
		}
	}
}

// Claims returns the holds, oldest first. The caller must not change them.
func (s *Stack) Claims() []Claim { return s.claims }

// Len returns the number of holds.
func (s *Stack) Len() int { return len(s.claims) }

// Truncate gives up all but the first n holds.
func (s *Stack) Truncate(n int) {
	n = min(n, len(s.claims))
	for _, claim := range slices.Backward(s.claims[n:]) {
		s.owner.Release(claim)
		delete(s.has, claim)
	}
	s.claims = s.claims[:n]
}
