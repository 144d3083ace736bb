package stress

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

var release = flag.String("release", "", "the released binary, with which TestRecordRelease makes testdata/released again")

// checkpointed ends up in the catalog's file, and logged only in its log. The long
// intervals keep the folder from ageing.
var (
	checkpointed = []string{
		"SELECT metastore.set_option('audit_older_than', '36500 days')",
		"CREATE SCHEMA sales",
		"CREATE TABLE sales.orders (id int NOT NULL, region varchar(5), price numeric(6,2)) USING parquet WITH (partition_by = 'region')",
		"INSERT INTO sales.orders VALUES (1, 'a', 2.5), (2, 'b', 9.5)",
		"INSERT INTO sales.orders VALUES (3, 'b', NULL)",
		"SELECT metastore.merge_adjacent_files()",
		"SELECT metastore.create_tag('before')",
		"CREATE TABLE notes (id serial PRIMARY KEY, note text UNIQUE CHECK (note <> ''))",
		"INSERT INTO notes (note) VALUES ('first'), ('second')",
		"CREATE SEQUENCE tickets START 100 INCREMENT 10",
		"SELECT nextval('tickets')",
		"CREATE ROLE analysts",
		"CREATE USER reader PASSWORD '" + testlake.Password + "'",
		"GRANT analysts TO reader",
		"CREATE VIEW latest AS SELECT max(note) FROM notes",
		"GRANT SELECT ON latest TO analysts",
		"CREATE TABLE evidence USING parquet AS SELECT 1 AS n",
		"UPDATE evidence SET n = 2",
		"SELECT metastore.expire_history(retain_last => 1, table_name => 'evidence')",
		"SELECT metastore.set_option('gc_enabled', false, table_name => 'evidence')",
	}
	logged = []string{
		"ALTER TABLE sales.orders ADD shop int DEFAULT 7, ALTER id TYPE bigint",
		"ALTER TABLE sales.orders RENAME price TO amount",
		"INSERT INTO sales.orders VALUES (4, 'c', 1, 8)",
		"DELETE FROM sales.orders WHERE id = 1",
		"SELECT metastore.expire_history(retain_last => 1, table_name => 'sales.orders')",
		"COMMENT ON TABLE sales.orders IS 'what was sold'",
		"INSERT INTO notes (note) VALUES ('third')",
		"DELETE FROM notes WHERE note = 'second'",
		"SELECT nextval('tickets')",
		"CREATE VIEW total AS SELECT sum(amount) FROM sales.orders",
		"GRANT SELECT ON total TO reader",
		"CREATE USER writer PASSWORD '" + testlake.Password + "'",
		"GRANT USAGE ON SCHEMA sales TO writer",
		"GRANT SELECT, INSERT, UPDATE ON sales.orders, notes TO writer",
		`CREATE TABLE dropped USING parquet AS SELECT 'é' AS name, timestamptz '2025-11-28 09:22:46.5Z' AS at, ARRAY[1, NULL] AS list`,
		"INSERT INTO dropped VALUES (NULL, 'infinity', '{}')",
		"SELECT metastore.create_tag('audit', 'dropped', expires_in => '36500 days')",
		"DROP TABLE dropped",
		"CREATE TABLE shared USING parquet AS SELECT generate_series(1, 3) AS n",
		"SELECT metastore.publish_iceberg('shared')",
		"DELETE FROM shared WHERE n = 2",
		"SELECT metastore.expire_history(retain_last => 1, table_name => 'shared')",
		"CREATE TABLE swept (n int) USING parquet",
	}
)

func TestRecordRelease(t *testing.T) {
	if *release == "" {
		t.Skip("it needs -release")
	}
	l := testlake.New(t)
	server, _, c := serveRelease(t, l)
	for _, sql := range checkpointed {
		c.Do(sql)
	}
	testlake.Must(t, errors.Join(server.Process.Signal(os.Interrupt), server.Wait()))

	server, _, c = serveRelease(t, l)
	for _, sql := range logged {
		c.Do(sql)
	}
	for n := range sweptFiles {
		c.Do("INSERT INTO swept VALUES (%d)", n)
	}
	c.Do("SELECT metastore.expire_snapshot(now(), 'swept')")
	c.Do("INSERT INTO swept VALUES (100)")
	c.Do("CREATE TABLE mistaken USING parquet AS SELECT 1 AS n")
	c.Do("INSERT INTO mistaken VALUES (2)")
	c.Do("SELECT metastore.expire_snapshot(now(), 'mistaken')")
	c.Do("INSERT INTO mistaken VALUES (3)")
	killInSweep(t, server, c)
	wantMidSweep(l)

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	testlake.Must(t, errors.Join(archive.AddFS(os.DirFS(l.Dir)), archive.Close()))
	testlake.Must(t, os.WriteFile(releasedFolder, packed.Bytes(), 0o644))

	_, address, c := serveRelease(t, unpackRelease(t))
	waitForSweeps(c)
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	testlake.Must(t, encoder.Encode(ask(t, address, questions(c))))
	testlake.Must(t, os.WriteFile(releasedAnswers, text.Bytes(), 0o644))
}

func serveRelease(t *testing.T, l *testlake.Lake) (server *exec.Cmd, address string, c *testlake.Conn) {
	t.Helper()
	server = exec.CommandContext(t.Context(), *release, "serve", "--data", l.Dir, "--listen", "127.0.0.1:0")
	server.Env, server.Stderr = append(os.Environ(), "DREDGE_ADMIN_PASSWORD="+testlake.Password), t.Output()
	stdout, err := server.StdoutPipe()
	testlake.Must(t, err)
	testlake.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the context kills it
	line, err := bufio.NewReader(stdout).ReadString('\n')
	testlake.Must(t, err)
	address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
	if address == "" {
		t.Fatalf("no address in %q", line)
	}
	return server, address, testlake.Dial(t, testlake.URL(address, lake.FirstRole))
}

// killInSweep has strace send SIGKILL when one thread comes to its fourth unlink.
func killInSweep(t *testing.T, server *exec.Cmd, c *testlake.Conn) {
	t.Helper()
	strace := exec.Command(testlake.Program(t, "strace"), "-f", "-o", os.DevNull, "-p", strconv.Itoa(server.Process.Pid),
		"-e", "trace=unlinkat", "-e", "inject=unlinkat:signal=KILL:when=4")
	stderr, err := strace.StderrPipe()
	testlake.Must(t, err)
	testlake.Must(t, strace.Start())
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "attached") {
		t.Fatalf("strace did not attach: %s", line)
	}
	if _, err := c.Try("SELECT metastore.delete_expired_files('swept')"); err == nil || testlake.Code(err) != "" {
		t.Fatalf("the server outlived the sweep, which gave error %v", err)
	}
	_, _ = server.Wait(), strace.Wait() // both end by that signal
}

// questions reads every version and tag, and tries every role on every relation.
// They name the columns of system views, to which a later build may add.
func questions(c *testlake.Conn) (all []answer) {
	add := func(role string, queries ...string) {
		for _, query := range queries {
			all = append(all, answer{Role: role, Query: query})
		}
	}
	for _, from := range []string{
		"table_name, record_count, file_count, live_bytes, history_bytes, scheduled_bytes, oldest_snapshot_time FROM metastore.tables",
		"table_name, snapshot_id, snapshot_time, author, changes, expired FROM metastore.history",
		"operation_id, kind, role_name, state, requested_at, files_total, files_done, bytes_done, error FROM metastore.operations",
		"name, table_name, snapshot_id, created_at, expires_at FROM metastore.tags",
		"table_name, snapshot_id, split_part(metadata_location, '/storage/', 2) FROM metastore.published",
		"name, value, schema_name, table_name FROM metastore.options",
		"table_name, split_part(path, '/storage/', 2), status FROM metastore.delete_expired_files(dry_run => true)",
		"table_name, ordinal_position, column_name, data_type, is_nullable, column_default FROM information_schema.columns WHERE table_schema IN ('public', 'sales')",
		"rolname, rolcanlogin FROM pg_roles WHERE rolname IN ('analysts', 'reader', 'writer')",
		"id, obj_description('sales.orders'::regclass, 'pg_class') FROM sales.orders WHERE amount > 5",
	} {
		add(lake.FirstRole, "SELECT "+from+" ORDER BY 1, 2")
	}
	for _, versions := range []string{
		"SELECT table_name, 'snapshot_id => ' || snapshot_id FROM metastore.history ORDER BY 1, snapshot_id",
		"SELECT table_name, 'tag => ' || quote_literal(name) FROM metastore.tags ORDER BY 1, 2",
	} {
		for version := range strings.SplitSeq(c.Do(versions), "\n") {
			table, at, _ := strings.Cut(version, "|")
			add(lake.FirstRole, fmt.Sprintf("SELECT * FROM metastore.table_at('%s', %s) ORDER BY 1", table, at))
		}
	}
	for _, role := range []string{lake.FirstRole, "reader", "writer"} {
		for _, relation := range []string{"sales.orders", "notes", "latest", "total", "evidence", "dropped", "shared", "swept", "mistaken"} {
			add(role, "TABLE "+relation+" ORDER BY 1")
		}
	}
	add("reader", "INSERT INTO notes (note) VALUES ('refused')", "SELECT metastore.delete_expired_files()")
	add("writer", "DELETE FROM sales.orders")
	return all
}
