package translate

import (
	"math/rand/v2"
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

func TestListsAreParsedAsPostgresDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	// pick takes one of the odd choices now and then.
	pick := func(usual []string, odd ...string) string {
		if random.IntN(40) == 0 {
			usual = odd
		}
		return usual[random.IntN(len(usual))]
	}
	items := []string{
		"0", "-0", "007", "-12", "2147483647", "2147483648", "-2147483647", "-2147483648", "1.50", "-0.5", "5.", "99999999999999999999",
		"''", "'it''s'", `'a\'`, "'é), (--'", "NULL", "true", "FALSE", "Default", "$1", "$20 :: date", "'x'::timestamptz", "'x'::TIMESTAMP",
		"'x'::time", "'x'::uuid", "'x'::bytea", "'x'::jsonb",
	}
	oddItems := []string{
		"", "-", "--1", "- 1", ".5", "1..2", "1e5", "1_000", "0x1F", "1x", "nullx", "null_", "'a' 'b'", "'a'\n'b'", "'a", "E'\\''", "$", "$1a", "$$a$$",
		"$99999999999", "$0", "1::date", "'x'::timetz", "'x'::date[]", "'x'::time(3)", "'x'::timestamp with time zone", "(1)", "1 /* , */", "'\xff'",
	}
	taken := 0
	for range 1500 {
		rows := make([]string, 1+random.IntN(3))
		for i := range rows {
			row := make([]string, 1+random.IntN(3))
			for j := range row {
				row[j] = pick(items, oddItems...)
			}
			rows[i] = "(" + strings.Join(row, pick([]string{",", " ,\n\t"}, " ", ",,")) + ")"
		}
		sql := pick([]string{"INSERT INTO t VALUES ", " insert into s.t (a, values)\nvalues", "INSERT INTO t WITH w AS (SELECT) VALUES"},
			"INSERT INTO t SELECT 1 UNION VALUES", "INSERT INTO t VALUES (1) -- VALUES ", "INSERT INTO t (VALUES ", "INSERT INTO my_values ",
			"INSERT INTO t DEFAULT VALUES; VALUES", "INSERT INTO t SELECT 'values ", "INSERT INTO t SELECT my_values", "insertx VALUES") +
			strings.Join(rows, pick([]string{",", ", "}, "", ",,")) + strings.Repeat(" ", minListBytes) +
			pick([]string{"", ";", " ; "}, ";;", ",", ")", "RETURNING 1", "; SELECT 1", "'")
		got := parseLists(sql)
		if got == nil {
			continue
		}
		taken++
		if want, err := pg.Parse(sql); err != nil || !proto.Equal(&pg.ParseResult{Version: want.Version, Stmts: got}, want) {
			t.Fatalf("%q:\n got %v\nwant %v, %v", sql, got, want, err)
		}
	}
	if taken < 500 {
		t.Errorf("only %d statements were taken", taken)
	}
}
