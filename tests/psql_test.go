package tests

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// psql runs a script through the real psql, and returns all that it printed,
// without headings or padding.
func psql(l *testlake.Lake, user, script string) string {
	l.T.Helper()
	cmd := exec.CommandContext(l.T.Context(), testlake.Program(l.T, "psql"), "-XAtq", "-v", "VERBOSITY=verbose", l.URL(user))
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	if err != nil {
		l.T.Fatalf("psql: %v\n%s", err, output)
	}
	return string(output)
}

func TestMainJobInPsql(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	var load strings.Builder
	for i := range 4 {
		path := l.Parquet(fmt.Sprintf("in/%d.parquet", i), fmt.Sprintf("SELECT range AS id FROM range(%d, %d)", i*100, i*100+100))
		if i == 0 {
			fmt.Fprintf(&load, "SELECT metastore.add_table('events', 'default', '%s');\n", path)
		}
		fmt.Fprintf(&load, "SELECT metastore.add_files('events', '%s');\n", path)
	}
	const ends = `SELECT min(begin_snapshot) AS first, max(begin_snapshot) AS last FROM pga_data_file \gset
		\set ends '[' :first ',' :last ']'
	`
	wantOutput(t, psql(l, lake.FirstRole, load.String()+ends+`
		BEGIN;
		SELECT 'expired', metastore.expire_snapshot(:'ends');
		SELECT 'deleted', metastore.delete_expired_files();
		ROLLBACK;
		SELECT 'rows', count(id) FROM events;
		SELECT 'expired', metastore.expire_snapshot(:'ends');
		SELECT 'rows', count(id) FROM events;
		SELECT 'again', metastore.expire_snapshot(:'ends');
		CREATE ROLE analyst LOGIN PASSWORD 'secret';`),
		`expired\|2\n`, `deleted\|2\n`, `rows\|400\n`, `NOTICE: .*queued 2 files`, `expired\|2\n`, `rows\|200\n`, `again\|0\n`)
	wantOutput(t, psql(l, "analyst", sweepSQL), "ERROR: +42501", "HINT: .*metastore_admin")
	wantFiles(l, 4)

	psql(l, lake.FirstRole, "GRANT metastore_admin TO analyst")
	output := psql(l, "analyst", `
		SELECT 'deleted', metastore.delete_expired_files();
		SELECT record_count, file_size_bytes, min_value, max_value FROM pga_table_stats JOIN pga_table_column_stats USING (table_id);`)
	wantFiles(l, 2)
	var size int64
	for _, path := range l.Files() {
		info, err := os.Stat(path)
		testlake.Must(t, err)
		size += info.Size()
	}
	wantOutput(t, output, `deleted\|2\n`, fmt.Sprintf(`^200\|%d\|100\|299\n$`, size))
}
