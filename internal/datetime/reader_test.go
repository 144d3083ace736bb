package datetime

import (
	"errors"
	"testing"
	"time"
)

func TestWithoutAnOrder(t *testing.T) {
	const ambiguous, invalid = "ambiguous", "invalid"
	for text, want := range map[string]string{
		"2024-03-04": "2024-03-04", "20240304": "2024-03-04", "4 Mar 2024": "2024-03-04", "March 4, 2024": "2024-03-04",
		"15/03/2024": "2024-03-15", "03/15/2024": "2024-03-15", "03.03.2024": "2024-03-03",
		"03/04/2024": ambiguous, "4.3.2024 10:00": ambiguous, "15/03/24": ambiguous, "15-Mar-24": ambiguous,
		"15/15/2024": invalid, "03/04": invalid, "today": invalid,
	} {
		days, err := new(Reader).Date(text)
		got := time.Unix(int64(days)*secondsPerDay, 0).UTC().Format(time.DateOnly)
		if errors.Is(err, ErrAmbiguous) {
			got = ambiguous
		} else if err != nil {
			got = invalid
		}
		if got != want {
			t.Errorf("%q: got %s (%v), want %s", text, got, err, want)
		}
	}
}

// FuzzQuickPath checks that the quick way to read the usual form changes no answer, and that no text panics.
func FuzzQuickPath(f *testing.F) {
	for _, text := range []string{"2024-02-29", "2024-02-29T23:59:60.5Z", "2024-02-29 24:00:00-0330", "J5.5 t", "P1.5Y-2MT", "1-2 -3:4:5 ago"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := Reader{Order: MDY}
		quick, quickErr := r.Instant(text)
		slow, slowErr := r.Instant(" " + text)
		if len(text) < maxText && ((quickErr == nil) != (slowErr == nil) || quickErr == nil && quick != slow) {
			t.Errorf("%q: %v (%v), but after a space %v (%v)", text, quick, quickErr, slow, slowErr)
		}
		_, _, _ = r.TimeTZ(text)
		_, _ = Interval(text, Fields{})
	})
}
