package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// The corpus is testdata/differential/*.sql, with one statement on each line.
// PostgreSQL and Dredge must agree on its column names, type OIDs, text values,
// command tag and SQLSTATE. Besides that:
//
//   - "SELECT a ¦ b ¦ c" stands for a statement for each of a, b and c, and so
//     does "SELECT a ¦ b ¦ c ¦¦ FROM t".
//   - A statement that names {t} runs twice, on a heap table and on a lake table,
//     both filled by fixture.sql.
//   - A line that ends in "-- differs: reason" must differ in each of its
//     statements, and docs/compatibility.md must give that reason.
//   - Only a line that ends in "-- fails" may fail on PostgreSQL, and it must.
const corpus = "testdata/differential"

// answer is all that is compared of a statement's outcome.
type answer struct {
	text string
	err  error
}

func ask(c *testlake.Conn, sql string) answer {
	reader := c.PgConn().ExecParams(context.Background(), sql, nil, nil, nil, nil)
	var text strings.Builder
	for _, field := range reader.FieldDescriptions() {
		fmt.Fprintf(&text, "%s:%d ", field.Name, field.DataTypeOID)
	}
	result := reader.Read()
	if result.Err != nil {
		return answer{"ERROR " + testlake.Code(result.Err), result.Err}
	}
	return answer{text: fmt.Sprintf("%s%q %s", text.String(), testlake.Lines(result), result.CommandTag)}
}

func (a answer) String() string {
	if a.err != nil {
		return a.err.Error()
	}
	return a.text
}

// statementsOf expands one line of the corpus.
func statementsOf(line string) (statements []string) {
	list, tail, _ := strings.Cut(line, " ¦¦")
	for i, sql := range strings.Split(list, " ¦ ") {
		if sql += tail; i > 0 {
			sql = "SELECT " + sql
		}
		if statements = append(statements, strings.ReplaceAll(sql, "{t}", "heap")); strings.Contains(sql, "{t}") {
			statements = append(statements, strings.ReplaceAll(sql, "{t}", "lake"))
		}
	}
	return statements
}

func agree(postgres, dredge *testlake.Conn, line string) bool {
	return !slices.ContainsFunc(statementsOf(line), func(sql string) bool {
		want := ask(postgres, sql)
		return want.err != nil || ask(dredge, sql).text != want.text
	})
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testlake.Must(t, err)
	return string(content)
}

func corpusFiles(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(corpus + "/*.sql")
	testlake.Must(t, err)
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "fixture.sql" })
}

// engineWords are signs of SQL that the walk wrote, or of the engine's own names.
var engineWords = regexp.MustCompile(`\w#|INT(8|16|32|64|128)\b|DECIMAL|VARCHAR|DOUBLE|HUGEINT|BIGINT|INTEGER|CAST\(|dredge_|list_\w+\(|SQLSTATE \w+:`)

func TestDifferential(t *testing.T) {
	t.Parallel()
	postgres, dredge := testlake.Postgres(t).Connect(), testlake.Start(t).Connect()
	fixture := readText(t, corpus+"/fixture.sql")
	postgres.Do(fixture + "CREATE TABLE lake AS SELECT * FROM heap; CREATE TABLE orders_lake AS SELECT * FROM orders_heap")
	dredge.Do(fixture + "CREATE TABLE lake USING parquet AS SELECT * FROM heap; CREATE TABLE orders_lake USING parquet AS SELECT * FROM orders_heap")
	const merged = "CREATE TABLE m_lake (id bigint NOT NULL, v varchar(6) DEFAULT 'none', n numeric(6,2))"
	postgres.Do(merged)
	dredge.Do(merged + " USING parquet")
	const bare = "CREATE TABLE e_heap (id int); CREATE TABLE e_lake (id int)"
	postgres.Do(bare)
	dredge.Do(bare + " USING parquet")
	manual := readText(t, "../docs/compatibility.md")
	for _, path := range corpusFiles(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".sql"), func(t *testing.T) {
			compared := 0
			for n, line := range strings.Split(readText(t, path), "\n") {
				if line == "" || strings.HasPrefix(line, "--") {
					continue
				}
				line, reason, differs := strings.Cut(line, " -- differs: ")
				line, fails := strings.CutSuffix(line, " -- fails")
				if differs && !strings.Contains(manual, reason) {
					t.Errorf("line %d: docs/compatibility.md does not say %q", n+1, reason)
				}
				// Asking for all the expressions at once is far quicker, where nothing is amiss.
				if strings.Contains(line, " ¦¦") && !fails && !differs && agree(postgres, dredge, strings.ReplaceAll(line, " ¦ ", ", ")) {
					compared += len(statementsOf(line))
					continue
				}
				for _, sql := range statementsOf(line) {
					want, got := ask(postgres, sql), ask(dredge, sql)
					switch compared++; {
					case fails != (want.err != nil):
						t.Errorf("line %d: %s\nis marked wrongly, as PostgreSQL gives %s", n+1, sql, want)
					case differs && got.text == want.text:
						t.Errorf("line %d: %s\nno longer differs", n+1, sql)
					case !differs && got.text != want.text:
						t.Errorf("line %d: %s\n got %s\nwant %s", n+1, sql, got, want)
					case got.err != nil && (engineWords.MatchString(got.String()) || testlake.Code(got.err) == "XX000"):
						t.Errorf("line %d: %s\nshows the engine's insides: %s", n+1, sql, got)
					}
				}
			}
			t.Logf("compared %d statements", compared)
		})
	}
}

func TestForUpdateLosesNoWrite(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	first, second := l.Connect(), l.Connect()
	first.Do("CREATE TABLE counter (n int); INSERT INTO counter VALUES (0)")
	first.Want("0", "BEGIN; SELECT n FROM counter FOR UPDATE")
	second.Want("0", "BEGIN; SELECT n FROM counter FOR UPDATE")
	first.Do("UPDATE counter SET n = 1; COMMIT")
	second.Fails("40001", "UPDATE counter SET n = 1")
}

func TestCopiedJSONBIsCanonical(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	for table, using := range map[string]string{"heap": "", "lake": "USING parquet"} {
		c.Do("CREATE TABLE %s (j jsonb) %s", table, using)
		_, err := c.PgConn().CopyFrom(t.Context(), strings.NewReader(`{"b":1,"a":2}`+"\n"), "COPY "+table+" FROM STDIN")
		testlake.Must(t, err)
		c.Want(`{"a": 2, "b": 1}`, `SELECT j FROM %s WHERE j = '{"a":2,"b":1}'`, table)
	}
}
