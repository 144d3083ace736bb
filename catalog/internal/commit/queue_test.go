package commit

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

var errOdd = errors.New("odd")

// crowd submits numbers to a queue whose lock is held, and which refuses the odd ones.
type crowd struct {
	Queue[int]
	lock     chan struct{}
	groups   [][]int
	outcomes map[int]chan error
}

func newCrowd() *crowd {
	c := &crowd{lock: make(chan struct{}, 1), outcomes: map[int]chan error{}}
	c.lock <- struct{}{}
	c.Commit = func(sets []int) []error {
		c.groups = append(c.groups, sets)
		outcomes := make([]error, len(sets))
		for i, n := range sets {
			if n < 0 {
				panic(n)
			} else if n%2 == 1 {
				outcomes[i] = errOdd
			}
		}
		return outcomes
	}
	return c
}

func (c *crowd) submit(ctx context.Context, n int) {
	outcome := make(chan error, 1)
	c.outcomes[n] = outcome
	go func() {
		defer func() {
			if recover() != nil {
				outcome <- errUnanswered
			}
		}()
		outcome <- c.Submit(ctx, n, func(ctx context.Context) (func(), error) {
			select {
			case c.lock <- struct{}{}:
				return func() { <-c.lock }, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
	}()
	synctest.Wait()
}

func (c *crowd) want(t *testing.T, outcomes map[int]error) {
	<-c.lock
	for n, want := range outcomes {
		if got := <-c.outcomes[n]; !errors.Is(got, want) {
			t.Errorf("set %d: got %v, want %v", n, got, want)
		}
	}
	synctest.Wait()
	if len(c.lock) > 0 {
		t.Error("the lock is still held")
	}
}

func TestWaitersShareACommitAndGetTheirOwnAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd()
		impatient, cancel := context.WithCancel(t.Context())
		c.submit(t.Context(), 1)
		c.submit(impatient, 2)
		c.submit(t.Context(), 4)
		cancel()
		synctest.Wait()
		c.want(t, map[int]error{1: errOdd, 2: context.Canceled, 4: nil})
		if len(c.groups) != 1 || !slices.Equal(c.groups[0], []int{1, 4}) {
			t.Errorf("got the groups %v", c.groups)
		}
	})
}

func TestPanicAnswersTheWholeGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd()
		c.submit(t.Context(), 2)
		c.submit(t.Context(), -1)
		c.want(t, map[int]error{2: errUnanswered, -1: errUnanswered})
	})
}
