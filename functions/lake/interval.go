package lake

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Ago returns the time that lies an interval before now.
func (tx *Tx) Ago(ctx context.Context, interval string) (time.Time, error) {
	return tx.Shift(ctx, tx.Now(), interval, -1)
}

// Shift moves a time by an interval, forwards (1) or backwards (-1). It reckons
// in UTC, so that the result depends on no session's zone.
func (tx *Tx) Shift(ctx context.Context, from time.Time, interval string, direction int) (shifted time.Time, err error) {
	err = tx.Conn().Each(ctx, fmt.Sprintf("SELECT TRY(make_timestamp(%d) + %d * %s::VARCHAR::INTERVAL)",
		from.UnixMicro(), direction, duck.Quote(interval)), func(r duck.Row) error {
		shifted = r.Time(0)
		return nil
	})
	hasUnit := strings.ContainsFunc(interval, func(r rune) bool { return r == ':' || unicode.IsLetter(r) })
	switch {
	case err != nil:
		return shifted, err
	case shifted.IsZero() || !hasUnit:
		return shifted, pgerr.New(pgerr.InvalidDatetimeFormat, "invalid interval: %q", interval).
			WithHint("Write a number and a unit, such as '7 days' or '12 hours'.")
	case shifted.Compare(from) == -direction:
		return shifted, pgerr.New(pgerr.InvalidParameterValue, "the interval %q is negative", interval)
	}
	return shifted, nil
}
