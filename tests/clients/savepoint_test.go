package clients

import (
	"fmt"
	"net/url"
	"os/exec"
	"testing"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// committed is the rows that a client must leave in each table. The gaps in the
// keys are the numbers that rolled-back inserts drew, each exactly once.
type committed struct{ labels, loads string }

var (
	afterNesting = committed{
		labels: "1|before\n2|outer, changed\n5|inner\n7|after",
		loads:  "1|before\n2|outer, changed\n5|inner\n7|after",
	}
	afterFailingStatements = committed{
		labels: "1|before\n3|between, changed\n6|after",
		loads:  "1|before\n3|between, changed\n6|after",
	}
)

// Each client makes its savepoints in its own way. It also runs against
// PostgreSQL, which shows that the expected rows are the right ones.
func TestSavepoints(t *testing.T) {
	t.Parallel()
	pg := testlake.Postgres(t)
	for _, client := range []struct {
		name    string
		command func(t *testing.T, address string) []string
		want    committed
	}{
		{"psql", psqlOnErrorRollback, afterFailingStatements},
		{"pgJDBC", jdbcAutosave, afterFailingStatements},
		{"psycopg", nestingIn("psycopg"), afterNesting},
		{"sqlalchemy", nestingIn("sqlalchemy"), afterNesting},
	} {
		check := func(t *testing.T, address, method string) {
			command, c := client.command(t, address), testlake.Dial(t, address)
			c.Do(`DROP TABLE IF EXISTS labels, loads;
				CREATE TABLE labels (id serial PRIMARY KEY, label text UNIQUE);
				CREATE TABLE loads (n int NOT NULL, label text) USING %s`, method)
			if output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			c.Want(client.want.labels, "TABLE labels ORDER BY id")
			c.Want(client.want.loads, "TABLE loads ORDER BY n")
		}
		t.Run(client.name+"/PostgreSQL", func(t *testing.T) { check(t, pg.URL(), "heap") })
		t.Run(client.name+"/Dredge", func(t *testing.T) {
			l := testlake.Start(t)
			check(t, l.URL(lake.FirstRole), "parquet")
			c := l.Connect()
			c.Want("", "SELECT * FROM metastore.verify(checksums => true)")
			c.Want("2", "SELECT count(*) FROM metastore.history") // the table's creation, and the one commit
			c.Want(fmt.Sprint(len(l.Files())), "SELECT count(*) FROM pga_data_file")
		})
	}
}

func psqlOnErrorRollback(t *testing.T, address string) []string {
	return []string{testlake.Program(t, "psql"), "-Xq", "-v", "ON_ERROR_ROLLBACK=on", "-f", "testdata/on_error_rollback.sql", address}
}

func jdbcAutosave(t *testing.T, address string) []string {
	u, err := url.Parse(address)
	testlake.Must(t, err)
	return append(java(t), "testdata/Autosave.java", "jdbc:postgresql://"+u.Host+u.Path, testlake.Password)
}

func nestingIn(driver string) func(*testing.T, string) []string {
	return func(t *testing.T, address string) []string {
		needPackage(t, driver)
		return []string{python, "testdata/nesting.py", driver, address}
	}
}
