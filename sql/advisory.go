package sql

import (
	"context"
	"sync"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// advisoryKey is the one bigint of an advisory lock, or its two integers.
type advisoryKey struct {
	first, second int64
	pair          bool
}

// advisoryHold is one way in which one session holds a lock.
type advisoryHold struct {
	session               *Session
	shared, transactional bool
}

// advisoryLocks is the server's advisory locks. Each hold has a count, as they stack.
type advisoryLocks struct {
	mu       sync.Mutex
	held     map[advisoryKey]map[advisoryHold]int
	waiting  map[*Session]advisoryKey
	released chan struct{} // closed, and forgotten, at each release
}

// maxAdvisoryLocks is the most keys that can be locked at once.
const maxAdvisoryLocks = 100_000

// try takes a lock, or else returns a channel that closes when it is worth trying again.
func (l *advisoryLocks) try(key advisoryKey, hold advisoryHold) (retry <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held, l.waiting = map[advisoryKey]map[advisoryHold]int{}, map[*Session]advisoryKey{}
	}
	for other := range l.held[key] {
		if other.session != hold.session && (!other.shared || !hold.shared) {
			if l.released == nil {
				l.released = make(chan struct{})
			}
			return l.released, nil
		}
	}
	if l.held[key] == nil {
		if len(l.held) >= maxAdvisoryLocks {
			return nil, pgerr.New(pgerr.OutOfMemory, "at most %d advisory locks can be held", maxAdvisoryLocks)
		}
		l.held[key] = map[advisoryHold]int{}
	}
	l.held[key][hold]++
	return nil, nil
}

// deadlockCheck is how long a session waits before it looks for a deadlock.
const deadlockCheck = time.Second

// lock waits for a lock.
func (l *advisoryLocks) lock(ctx context.Context, key advisoryKey, hold advisoryHold) error {
	s := hold.session
	if limit := s.tx.LockTimeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, pgerr.New(pgerr.LockNotAvailable, "canceling statement due to lock timeout"))
		defer cancel()
	}
	defer l.stopWaiting(s)
	check := time.NewTicker(deadlockCheck)
	defer check.Stop()
	for {
		retry, err := l.try(key, hold)
		if retry == nil {
			return err
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-check.C:
			if l.deadlocked(s, key) {
				return pgerr.New(pgerr.DeadlockDetected, "deadlock detected")
			}
		}
	}
}

func (l *advisoryLocks) stopWaiting(s *Session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiting, s)
}

// deadlocked notes that a session waits, and reports whether it waits for itself,
// by way of other advisory locks or the writer lock.
func (l *advisoryLocks) deadlocked(s *Session, key advisoryKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting[s] = key
	seen := map[*Session]bool{}
	for queue := []*Session{s}; len(queue) > 0; queue = queue[1:] {
		for _, next := range l.blockers(queue[0]) {
			if next == s {
				delete(l.waiting, s)
				return true
			}
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return false
}

// blockers returns the sessions for which one waits. Of the writer lock's holder
// it knows only if that waits too, and no other can be in a cycle.
func (l *advisoryLocks) blockers(s *Session) (blockers []*Session) {
	if key, ok := l.waiting[s]; ok {
		for hold := range l.held[key] {
			if hold.session != s {
				blockers = append(blockers, hold.session)
			}
		}
	} else if waits, _ := s.tx.LockState(); waits {
		for other := range l.waiting {
			if _, holds := other.tx.LockState(); holds {
				blockers = append(blockers, other)
			}
		}
	}
	return blockers
}

// unlock gives up one count of a hold, and reports whether there was one.
func (l *advisoryLocks) unlock(key advisoryKey, hold advisoryHold) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := l.held[key][hold]
	if count > 1 {
		l.held[key][hold]--
	} else if count == 1 {
		l.drop(key, hold)
	}
	return count > 0
}

// releaseAll gives up a session's locks of its transaction, or else its others.
func (l *advisoryLocks) releaseAll(s *Session, transactional bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, holds := range l.held {
		for hold := range holds {
			if hold.session == s && hold.transactional == transactional {
				l.drop(key, hold)
			}
		}
	}
}

func (l *advisoryLocks) close(s *Session) {
	l.releaseAll(s, true)
	l.releaseAll(s, false)
}

func (l *advisoryLocks) drop(key advisoryKey, hold advisoryHold) {
	if delete(l.held[key], hold); len(l.held[key]) == 0 {
		delete(l.held, key)
	}
	if l.released != nil {
		close(l.released)
		l.released = nil
	}
}
