package commit

import (
	"context"
	"slices"
	"sync"

	"github.com/dredge/dredge/pgerr"
)

// Queue gathers the sets that wait for the writer lock. Whichever submitter gets
// the lock commits them all, so a lone writer waits for no one, and a crowd
// shares one sync.
type Queue[S any] struct {
	// Commit commits a group under the lock, and returns each set's outcome.
	Commit func([]S) []error

	mu      sync.Mutex
	waiting []*ticket[S]
}

type ticket[S any] struct {
	set S
	// stopWaiting ends the submitter's wait for the lock.
	stopWaiting context.CancelFunc
	answered    chan struct{}
	outcome     error
}

// Lock waits for the writer lock, and returns what gives it up.
type Lock func(context.Context) (unlock func(), err error)

// Submit commits a set. If the wait for the lock fails, so does the set, unless
// a group has taken it by then.
func (q *Queue[S]) Submit(ctx context.Context, set S, lock Lock) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &ticket[S]{set: set, stopWaiting: cancel, answered: make(chan struct{})}
	q.mu.Lock()
	q.waiting = append(q.waiting, t)
	q.mu.Unlock()
	unlock, err := lock(ctx)
	if err == nil {
		q.lead(t, unlock)
	} else if q.withdraw(t) {
		return err
	}
	<-t.answered
	return t.outcome
}

func (q *Queue[S]) withdraw(t *ticket[S]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, t)
	if i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	return i >= 0
}

var errUnanswered = pgerr.New(pgerr.StatementCompletionUnknown, "it is not known whether the transaction committed")

// lead commits all that waits, unless the leader's own set has gone with an earlier group.
func (q *Queue[S]) lead(leader *ticket[S], unlock func()) {
	defer unlock()
	var group []*ticket[S]
	q.mu.Lock()
	if slices.Contains(q.waiting, leader) {
		group, q.waiting = q.waiting, nil
	}
	q.mu.Unlock()
	if group == nil {
		return
	}
	sets := make([]S, len(group))
	for i, t := range group {
		sets[i], t.outcome = t.set, errUnanswered
		t.stopWaiting()
		defer close(t.answered) // even after a panic
	}
	for i, outcome := range q.Commit(sets) {
		group[i].outcome = outcome
	}
}
