package translate_test

import (
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

func (s *session) target() translate.Target {
	return translate.Target{
		Table: "h", Scan: s.scan("h", "*, rowid AS position"), RowKey: []string{"position"},
		Keys: []translate.Key{{Columns: []string{"id"}}},
		Columns: []translate.TargetColumn{
			{Column: pgdata.Column{Name: "id", Type: pgdata.Int32.Type()}},
			{
				Column:  pgdata.Column{Name: "v", Type: pgdata.Type{Kind: pgdata.Text, Declared: pgdata.OIDVarchar, Length: 3}},
				Default: func() (string, error) { return "'d'", nil },
			},
			{Column: pgdata.Column{Name: "tags", Type: pgdata.ListOf(pgdata.Int32.Type())}},
		},
	}
}

// The result is what the table then holds.
func TestHeapWrites(t *testing.T) {
	s := newSession(t)
	cases(`
		INSERT INTO h VALUES (1, DEFAULT, '{1}'), ('2', 22, NULL) RETURNING *, h.id + 1 → 1|d|[1] 2|22|∅
		INSERT INTO h (id) VALUES (1) ON CONFLICT DO NOTHING → 1|d|[1] 2|22|∅
		INSERT INTO h AS t (v, id) SELECT 'e', '1' ON CONFLICT (id) DO UPDATE SET v = t.v || excluded.v WHERE t.id = 1 RETURNING v → 1|de|[1] 2|22|∅
		UPDATE h SET (v, tags) = (k, '{}') FROM b WHERE b.id = h.id RETURNING h.id → 1|de|[1] 2|20|[]
		WITH w AS (SELECT 1 id) DELETE FROM h USING w WHERE w.id = h.id RETURNING v → 2|20|[]
		UPDATE h SET v = DEFAULT → 2|d|[]
		UPDATE h SET v = v || 'long' → 22001
		INSERT INTO h VALUES (5, 'long') → 22001
		INSERT INTO h VALUES (true) → 42804
		INSERT INTO h (nope) VALUES (1) → 42703
		INSERT INTO h (id) VALUES (1, 2) → 42601
		INSERT INTO h DEFAULT VALUES → 23502
		DELETE FROM h USING drop('x') → 0A000
		DELETE FROM h USING b RETURNING k → 0A000
		INSERT INTO h SELECT n FROM drop('x') → 1|d|∅ 2|d|[]
	`, func(sql, want string) {
		q, err := (&translate.Walk{Env: s}).HeapWrite(s.parse(sql), s.target())
		if err == nil {
			err = s.conn.Do(q.SQL)
		}
		s.compare(sql, "FROM h ORDER BY id", err, want)
	})
}

func TestLakeWrites(t *testing.T) {
	s := newSession(t)
	if err := s.conn.Do("INSERT INTO h VALUES (1, 'a', NULL), (2, 'b', NULL)"); err != nil {
		t.Fatal(err)
	}
	cases(`
		INSERT INTO h (tags, id) VALUES ('{1}', 1.6) → 2|d|[1]
		INSERT INTO h DEFAULT VALUES → ∅|d|∅
		INSERT INTO h VALUES (1) ON CONFLICT DO NOTHING → 0A000
		UPDATE h t SET id = t.id + 10 FROM b WHERE t.id = 2 → 1|12|b|∅
		DELETE FROM h USING b WHERE h.id = 1 → 0
		DELETE FROM h WHERE id = 2 RETURNING id → 1|2|b|∅
	`, func(sql, want string) {
		var query string
		var err error
		w := &translate.Walk{Env: s}
		switch n := s.parse(sql).Node.(type) {
		case *pg.Node_InsertStmt:
			query, err = w.LakeInsert(n.InsertStmt, s.target())
		case *pg.Node_UpdateStmt:
			query, err = w.LakeUpdate(n.UpdateStmt, s.target())
		case *pg.Node_DeleteStmt:
			query, err = w.LakeDelete(n.DeleteStmt, s.target())
		}
		s.compare(sql, query, err, want)
	})
	stmt := s.parse("DELETE FROM h t RETURNING t.id * 2, v").GetDeleteStmt()
	q, err := (&translate.Walk{Env: s}).Returning(stmt.ReturningList, stmt.Relation, s.target(), "h")
	s.compare("RETURNING", q.SQL, err, "2|a 4|b")
}

func TestCheck(t *testing.T) {
	s := newSession(t)
	node := s.parse("SELECT 1 WHERE id = ANY('{1,2}') AND coalesce(nullif(id, 2), 0) > 0").GetSelectStmt().WhereClause
	check, err := (&translate.Walk{Env: s}).Check(node, []pgdata.Column{{Name: "id", Type: pgdata.Int32.Type()}})
	if err == nil {
		err = s.conn.Do("CREATE TABLE c (id INTEGER CHECK (" + check + ")); INSERT INTO c VALUES (1)")
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := s.conn.Do("INSERT INTO c VALUES (2)"); !pgerr.Is(err, pgerr.CheckViolation) {
		t.Errorf("got %v", err)
	}
}
