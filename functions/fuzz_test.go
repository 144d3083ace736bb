package functions

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// FuzzArguments gives one text to the parser of each kind of argument. A misread
// time or id would expire the wrong rows, so another parser must agree.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{
		"2025-11-28", " 2025-11-28 12:22 ", "2025-11-28 12:22:46.123456+03", "2024-02-29 23:59:59 -03:30:15", "2025-11-28T12:22:46Z",
		"[1,2,3]", "[ 3, 1, 3 ]", `{"7",-8}`, "{}", "[null]", "[9223372036854775807]",
		"events", `Sales."Mixed ""Case"""`, "a, b", "256MB", "1.5 GiB",
	} {
		f.Add(seed)
	}
	db, err := duck.Open(duck.Config{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(db.Close)
	engine, err := db.Connect()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(engine.Close)
	f.Fuzz(func(t *testing.T, text string) {
		accepted := func(err error) bool {
			if pgerr.Is(err, pgerr.InternalError) {
				t.Fatalf("a refusal has no SQLSTATE: %v", err)
			}
			return err == nil
		}
		if instant, err := ParseTime(text, time.UTC); accepted(err) {
			// The engine knows fewer spellings, so its refusal says nothing.
			micros, err := engine.Int(t.Context(), "SELECT epoch_us("+duck.Quote(text)+"::TIMESTAMPTZ)")
			if err == nil && micros != instant.UnixMicro() {
				t.Errorf("read as %v, but by the engine as %v", instant, time.UnixMicro(micros).UTC())
			}
		}
		if ids, err := parseIDs(text); accepted(err) {
			checkIDs(t, text, ids)
		}
		if names, err := lake.ParseIdentifiers(text, ","); accepted(err) {
			if again, err := lake.ParseIdentifiers(duck.Join(names, quoteName), ","); !slices.Equal(again, names) {
				t.Errorf("read as %q, which when quoted is read as %q (%v)", names, again, err)
			}
		}
		if size, err := lake.ParseSize(text); accepted(err) && size <= 0 {
			t.Errorf("read as %d bytes", size)
		}
	})
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func checkIDs(t *testing.T, text string, ids []catalog.SnapshotID) {
	if ids == nil {
		t.Fatal("read as nil, which would mean no criterion")
	}
	if again, err := parseIDs(strings.ReplaceAll(fmt.Sprintf("%d", ids), " ", ",")); !slices.Equal(again, ids) {
		t.Errorf("read as %d, which is read as %d (%v)", ids, again, err)
	}
	var listed []catalog.SnapshotID
	if json.Unmarshal([]byte(text), &listed) == nil {
		if slices.Sort(listed); !slices.Equal(slices.Compact(listed), ids) {
			t.Errorf("read as %d, but as JSON it is %d", ids, listed)
		}
	}
}
