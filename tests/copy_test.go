package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/text/encoding/unicode"

	"github.com/dredge/dredge/tests/testlake"
)

func copyIn(c *testlake.Conn, sql, data string) error {
	_, err := c.PgConn().CopyFrom(context.Background(), strings.NewReader(data), sql)
	return err
}

func copyOut(c *testlake.Conn, sql string) string {
	c.T.Helper()
	var data strings.Builder
	_, err := c.PgConn().CopyTo(context.Background(), &data, sql)
	testlake.Must(c.T, err)
	return data.String()
}

func TestCopyKeepsEveryType(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("SET timezone = 'Europe/Amsterdam'")
	const columns = `(id int, b bool, s smallint, l bigint, r real, d float8, n numeric(6,2), w numeric(38,10), day date, tm time, tz timetz,
		ts timestamp, at timestamptz, span interval, t text, ch char(3), bin bytea, j jsonb, u uuid, ints int[], words text[], days date[])`
	c.Do("CREATE TABLE source " + columns)
	c.Do(`INSERT INTO source VALUES
		(1, true, -32768, -9223372036854775808, 1.1, 'NaN', -9999.99, '-1234567890123456789012345678.0123456789', '0044-03-15 BC', '24:00', '01:02:03+05:30',
		 '1969-12-31 23:59:59.999999', '1900-01-01 00:00:00+00', '1 year 2 mons -3 days 04:05:06.000007', E'a\tb\r\n"c", \\N é', 'x', '\x00ff5c', '{"a": [1]}',
		 'f0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{1,NULL,3}', '{"a,b","","NULL",NULL}', '{2024-02-29}'),
		(2, false, 0, 0, '-Infinity', 1e-300, 0.05, 0, '-infinity', '00:00:00.000001', '23:00:00-08', 'infinity', '2024-10-27 00:30:00+00', '-00:00:01', '', '', '', 'null',
		 '00000000-0000-0000-0000-000000000000', '{}', '{}', '{NULL}')`)
	c.Do("INSERT INTO source (id) VALUES (3)")
	want := c.Do("SELECT * FROM source ORDER BY id")
	for i, using := range []string{"", "USING parquet"} {
		for _, format := range []string{"text", "csv", "binary", "parquet"} {
			table := fmt.Sprint("copied_", format, i)
			c.Do("CREATE TABLE %s %s %s", table, columns, using)
			if format == "parquet" {
				c.Do("COPY source TO '%[1]s/all' (FORMAT parquet); COPY %[2]s FROM '%[1]s/all' (FORMAT parquet)", l.Root, table)
			} else {
				option := " (FORMAT " + format + ")"
				testlake.Must(t, copyIn(c, "COPY "+table+" FROM STDIN"+option, copyOut(c, "COPY source TO STDOUT"+option)))
			}
			c.Want(want, "SELECT * FROM %s ORDER BY id", table)
		}
	}
}

func TestCopyReadsAValueOrRefusesIt(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("SET timezone = 'America/New_York'")
	// Each is an input, and the value or the SQLSTATE that it gives.
	for columnType, cases := range map[string][][2]string{
		"int":  {{" +7 ", "7"}, {"1.5", "22P02"}, {"1e3", "22P02"}, {"1_000", "22P02"}, {"0x10", "22P02"}, {"2147483648", "22003"}},
		"real": {{"1,5", "22P02"}, {"1e39", "22003"}, {"1e-60", "22003"}, {"0e-60", "0"}, {"-inf", "-Infinity"}},
		"numeric(4,2)": {{"1.005", "1.01"}, {"-.5e1", "-5.00"}, {"0099.994", "99.99"}, {"99.995", "22003"}, {"1e99", "22003"}, {"5e-3", "0.01"},
			{"1e-9", "0.00"}, {"1,5", "22P02"}, {".", "22P02"}, {"1e", "22P02"}, {"NaN", "0A000"}},
		"numeric":      {{"1e-12", "0.000000000001"}, {"0e-20", "0"}, {"1e-20", "0A000"}},
		"timestamp(0)": {{"2024-01-02 03:04:05.6", "2024-01-02 03:04:06"}},
		"date": {{"2024/1/2", "2024-01-02"}, {"20240102", "2024-01-02"}, {"2-Jan-2024", "2024-01-02"}, {"January 2, 2024", "2024-01-02"},
			{"13.02.2024", "2024-02-13"}, {"02/13/2024", "2024-02-13"}, {"01/02/2024", "22007"}, {"01-02-03", "22007"}, {"45292", "22007"},
			{"2024-13-01", "22008"}, {"0000-01-01", "22008"}, {"2024-01-02x", "22007"}},
		"time": {{"1:02 pm", "13:02:00"}, {"12:00 AM", "00:00:00"}, {"24:00:01", "22008"}, {"12", "22007"}},
		"timestamptz": {{"2024-01-02T03:04:05.1234567Z", "2024-01-01 22:04:05.123457-05"}, {"2024-01-02 03:04+0530", "2024-01-01 16:34:00-05"},
			{"2024-01-02 06:00 Europe/Paris", "2024-01-02 00:00:00-05"}, {"2024-03-10 02:30", "2024-03-10 03:30:00-04"},
			{"2024-11-03 01:30", "2024-11-03 01:30:00-05"}, {"2024-01-02 03:04 IST", "22007"}, {"2024-01-02 03:04+530", "22007"}, {"999999-01-01", "22008"}},
		"interval":   {{"1.5 days", "1 day 12:00:00"}, {"1 day x", "22007"}},
		"varchar(2)": {{"éé  ", "éé"}, {"ééé", "22001"}, {"a é", "22001"}},
		"int[]":      {{"{1.5}", "22P02"}, {"{{1}}", "0A000"}},
		"json":       {{"{a}", "22P02"}},
	} {
		c.Do("CREATE TABLE v (v %s)", columnType)
		for _, pair := range cases {
			err := copyIn(c, "COPY v FROM STDIN", pair[0]+"\n")
			if got := c.Do("DELETE FROM v RETURNING v") + testlake.Code(err); got != pair[1] {
				t.Errorf("%q as %s: got %q (%v), want %q", pair[0], columnType, got, err, pair[1])
			}
		}
		c.Do("DROP TABLE v")
	}
}

func TestCopyEncodingsAndLineEnds(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do("CREATE TABLE t (a int, b text)")
	const plain = "1,é\n2,€\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		data, err := unicode.UTF16(order, mark).NewEncoder().String(plain)
		testlake.Must(t, err)
		return data
	}
	for _, form := range []struct{ data, option, hint string }{
		{data: "\xef\xbb\xbf" + plain},
		{data: "1,é\r\n2,\"€\"\r\n\r\n"},
		{data: "1,é\r2,€"},
		{data: "1,é\r\n\n  \n2,€\n"},
		{data: "sep=,\na,b\n", option: "HEADER ESCAPE '\\' DELIMITER '|'", hint: "DELIMITER ','"},
		{data: " , x\n", hint: "NULL ' '"},
		{data: utf16(unicode.LittleEndian, unicode.UseBOM)},
		{data: utf16(unicode.BigEndian, unicode.UseBOM)},
		{data: utf16(unicode.LittleEndian, unicode.IgnoreBOM), option: "ENCODING 'UTF16LE'"},
		{data: "1,\xe9\n2,\x80\n", option: "ENCODING 'win1252'"},
		{data: "1,\xe9\n", hint: "ENCODING"},
		{data: "1,\x81\n", option: "ENCODING 'win1252'", hint: "ENCODING"},
		{data: utf16(unicode.LittleEndian, unicode.IgnoreBOM), hint: "UTF16LE"},
		{data: "\xfe\xff", hint: "psql"},
		{data: "1,a\n2,b\rc\n", hint: "carriage return"},
		{data: "1\té\n", hint: `DELIMITER E'\t'`},
		{data: "\"1\";\"é\"\n", hint: "DELIMITER ';'"},
		{data: "sep=;\n1;é\n", hint: "DELIMITER ';'"},
	} {
		err := copyIn(c, "COPY t FROM STDIN CSV "+form.option, form.data)
		if form.hint == "" {
			testlake.Must(t, err)
			c.Want("1|é\n2|€", "DELETE FROM t RETURNING *")
		} else if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || !strings.Contains(failure.Hint, form.hint) {
			t.Errorf("%q: got %#v, want a hint with %q", form.data, err, form.hint)
		}
	}
	if got := copyOut(c, "COPY (SELECT 'é€') TO STDOUT (ENCODING 'WIN1252')"); got != "\xe9\x80\n" {
		t.Errorf("got %q", got)
	}
}

func TestCopyAcrossBuffersAndRowGroups(t *testing.T) {
	t.Parallel()
	c := testlake.Start(t).Connect()
	c.Do(`CREATE TABLE source AS SELECT i, CASE WHEN i = 7 THEN repeat('"', 700000) WHEN i % 5 > 0 THEN repeat(E'"\r\n\\', i % 4) END AS s,
		ARRAY[i, NULL] AS l FROM generate_series(1, 130000) AS i`)
	for _, format := range []string{"text", "csv", "binary", `csv, ESCAPE '\'`} {
		c.Do("CREATE TABLE t (i int, s text, l int[]) USING parquet")
		option := " (FORMAT " + format + ")"
		testlake.Must(t, copyIn(c, "COPY t FROM STDIN"+option, copyOut(c, "COPY source TO STDOUT"+option)))
		c.Want("130000|130000", `SELECT count(*), count(*) FILTER (WHERE t.s IS NOT DISTINCT FROM source.s AND t.l[1] = i AND t.l[2] IS NULL)
			FROM t JOIN source USING (i)`)
		c.Do("DROP TABLE t")
	}
}

func TestCopyFromClients(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, ctx := l.Connect(), t.Context()
	c.Do("CREATE TABLE t (id bigint, name text, at timestamptz, tags text[]) USING parquet")
	_, err := c.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"id", "name", "at", "tags"},
		pgx.CopyFromRows([][]any{{1, "a", time.Unix(1, 0), []string{"x"}}, {2, nil, nil, nil}}))
	testlake.Must(t, err)
	c.Want("1|a|1970-01-01 00:00:01+00|{x}\n2|NULL|NULL|NULL", "SELECT * FROM t ORDER BY id")

	// In the extended protocol, a client sends one Sync before the data and one after.
	hijacked, err := l.Connect().PgConn().Hijack()
	testlake.Must(t, err)
	defer hijacked.Conn.Close()
	front := hijacked.Frontend
	for _, m := range []pgproto3.FrontendMessage{
		&pgproto3.Parse{Query: "COPY t (id) FROM STDIN"}, &pgproto3.Bind{}, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{},
		&pgproto3.CopyData{Data: []byte("3\n")}, &pgproto3.CopyDone{}, &pgproto3.Sync{},
	} {
		front.Send(m)
	}
	testlake.Must(t, front.Flush())
	for ready := false; !ready; {
		m, err := front.Receive()
		testlake.Must(t, err)
		_, ready = m.(*pgproto3.ReadyForQuery)
	}

	path := l.Write("in.csv", "\xef\xbb\xbfid,name\r\n4,d\r\n")
	output, err := exec.Command(testlake.Program(t, "psql"), "-X", l.URL("postgres"),
		"-c", `\copy t (id, name) FROM '`+path+`' CSV HEADER`, "-c", `\copy (SELECT id, name FROM t WHERE id > 2 ORDER BY id) TO STDOUT CSV`).CombinedOutput()
	if err != nil || !bytes.HasPrefix(output, []byte("COPY 1\n3,\n4,d\n")) {
		t.Fatalf("psql: %v\n%s", err, output)
	}
}

func TestCopyThatDoesNotFinish(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (a int) USING parquet")
	spools := func() int {
		paths, err := filepath.Glob(filepath.Join(l.Dir, "tmp", "dredge-spool-*"))
		testlake.Must(t, err)
		return len(paths)
	}
	const stalled = 4
	stall, release := io.Pipe()
	defer release.Close()
	failures, conns := make(chan error), make([]*pgconn.PgConn, stalled)
	for i := range conns {
		conns[i] = l.Connect().PgConn()
		go func() {
			_, err := conns[i].CopyFrom(context.Background(), io.MultiReader(strings.NewReader("1\n"), stall), "COPY t FROM STDIN")
			failures <- err
		}()
	}
	testlake.Eventually(t, "the loads begin", func() bool { return spools() == stalled })
	c.Do("INSERT INTO t SELECT generate_series(1, 200000)")
	for _, conn := range conns {
		testlake.Must(t, conn.CancelRequest(t.Context()))
	}
	testlake.Eventually(t, "the loads end", func() bool { return spools() == 0 })
	testlake.Must(t, release.Close()) // the client waits for its own reader
	for range conns {
		if err := <-failures; testlake.Code(err) != "57014" {
			t.Fatalf("a cancelled load gave %v", err)
		}
	}
	broken := io.MultiReader(strings.NewReader("1\n"), iotest.ErrReader(errors.New("unplugged")))
	if _, err := c.PgConn().CopyFrom(t.Context(), broken, "COPY t FROM STDIN"); testlake.Code(err) != "57014" {
		t.Fatalf("an abandoned load gave %v", err)
	}
	c.Do("BEGIN")
	testlake.Must(t, copyIn(c, "COPY t FROM STDIN", "1\n"))
	c.Want("200001", "SELECT count(*) FROM t")
	c.Do("ROLLBACK")
	if c.Want("200000", "SELECT count(*) FROM t"); len(l.Files()) != 1 || spools() != 0 {
		t.Fatalf("left behind: files %q and %d spools", l.Files(), spools())
	}
	l.Write("data/tmp/dredge-spool-of-a-crash", "")
	if l.Start(); spools() != 0 {
		t.Fatal("a spool outlived a restart")
	}
}

func TestCopyToFollowsNoLinkIntoTheLake(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	testlake.Must(t, os.Symlink(filepath.Join(l.Dir, "storage"), filepath.Join(l.Root, "folder")))
	testlake.Must(t, os.Symlink(filepath.Join(l.Dir, "catalog.duckdb"), filepath.Join(l.Root, "file")))
	c.Fails("42501", "COPY (SELECT 1) TO '%s/folder/x'", l.Root)
	c.Fails("42501", "COPY (SELECT 1) TO '%s/folder/../x'", l.Root)
	c.Fails("42809", "COPY (SELECT 1) TO '%s/file'", l.Root)
}
