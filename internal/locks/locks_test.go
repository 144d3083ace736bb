package locks

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var (
	shared    = Claim{Key: Key{Kind: Heap}}
	exclusive = Claim{Key: Key{Kind: Heap}, Exclusive: true}
	other     = Claim{Key: Key{Kind: Advisory}, Exclusive: true}
)

// ask waits for some locks in the background, until it has them or cannot go on.
func ask(t *testing.T, s *Stack, timeout time.Duration, claims ...Claim) chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- s.Acquire(t.Context(), timeout, claims...) }()
	synctest.Wait()
	return outcome
}

func want(t *testing.T, outcome chan error, err error) {
	t.Helper()
	if got := <-outcome; !errors.Is(got, err) {
		t.Fatalf("got %v, want %v", got, err)
	}
}

// withOwners runs a test, after which no lock may be left.
func withOwners(t *testing.T, test func(t *testing.T, a, b, c *Stack)) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		stacks := []*Stack{table.NewOwner().NewStack(), table.NewOwner().NewStack(), table.NewOwner().NewStack()}
		test(t, stacks[0], stacks[1], stacks[2])
		for _, s := range stacks {
			s.Truncate(0)
		}
		if len(table.locks) > 0 || table.AdvisoryLocks() > 0 {
			t.Errorf("%d locks are left", len(table.locks))
		}
	})
}

func TestSharersDoNotPassOneWhoWaits(t *testing.T) {
	withOwners(t, func(t *testing.T, a, b, c *Stack) {
		a.Try(shared)
		impatient := ask(t, b, time.Second, exclusive)
		if c.Try(shared) {
			t.Error("a later sharer went first")
		}
		patient := ask(t, c, 0, shared)
		want(t, impatient, ErrTimeout)
		want(t, patient, nil)
	})
}

func TestTwoUpgradesAreADeadlock(t *testing.T) {
	withOwners(t, func(t *testing.T, a, b, _ *Stack) {
		a.Try(shared)
		b.Try(shared)
		first := ask(t, a, 0, exclusive)
		want(t, ask(t, b, 0, exclusive), errDeadlock)
		b.Truncate(0)
		want(t, first, nil)
	})
}

func TestCycleThroughAQueueIsNoDeadlock(t *testing.T) {
	withOwners(t, func(t *testing.T, a, b, c *Stack) {
		a.Try(shared)
		c.Try(other)
		second := ask(t, b, 0, exclusive)
		third := ask(t, c, 0, shared) // only behind b, which waits for a
		first := ask(t, a, 0, other)
		want(t, third, nil)
		c.Truncate(0)
		want(t, first, nil)
		a.Truncate(0)
		want(t, second, nil)
	})
}

func TestWaitForSeveralHoldsNone(t *testing.T) {
	withOwners(t, func(t *testing.T, a, b, _ *Stack) {
		a.Try(other)
		both := ask(t, b, 0, exclusive, other)
		want(t, ask(t, a, 0, exclusive), nil)
		a.Truncate(0)
		want(t, both, nil)
	})
}
