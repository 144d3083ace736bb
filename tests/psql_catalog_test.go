package tests

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// browsedLake has one of everything that psql can list.
func browsedLake(t *testing.T) *testlake.Lake {
	l := testlake.Start(t)
	output := psql(l, lake.FirstRole, `
		CREATE TABLE events (event_id bigint NOT NULL, label varchar(20), amount numeric(9,2) CHECK (amount >= 0), tags text[]) USING parquet
			WITH (partition_by = 'truncate(1000, event_id), label');
		INSERT INTO events (event_id) SELECT generate_series(1, 100);
		COMMENT ON TABLE events IS 'what happened';
		COMMENT ON COLUMN events.label IS 'a short name';
		CREATE TABLE owners (id serial PRIMARY KEY, name text UNIQUE, age int CHECK (age > 0));
		CREATE TABLE pets (id bigint GENERATED ALWAYS AS IDENTITY, owner int);
		CREATE INDEX pets_by_owner ON pets (owner, id);
		CREATE VIEW recent AS SELECT event_id FROM events;
		CREATE SCHEMA sales;
		CREATE TYPE sales.stage AS ENUM ('new', 'paid');
		CREATE TABLE sales.buyers (id int PRIMARY KEY, email text);
		CREATE UNIQUE INDEX ON sales.buyers (lower(email)) WHERE id > 0;
		CREATE TABLE sales.orders (buyer int REFERENCES sales.buyers ON DELETE CASCADE, stage sales.stage);
		CREATE MATERIALIZED VIEW sales.stages AS SELECT stage FROM sales.orders;
		ALTER DEFAULT PRIVILEGES IN SCHEMA sales GRANT SELECT ON TABLES TO PUBLIC;
		CREATE ROLE analyst LOGIN;
		GRANT SELECT ON events TO analyst;`)
	if output != "" {
		t.Fatal(output)
	}
	return l
}

func TestPsqlDescribes(t *testing.T) {
	t.Parallel()
	l := browsedLake(t)
	for command, want := range map[string][]string{
		`\d`: {`public\|events\|table\|postgres`, `owners_id_seq\|sequence`, `recent\|view`},
		`\d+ events`: {
			`event_id\|bigint\|\|not null\|`, `label\|character varying\(20\).*a short name`, `amount\|numeric\(9,2\)`, `tags\|text\[\]`,
			`"events_amount_check" CHECK \(amount >= 0\)`, `Access method: parquet`, `Options: partition_by=truncate\(1000, event_id\), label`,
		},
		`\d owners`: {
			`id\|integer\|\|not null\|nextval\('owners_id_seq'::regclass\)`, `"owners_pkey" PRIMARY KEY, btree \(id\)`,
			`"owners_name_key" UNIQUE CONSTRAINT, btree \(name\)`, `CHECK \(age > 0\)`,
		},
		`\d pets`:                   {`generated always as identity`, `"pets_by_owner" btree \(owner, id\)`},
		`\d owners_pkey`:            {`id\|integer\|yes\|id`, `primary key, btree, for table "public.owners"`},
		`\d owners_id_seq`:          {`\|1\|1\|\d+\|1\|no`, `Owned by: public.owners.id`},
		`\d+ recent`:                {`event_id\|bigint`, `SELECT event_id FROM events;`},
		`\d pg_class`:               {`oid\|oid`, `relname\|name`, `relacl\|aclitem\[\]`},
		`\dt+`:                      {`events\|table\|postgres\|permanent\|parquet\|[1-9]\d* bytes\|what happened`, `owners\|.*\|heap\|`},
		`\dt axe_catalog.*`:         {`pga_data_file\|table`},
		`\dT+ sales.*`:              {`sales\|sales.stage\|stage\|4\|new\s+paid`},
		`\dm sales.*`:               {`sales\|stages\|materialized view`},
		`\d+ sales.stages`:          {`stage\|sales.stage`, `SELECT stage FROM sales.orders;`},
		`\d sales.orders`:           {`"orders_buyer_fkey" FOREIGN KEY \(buyer\) REFERENCES sales.buyers\(id\) ON DELETE CASCADE`},
		`\d sales.buyers`:           {`UNIQUE, btree \(lower\(email\)\) WHERE id > 0`, `Referenced by:\s+TABLE "sales.orders"`},
		`\ddp`:                      {`postgres\|sales\|table\|=r/postgres`},
		`\dv`:                       {`public\|recent\|view`},
		`\di`:                       {`pets_by_owner\|index\|postgres\|pets`},
		`\dn`:                       {`metastore\|`, `public\|`, `sales\|postgres`},
		`\df metastore.*`:           {`delete_expired_files\|bigint`, `expire_snapshot\|bigint\|threshold timestamp with time zone, table_name text DEFAULT NULL`},
		`\df+ metastore.create_tag`: {`create_tag\|.*volatile`},
		`\du`:                       {`analyst\|\|\{\}`, `postgres\|Superuser.*\{metastore_admin\}`},
		`\dp`:                       {`events\|table\|postgres=arwdD/postgres\s+analyst=r/postgres`},
		`\l+`:                       {`\|UTF8\|C\|C\|.*bytes`},
		`\dx`:                       {`installed extensions`, `plpgsql\|1.0\|pg_catalog`},
		`\dT`:                       {`data types`, `\(0 rows\)`},
		`\dT+ int4`:                 {`pg_catalog\|integer\|int4\|4`},
	} {
		t.Run(command, func(t *testing.T) {
			output := psql(l, lake.FirstRole, "\\t off\n"+command)
			if strings.Contains(output, "ERROR") {
				t.Fatal(output)
			}
			wantOutput(t, output, want...)
		})
	}
}

// TestPsqlCompletes types at a terminal, as psql completes nothing otherwise.
func TestPsqlCompletes(t *testing.T) {
	t.Parallel()
	l := browsedLake(t)
	cmd := exec.CommandContext(t.Context(), testlake.Program(t, "psql"), "-Xq", "-v", "PROMPT1=ready>", l.URL(lake.FirstRole))
	cmd.Env = append(os.Environ(), "TERM=dumb", "INPUTRC="+os.DevNull, "PSQL_HISTORY="+filepath.Join(t.TempDir(), "history"))
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
	testlake.Must(t, err)
	// A completion that never comes ends the test through this, and not by a hang.
	watchdog := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	defer func() {
		watchdog.Reset(0)
		_ = cmd.Wait()
		_ = terminal.Close()
	}()
	expect := func(typed, want string) {
		t.Helper()
		_, err := terminal.WriteString(typed)
		testlake.Must(t, err)
		var seen []byte
		for buffer := make([]byte, 4096); !bytes.Contains(seen, []byte(want)); {
			n, err := terminal.Read(buffer)
			if seen = append(seen, buffer[:n]...); err != nil {
				t.Fatalf("typing %q gave %q, and not %q: %v", typed, seen, want, err)
			}
		}
	}
	expect("", "ready>")
	for typed, want := range map[string]string{
		"SELECT * FROM even":                           "events",
		"SELECT * FROM metastore.hist":                 "history",
		"INSERT INTO own":                              "owners",
		"UPDATE events SET lab":                        "label",
		"DROP VIEW rec":                                "recent",
		"DROP INDEX pets_by":                           "pets_by_owner",
		"DROP SCHEMA sal":                              "sales",
		"DROP ROLE ana":                                "analyst",
		"ALTER TABLE owners DROP CONSTRAINT owners_pk": "owners_pkey",
		"SHOW statement_t":                             "statement_timeout",
		"SET timezone TO 'Europe/Lis":                  "Lisbon",
		`\df metastore.delete_exp`:                     "delete_expired_files",
		`\dT timestampt`:                               "timestamptz",
	} {
		const eraseLine = "\x15"
		expect(typed+"\t", want)
		expect(eraseLine+"\n", "\nready>")
	}
}

// An array parameter is how asyncpg asks pg_type about types.
func TestPsqlDescribesArrayParameters(t *testing.T) {
	t.Parallel()
	wantOutput(t, psql(testlake.Start(t), lake.FirstRole, `
		SELECT oid, typname FROM pg_type WHERE oid = ANY ($1::oid[]) \gdesc
		SELECT typlen, oid::regtype AS t FROM pg_type WHERE typname <> ALL ($1) \gdesc`),
		`^oid\|oid\ntypname\|name\n`, `^typlen\|smallint\nt\|regtype\n`)
}
