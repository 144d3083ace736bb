package translate_test

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

// dayFirst is a session whose DateStyle is DMY, and in which every relation is one view.
type dayFirst struct {
	*session
	view string
}

func (dayFirst) Dates() datetime.Reader { return datetime.Reader{Order: datetime.DMY} }

func (d dayFirst) Relation(translate.Name) (translate.Relation, error) {
	return translate.Relation{View: d.parse(d.view).GetSelectStmt()}, nil
}

func TestAStoredLiteralIgnoresDateStyle(t *testing.T) {
	s := newSession(t)
	env := dayFirst{s, "SELECT '1/2/2024'::date AS d, '{1/2/2024}'::date[] AS a, '1/2/2024'::text::date AS cast_now"}
	const query = "SELECT v.*, '1/2/2024'::date FROM v"
	q, err := (&translate.Walk{Env: env}).Select(s.parse(query).GetSelectStmt())
	s.compare(query, q.SQL, err, "2024-01-02|[2024-01-02]|2024-02-01|2024-02-01")

	literal := s.parse("SELECT '1/2/2024'").GetSelectStmt().TargetList[0].GetResTarget().Val
	for stored, want := range map[bool]string{true: "2024-01-02", false: "2024-02-01"} {
		sql, err := (&translate.Walk{Env: env, Stored: stored}).Assign(literal, pgdata.Column{Type: pgdata.Date.Type()})
		if err != nil || !strings.Contains(sql, want) {
			t.Errorf("stored is %t: got %s (%v), want %s", stored, sql, err, want)
		}
	}
}
