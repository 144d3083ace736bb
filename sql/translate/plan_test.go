package translate_test

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

func TestATargetIsScannedOnceAfterEveryCall(t *testing.T) {
	s := newSession(t)
	target := translate.Target{
		Columns: []translate.TargetColumn{{Column: pgdata.Column{Name: "id", Type: pgdata.Int32.Type()}}},
		RowKey:  []string{"place"},
		Scan: func(filter.Condition) (string, error) {
			s.ran = append(s.ran, "scan")
			return "(SELECT id, rowid AS place FROM a)", nil
		},
	}
	cases(`
		DELETE FROM a USING look('x') WHERE id IN (SELECT n FROM look('yy')) → x yy scan
		UPDATE a SET id = (SELECT look('zz')) FROM look('x') WHERE id = (SELECT look(k) FROM b WHERE id = 2) → x 20 zz scan
	`, func(sql, want string) {
		s.ran = nil
		walk, stmt := translate.Walk{Env: s}, s.parse(sql)
		var query string
		var err error
		if update := stmt.GetUpdateStmt(); update != nil {
			query, err = walk.LakeUpdate(update, target)
		} else {
			query, err = walk.LakeDelete(stmt.GetDeleteStmt(), target)
		}
		if got := strings.Join(s.ran, " "); got != want || err != nil {
			t.Fatalf("%s ran %q (%v)", sql, got, err)
		}
		if _, err := s.rows(query); err != nil {
			t.Errorf("%s: %v", sql, err)
		}
	})
}

func TestStepsNestAndSlotsCannotBeForged(t *testing.T) {
	s := newSession(t)
	s.expect("SELECT n FROM look((SELECT look(s || 'z') FROM a WHERE id = (SELECT count(*) - 2 FROM b)))", "1")
	if got := strings.Join(s.ran, " "); got != "xz 2" {
		t.Errorf("ran %q", got)
	}
	s.expect("SELECT length($1) FROM a WHERE id = 1", "3", translate.Param{Type: pgdata.Text.Type(), Text: new("\x000\x00")})
}
