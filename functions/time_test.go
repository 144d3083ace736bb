package functions

import (
	"testing"
	"time"

	"github.com/dredge/dredge/pgerr"
)

func TestParseTime(t *testing.T) {
	for _, c := range []struct{ zone, text, want string }{
		{"UTC", "2025-11-28", "2025-11-28 00:00:00"},
		{"UTC", " 2025-11-28 12:22 ", "2025-11-28 12:22:00"},
		{"UTC", "2025-11-28 12:22:46.123456+03", "2025-11-28 09:22:46.123456"},
		{"UTC", "2025-11-28 12:22:46 +03:00", "2025-11-28 09:22:46"},
		{"UTC", "2025-11-28 12:22:46-0330", "2025-11-28 15:52:46"},
		{"Asia/Kolkata", "2025-11-28", "2025-11-27 18:30:00"},
		{"Asia/Kolkata", "2025-11-28T12:22:46Z", "2025-11-28 12:22:46"},

		// As in PostgreSQL, a time that is skipped has the offset from before the
		// clocks change, and one that occurs twice has the offset from after.
		{"America/New_York", "2025-03-09 01:59:59", "2025-03-09 06:59:59"},
		{"America/New_York", "2025-03-09 02:30", "2025-03-09 07:30:00"},
		{"America/New_York", "2025-03-09 03:00", "2025-03-09 07:00:00"},
		{"America/New_York", "2025-11-02 00:59:59", "2025-11-02 04:59:59"},
		{"America/New_York", "2025-11-02 01:00", "2025-11-02 06:00:00"},
		{"America/New_York", "2025-11-02 01:30", "2025-11-02 06:30:00"},
		{"Europe/Berlin", "2025-03-30 02:30", "2025-03-30 01:30:00"},
		{"Europe/Berlin", "2025-10-26 02:30", "2025-10-26 01:30:00"},
		{"Australia/Lord_Howe", "2025-04-06 01:45", "2025-04-05 15:15:00"},
		{"Australia/Lord_Howe", "2025-10-05 02:15", "2025-10-04 15:45:00"},
		{"America/Sao_Paulo", "2018-11-04", "2018-11-04 03:00:00"},
		{"Pacific/Apia", "2011-12-30 12:00", "2011-12-30 22:00:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ParseTime(c.text, zone)
		if err != nil || got.UTC().Format("2006-01-02 15:04:05.999999") != c.want {
			t.Errorf("%q in %s: got %v and error %v, want %s", c.text, c.zone, got.UTC(), err, c.want)
		}
	}
}

func TestParseTimeRefuses(t *testing.T) {
	for _, text := range []string{
		"", "now", "infinity", "01/02/2025", "20251128", "25-11-28", "2025-02-29", "0000-01-01", "2025-11-28 12", "2025-11-28 25:00",
		"2025-11-28 12:22:46.1234567", "2025-11-28 12:22:46+16", "2025-11-28 12:22:46+03:60", "2025-11-28 12:22:46 EST",
	} {
		if got, err := ParseTime(text, time.UTC); !pgerr.Is(err, pgerr.InvalidDatetimeFormat) {
			t.Errorf("%q gave %v and error %v", text, got, err)
		}
	}
}
