package migrations

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// installed returns the path in an environment variable, which .ci/run sets.
func installed(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	switch {
	case path != "":
	case os.Getenv("CI") == "":
		t.Skipf("%s is not set", variable)
	default:
		t.Fatalf("%s is not set", variable)
	}
	return path
}

// run runs a program with one further environment variable, and with telemetry off.
func run(t *testing.T, variable, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), variable, "DO_NOT_TRACK=1", "DBT_SEND_ANONYMOUS_USAGE_STATS=false", "REDGATE_DISABLE_TELEMETRY=true")
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, output)
	}
	return string(output), err
}

func (s *server) port() string {
	address, err := url.Parse(s.url)
	must(s.t, err)
	return address.Port()
}

func (s *server) do(statements string) {
	s.t.Helper()
	_, err := s.db.Exec(statements)
	must(s.t, err)
}

// wantOnlyCurrentFiles fails if a file is on disk that no table has now.
func (s *server) wantOnlyCurrentFiles() {
	s.t.Helper()
	s.want(fmt.Sprint(len(s.files())), "SELECT count(*) FROM pga_data_file WHERE end_snapshot IS NULL")
}

func TestDbt(t *testing.T) {
	t.Parallel()
	program := installed(t, "DREDGE_TEST_DBT")
	s, project := serve(t), t.TempDir()
	must(t, os.CopyFS(project, os.DirFS(filepath.Join("testdata", "dbt"))))
	dbt := func(args ...string) {
		t.Helper()
		_, err := run(t, "DREDGE_PORT="+s.port(), program, append(args, "--project-dir", project, "--profiles-dir", project)...)
		must(t, err)
	}
	s.do(`CREATE ROLE analyst; CREATE ROLE dbt LOGIN PASSWORD 'secret' IN ROLE metastore_admin;
		ALTER ROLE dbt SET default_table_access_method = 'parquet';
		CREATE TABLE orders (id int, country text, amount numeric(9,2), changed timestamp) USING parquet;
		INSERT INTO orders VALUES (1, 'fr', 10, '2024-01-01'), (2, 'ie', 5, '2024-01-01'), (3, 'ie', 1, '2024-01-01')`)
	dbt("build")
	s.want("France", "SELECT name FROM shop.best")

	s.do(`UPDATE orders SET amount = 20, changed = '2024-01-02' WHERE id = 2; DELETE FROM orders WHERE id = 3;
		INSERT INTO orders VALUES (4, 'fr', 2, '2024-01-02'); ALTER TABLE orders ADD note text DEFAULT 'new'`)
	dbt("build")
	s.want("Ireland, Republic of", "SELECT name FROM shop.best")
	s.want("1:10.00 2:20.00 3:1.00 4:2.00", "SELECT string_agg(id || ':' || amount, ' ' ORDER BY id) FROM shop.merged")
	s.want("1:10.00 2:20.00new 3:1.00 4:2.00new", "SELECT string_agg(concat(id, ':', amount, note), ' ' ORDER BY id) FROM shop.replaced")
	const valid = "SELECT string_agg(id || ':' || (dbt_valid_to IS NULL), ' ' ORDER BY id, dbt_valid_from) FROM shop."
	s.want("1:true 2:false 2:true 3:false 4:true", valid+"by_time")
	s.want("1:true 2:false 2:true 3:true 4:true", valid+"by_value")
	s.want("by_time by_value countries merged replaced totals", `SELECT string_agg(relname, ' ' ORDER BY relname)
		FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE relnamespace = 'shop'::regnamespace AND amname = 'parquet'`)
	s.want("true", "SELECT has_table_privilege('analyst', 'shop.totals', 'SELECT')")
	const versions = "SELECT count(*) FROM metastore.history WHERE NOT expired AND table_name = "
	s.want("1", versions+"'shop.merged'")
	s.want("true", "SELECT ("+versions+"'shop.replaced') > 1")

	dbt("run", "--select", "totals+", "--vars", "{tidy: true}")
	s.wantOnlyCurrentFiles()

	dbt("docs", "generate")
	text, err := os.ReadFile(filepath.Join(project, "target", "catalog.json"))
	must(t, err)
	var docs struct {
		Nodes map[string]struct {
			Metadata struct{ Type, Comment, Owner string }
			Columns  map[string]struct{ Type, Comment string }
		}
	}
	must(t, json.Unmarshal(text, &docs))
	totals := docs.Nodes["model.shop.totals"]
	got := fmt.Sprint(len(docs.Nodes), totals.Metadata, totals.Columns["name"], totals.Columns["amount"].Comment)
	if want := "8 {BASE TABLE What each country bought dbt} {text }In euros"; got != want {
		t.Errorf("the docs have %s, not %s", got, want)
	}
}

func TestFlyway(t *testing.T) {
	t.Parallel()
	jars := filepath.Join(installed(t, "DREDGE_TEST_FLYWAY"), "*")
	s := serve(t)
	flyway := func(command string, migrations ...string) error {
		dir, _ := write(t, "V%d__step.sql", "", migrations)
		must(t, os.WriteFile(filepath.Join(dir, "R__retention.sql"), []byte(read(t, "flyway/R__retention.sql")), 0o600))
		_, err := run(t, "CLASSPATH="+jars+":/usr/share/java/postgresql.jar", "java", "-XX:TieredStopAtLevel=1",
			filepath.Join("testdata", "flyway", "Run.java"), "jdbc:postgresql://127.0.0.1:"+s.port()+"/postgres", dir, command)
		return err
	}
	const history = "SELECT string_agg(coalesce(version, 'R'), ' ' ORDER BY installed_rank) FROM flyway_schema_history WHERE success"
	load, expire := read(t, "load.sql"), read(t, "expire.sql")
	must(t, flyway("migrate", load))
	s.want("1 R", history)

	loaded, before := s.files(), s.value(state)
	err := flyway("migrate", load, expire+"INSERT INTO notes (id, body) VALUES (1, 'twice');\n")
	if err == nil || !strings.Contains(err.Error(), `unique constraint "notes_pkey"`) {
		t.Fatalf("the faulty migration gave %v", err)
	}
	s.want(before, state)
	s.want("2", "SELECT count(*) FROM flyway_schema_history")
	if files := s.files(); len(files) != 1 || !slices.Equal(files, loaded) {
		t.Errorf("the faulty migration left %v of %v", files, loaded)
	}

	// Only the repeatable migration frees the file that the DELETE replaces.
	must(t, flyway("migrate", load, expire+"DELETE FROM events WHERE id > 110;\n"))
	s.want("1 R 2 R", history)
	s.want("10", "SELECT count(*) FROM events")
	s.wantOnlyCurrentFiles()

	must(t, flyway("clean"))
	s.want("0", "SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace")
}

func TestKnex(t *testing.T) {
	t.Parallel()
	modules := installed(t, "DREDGE_TEST_KNEX")
	s := serve(t)
	for i, applied := range []int{2, 0} {
		output, err := run(t, "NODE_PATH="+modules, "node", filepath.Join("testdata", "knex", "app.js"), s.url)
		must(t, err)
		want := fmt.Sprintf(`{"applied":%d,"users":[{"starts":%d,"role":"reader","profile":{"likes":["tea"]}}],"columns":["at","name"]}`, applied, i+1)
		if strings.TrimSpace(output) != want {
			t.Errorf("the application said %s, not %s", output, want)
		}
	}
	s.want("start 2", "SELECT string_agg(name, ' ') FROM events")
	s.want("2", "SELECT count(*) FROM visits")
	s.wantOnlyCurrentFiles()
}
