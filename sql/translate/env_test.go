package translate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// session is an Env over a database in memory. Its scans return only the rows
// that their condition admits, so a condition that is too strong changes a result.
type session struct {
	t      testing.TB
	conn   *duck.Conn
	staged int
	ran    []string // the arguments of each run of a routine
	pruned []string // the condition of each scan
}

func newSession(t testing.TB) *session {
	t.Helper()
	db, err := duck.Open(duck.Config{MemoryLimit: 1 << 30})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	if err := conn.Do(`
		CREATE TABLE a AS FROM (VALUES (1, 'x', 1.50), (2, 'y', 2.25), (3, NULL, NULL)) v(id, s, n);
		CREATE TABLE b AS FROM (VALUES (2, 20), (3, NULL), (4, 40)) v(id, k);
		CREATE TABLE h (id INTEGER PRIMARY KEY, v VARCHAR, tags INTEGER[])`); err != nil {
		t.Fatal(err)
	}
	return &session{t: t, conn: conn}
}

func conditionSQL(c filter.Condition) string {
	var terms []string
	for _, term := range c.Terms {
		terms = append(terms, conditionSQL(term))
	}
	switch c.Op {
	case filter.Always:
		return "true"
	case filter.And:
		return "(" + strings.Join(terms, " AND ") + ")"
	case filter.Or:
		return "(" + strings.Join(terms, " OR ") + ")"
	case filter.Equal:
		return c.Column + " IN (" + strings.Join(c.Values, ", ") + ")"
	}
	return c.Column + map[filter.Op]string{
		filter.Less: " < ", filter.LessOrEqual: " <= ", filter.Greater: " > ", filter.GreaterOrEqual: " >= ",
		filter.IsNull: " IS NULL", filter.IsNotNull: " IS NOT NULL",
	}[c.Op] + strings.Join(c.Values, "")
}

func (s *session) scan(table, columns string) func(filter.Condition) (string, error) {
	return func(c filter.Condition) (string, error) {
		if c.Op != filter.Always {
			s.pruned = append(s.pruned, table+": "+conditionSQL(c))
		}
		return "(SELECT " + columns + " FROM " + table + " WHERE " + conditionSQL(c) + ")", nil
	}
}

func (s *session) Relation(name translate.Name) (translate.Relation, error) {
	views := map[string]string{"va": "SELECT id AS vid, s FROM a", "vbad": "SELECT * FROM metastore.drop('v')", "loop": "SELECT * FROM loop"}
	if view, ok := views[name.Name]; ok {
		stmts, err := translate.Parse(view)
		return translate.Relation{View: stmts[0].Stmt.GetSelectStmt(), ViewEnv: s}, err
	}
	if name.Name != "a" && name.Name != "b" && name.Name != "h" || name.Schema != "" && name.Schema != "public" {
		return translate.Relation{}, pgerr.New(pgerr.UndefinedTable, "relation %q does not exist", name.Name)
	}
	columns, err := s.Describe("FROM " + name.Name)
	count := func() (string, error) { return "(SELECT count(*) FROM " + name.Name + ")", nil }
	return translate.Relation{Columns: columns, Scan: s.scan(name.Name, "*"), Count: count}, err
}

// Routine has drop, which changes something, and look. Both count the length of their arguments' text.
func (s *session) Routine(name translate.Name) (translate.Routine, bool) {
	counts := func(c translate.Call) ([]int64, error) {
		if c.Skip {
			_, err := s.Describe(c.Args)
			return nil, err
		}
		rows, err := s.rows(c.Args)
		s.ran = append(s.ran, rows...)
		counts := make([]int64, len(rows))
		for i, row := range rows {
			counts[i] = int64(len(row))
		}
		return counts, err
	}
	return translate.Routine{
		Changes: name.Name == "drop",
		ArgType: func(int, string) pgdata.Type { return pgdata.Date.Type() },
		Counts:  counts,
		Rows: func(c translate.Call) (translate.Relation, error) {
			n, err := counts(c)
			return translate.Relation{
				Columns: []pgdata.Column{{Name: "n", Type: pgdata.Int64.Type()}},
				Scan:    func(filter.Condition) (string, error) { return "(SELECT unnest(" + duck.Ints(n) + ") AS n)", nil },
			}, err
		},
	}, name.Name == "drop" || name.Name == "look"
}

func (s *session) Builtin(name string, _ []translate.Expr) (translate.Expr, bool, error) {
	return translate.Expr{SQL: "'ann'", Type: pgdata.Text.Type()}, name == "current_user", nil
}

func (s *session) Stage(query string) (string, error) {
	s.staged++
	name := fmt.Sprintf("staged_%d", s.staged)
	return name, s.conn.Do("CREATE TEMP TABLE " + name + " AS " + query)
}

func (s *session) Describe(query string) ([]pgdata.Column, error) {
	return s.conn.Describe(s.t.Context(), query)
}

func (s *session) InferParams(statement string) (map[string]pgdata.Type, error) {
	prepared, err := s.conn.Prepare(s.t.Context(), statement)
	if err != nil {
		return nil, err
	}
	defer prepared.Close()
	return prepared.Params()
}

func (s *session) Holds(condition string) (bool, error) {
	n, err := s.conn.Int(s.t.Context(), "SELECT count(*) WHERE "+condition)
	return n > 0, err
}

func (s *session) Now() time.Time { return time.Date(2025, 3, 4, 5, 6, 7, 500_000_000, time.UTC) }

// rows runs a query, and returns each row as the engine's text with | between columns.
func (s *session) rows(query string) ([]string, error) {
	return duck.Collect(s.t.Context(), s.conn, "SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ("+query+")", func(r duck.Row) string {
		cells := make([]string, len(r.Vectors))
		for i := range cells {
			if cells[i] = "∅"; !r.Null(i) {
				cells[i] = r.Text(i)
			}
		}
		return strings.Join(cells, "|")
	})
}

func (s *session) parse(sql string) *pg.Node {
	s.t.Helper()
	stmts, err := translate.Parse(sql)
	if err != nil {
		s.t.Fatalf("%.100s: %v", sql, err)
	}
	return stmts[0].Stmt
}

// expect runs a query and compares its rows, joined by spaces, or its SQLSTATE.
// It also checks each type that the walk claims against the engine's.
func (s *session) expect(sql, want string, params ...translate.Param) {
	s.t.Helper()
	s.ran, s.pruned = nil, nil
	walk := translate.Walk{Env: s, Params: params, Source: sql}
	q, err := walk.Select(s.parse(sql).GetSelectStmt())
	s.compare(sql, q.SQL, err, want)
	actual, err := s.Describe(q.SQL)
	for i, c := range q.Columns {
		if err == nil && c.Type.Kind != pgdata.Null && !c.Type.Equal(actual[i].Type) {
			s.t.Errorf("%.200s: column %d is said to be %s, but is %s", sql, i+1, c.Type, actual[i].Type)
		}
	}
}

func (s *session) compare(sql, query string, err error, want string) {
	s.t.Helper()
	var rows []string
	if err == nil {
		rows, err = s.rows(query)
	}
	got := strings.Join(rows, " ")
	if err != nil {
		got = string(pgerr.From(err).Code)
	}
	if got != want {
		s.t.Errorf("%.200s\n got %s (%v)\nwant %s", sql, got, err, want)
	}
}
