package parallel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dredge/dredge/parallel"
)

func TestEachNumberOnce(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		calls := make([]int, n)
		err := parallel.Each(t.Context(), n, 8, func(_ context.Context, i int) error {
			calls[i]++
			return nil
		})
		if err != nil || !slices.Equal(calls, slices.Repeat([]int{1}, n)) {
			t.Errorf("the calls were %v, and the error %v", calls, err)
		}
	}
}

// lastFails keeps each other worker waiting until it is told to stop.
func lastFails(ctx context.Context, fail func() error) error {
	const n = 4
	return parallel.Each(ctx, n, n, func(ctx context.Context, i int) error {
		if i == n-1 {
			return fail()
		}
		<-ctx.Done()
		return ctx.Err()
	})
}

func TestFirstErrorStopsTheRest(t *testing.T) {
	broken := errors.New("broken")
	if err := lastFails(t.Context(), func() error { return broken }); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if report := fmt.Sprint(recover()); !strings.HasPrefix(report, "on purpose") || !strings.Contains(report, "lastFails") {
			t.Errorf("recovered %q, want the value and the worker's stack", report)
		}
	}()
	t.Errorf("it returned %v", lastFails(t.Context(), func() error { panic("on purpose") }))
}
