package sql

import (
	"strconv"

	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgerr"
)

// advisoryLocks is a session's advisory locks.
type advisoryLocks struct {
	owner       *locks.Owner
	transaction *locks.Stack
	// session counts the holds that outlast a transaction, as they stack.
	session map[locks.Claim]int
}

func newAdvisoryLocks(owner *locks.Owner) advisoryLocks {
	return advisoryLocks{owner: owner, transaction: owner.NewStack(), session: map[locks.Claim]int{}}
}

// unlock gives up one count of a session's hold, and reports whether there was one.
func (l *advisoryLocks) unlock(claim locks.Claim) bool {
	switch l.session[claim] {
	case 0:
		return false
	case 1:
		delete(l.session, claim)
		l.owner.Release(claim)
	default:
		l.session[claim]--
	}
	return true
}

func (l *advisoryLocks) unlockAll() {
	for claim := range l.session {
		l.owner.Release(claim)
	}
	clear(l.session)
}

// advisoryCall is which of the advisory functions is called.
type advisoryCall struct{ try, transactional, unlock, shared bool }

// maxAdvisoryLocks is the most keys that can be locked at once.
const maxAdvisoryLocks = 100_000

func (x *execution) advisory(call advisoryCall, args []string) (bool, error) {
	held, claim := &x.session.advisory, locks.Claim{Key: locks.Key{Kind: locks.Advisory}, Exclusive: !call.shared}
	claim.First, _ = strconv.ParseInt(args[0], 10, 64)
	if len(args) == 2 {
		claim.Kind = locks.AdvisoryPair
		claim.Second, _ = strconv.ParseInt(args[1], 10, 64)
	}
	switch {
	case call.unlock && !held.unlock(claim):
		x.session.notify(pgerr.Warning("you don't own this advisory lock"))
		return false, nil
	case call.unlock:
		return true, nil
	case !call.transactional && held.session[claim] > 0:
	case held.owner.Table().AdvisoryLocks() >= maxAdvisoryLocks:
		return false, pgerr.New(pgerr.OutOfMemory, "at most %d advisory locks can be held", maxAdvisoryLocks)
	case call.transactional && call.try:
		return held.transaction.Try(claim), nil
	case call.transactional:
		return true, held.transaction.Acquire(x.ctx, x.tx.LockTimeout, claim)
	case call.try:
		if !held.owner.Try(claim) {
			return false, nil
		}
	default:
		if err := held.owner.Acquire(x.ctx, claim, x.tx.LockTimeout); err != nil {
			return false, err
		}
	}
	held.session[claim]++
	return true, nil
}
