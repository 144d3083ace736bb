package tests

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/tests/testlake"
)

// misleading are values that read like parts of the engine's messages.
var misleading = []string{
	"No space left on device",
	`x": No space left on device`,
	"Max expression depth",
	"More than one row returned",
	"PRIMARY KEY or UNIQUE",
	"CHECK constraint failed, NOT NULL, foreign key",
	"date field value out of range",
	"Could not cast value",
	"x is out of range for the destination type INT32",
	"Conflict with another transaction",
	"must appear in the GROUP BY clause",
	"SQLSTATE 40001: again",
	"FATAL Error: SQLSTATE 57P01: x",
	"a\nIO Error: b: No space left on device",
	"a\n\nLINE 1: b\n  ^",
	"a' to INTERVAL",
	"a' to INTERVAL when casting from source column b",
	"a' to BOOL when casting from source column b'",
	`a", expected format is (x) when casting from source column "t#1".b`,
	"%s $1 ${type}",
}

func TestAValueDoesNotChooseItsError(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do(`CREATE TABLE v (id int, x text, "it's" text)`)
	casts := []struct{ to, code, named string }{
		{"date", "22007", "date"}, {"time", "22007", "time"}, {"timestamp", "22007", "timestamp"},
		{"timestamptz", "22007", "timestamp with time zone"},
		{"interval", "22007", "interval"}, {"boolean", "22P02", "boolean"}, {"int", "22P02", "integer"}, {"float8", "22P02", "double precision"},
		{"numeric(9,2)", "22P02", "numeric"}, {"uuid", "22P02", "uuid"}, {"json", "22P02", ""}, {"jsonb", "22P02", ""}, {"int[]", "22P02", ""},
	}
	for id, value := range misleading {
		literal := duck.Quote(value)
		c.Do("INSERT INTO v VALUES (%d, %s, 'a')", id, literal)
		for _, cast := range casts {
			// The engine's message shows an aggregate's expression too.
			for _, operand := range []string{"x", "(x || '')", "max(coalesce(x, " + literal + "))"} {
				message := c.Fails(cast.code, "SELECT %s::%s FROM v WHERE id = %d", operand, cast.to, id)
				if want := "invalid input syntax for type " + cast.named + `: "` + value + `" (SQLSTATE`; cast.named != "" && !strings.Contains(message, want) {
					t.Errorf("%s::%s: got %q, want %q", operand, cast.to, message, want)
				}
			}
		}
		c.Fails("22P02", "SELECT to_jsonb(x)::int FROM v WHERE id = %d", id)
		c.Fails("22023", "SELECT now() AT TIME ZONE x FROM v WHERE id = %d", id)
		c.Fails("22023", "SELECT date_trunc(x, now()) FROM v WHERE id = %d", id)
		c.Fails("22023", "SELECT x ~ ('(' || x) FROM v WHERE id = %d", id)
	}
	c.Fails("22007", `SELECT "it's"::date FROM v`)
}

func TestAKeyDoesNotChooseItsError(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	a.Do("CREATE TABLE keyed (k text PRIMARY KEY)")
	for _, value := range misleading {
		insert := "INSERT INTO keyed VALUES (" + duck.Quote(value) + ")"
		a.Fails("23505", "%s, (%s)", insert, duck.Quote(value))
		a.Do("BEGIN; %s", insert)
		b.Do("%s", insert)
		a.Fails("23505", "COMMIT")
		a.Fails("23505", "%s", insert)
	}
}
