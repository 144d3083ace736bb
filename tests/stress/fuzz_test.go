package stress

import (
	"encoding/binary"
	"errors"
	"io"
	"net"

	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/tests/testlake"
)

// annsSchema is all that the fuzzed role may touch. It is no admin, so no input
// can name a file or an endpoint.
const annsSchema = `ALTER ROLE ann PASSWORD '` + testlake.Password + `';
	DROP SCHEMA IF EXISTS ann CASCADE; CREATE SCHEMA ann AUTHORIZATION ann; SET LOCAL ROLE ann;
	CREATE TABLE ann.l USING parquet WITH (partition_by = 'b') AS SELECT i AS a, 'x' AS b FROM generate_series(1, 3) i;
	CREATE TABLE ann.h (a serial PRIMARY KEY, b text CHECK (b <> ''));
	CREATE VIEW ann.v AS SELECT a, l.b FROM ann.l LEFT JOIN ann.h USING (a)`

// separator parts the messages of a script, each of which is its type and its
// body. Lengths are left out, so that a changed message is still one message.
const separator = "\xfe"

func script(messages ...pgproto3.FrontendMessage) string {
	parts := make([]string, len(messages))
	for i, m := range messages {
		encoded, _ := m.Encode(nil) // only a huge message fails
		parts[i] = string(encoded[:1]) + string(encoded[5:])
	}
	return strings.Join(parts, separator)
}

func frame(script string) (stream []byte) {
	for message := range strings.SplitSeq(script, separator) {
		if message != "" {
			stream = binary.BigEndian.AppendUint32(append(stream, message[0]), uint32(len(message)+3))
			stream = append(stream, message[1:]...)
		}
	}
	return stream
}

// FuzzSession sends any sequence of messages to a real session, in a transaction.
// None may give an internal error, or leave the writer lock held.
func FuzzSession(f *testing.F) {
	query := func(sql string) *pgproto3.Query { return &pgproto3.Query{String: sql} }
	for _, sql := range []string{
		"INSERT INTO l VALUES (4, 'y') RETURNING *; UPDATE l SET a = a + 1 WHERE b = 'x'; DELETE FROM l USING h WHERE l.a = h.a",
		"INSERT INTO h (b) VALUES ('z') ON CONFLICT (a) DO UPDATE SET b = excluded.b; TRUNCATE h; SELECT nextval('h_a_seq')",
		"ALTER TABLE l ADD c numeric(5, 2) DEFAULT 1; ALTER TABLE h RENAME b TO c; CREATE UNIQUE INDEX ON h (c); DROP VIEW v",
		"CREATE TEMP TABLE t (a int[], j jsonb DEFAULT '{}'); COMMENT ON TABLE l IS 'c'; GRANT SELECT ON l TO public",
		"SAVEPOINT s; DECLARE c CURSOR WITH HOLD FOR TABLE v; FETCH 2 c; SELECT 1 / 0; ROLLBACK TO s",
		"SET TimeZone = 'Asia/Kolkata'; SHOW ALL; PREPARE p (int) AS SELECT $1; EXPLAIN EXECUTE p (1); LOCK l",
		"SELECT * FROM metastore.table_at('l', at_time => now()), metastore.list_files('l'); SELECT metastore.copy_table('l', 'TABLE l')",
		"SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'l'::regclass; COPY v TO STDOUT (FORMAT csv, HEADER)",
	} {
		f.Add(script(query(sql)))
	}
	f.Add(script(query("COPY l FROM STDIN"), &pgproto3.CopyData{Data: []byte("5\ty\n")}, &pgproto3.CopyDone{}, query("COPY h (b) FROM STDIN"), &pgproto3.CopyFail{}))
	f.Add(script(&pgproto3.Parse{Name: "s", Query: "SELECT a + $1, $2 FROM l", ParameterOIDs: []uint32{23, 1009}}, &pgproto3.Describe{ObjectType: 'S', Name: "s"},
		&pgproto3.Bind{DestinationPortal: "p", PreparedStatement: "s", ParameterFormatCodes: []int16{1, 0}, Parameters: [][]byte{{0, 0, 0, 1}, []byte("{a}")}, ResultFormatCodes: []int16{1}},
		&pgproto3.Execute{Portal: "p", MaxRows: 1}, query("FETCH p; DELETE FROM l"), &pgproto3.Execute{Portal: "p"}, &pgproto3.Close{ObjectType: 'P', Name: "p"}, &pgproto3.Sync{}))
	f.Add(script(&pgproto3.Parse{Query: "INSERT INTO h (b) VALUES ($1) RETURNING a"}, &pgproto3.Bind{Parameters: [][]byte{nil}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Flush{}, &pgproto3.Execute{}, &pgproto3.Sync{}))

	l := testlake.New(f)
	l.Config.Lake.MemoryLimit = 1 << 30
	admin := l.Start().Connect()
	admin.Do("SET lock_timeout = '5s'; CREATE TABLE t (n int) USING parquet; CREATE USER ann; " + annsSchema)
	f.Fuzz(func(t *testing.T, messages string) {
		admin.T = t
		before := l.Server.Lake.Catalog.LastCommit()
		c := testlake.Dial(t, l.URL("ann"))
		c.Do("BEGIN")
		converse(t, c.PgConn(), frame(messages))
		awaitGone(admin, c)
		if admin.Do("BEGIN; LOCK public.t; ROLLBACK"); l.Server.Lake.Catalog.LastCommit() != before {
			admin.Do(annsSchema)
		}
	})
}

// converse reads the answers to a stream until the server hangs up, or has had
// time enough: a statement may run for ever.
func converse(t *testing.T, c *pgconn.PgConn, stream []byte) {
	socket := c.Conn()
	defer socket.Close()
	testlake.Must(t, socket.SetDeadline(time.Now().Add(2*time.Second)))
	go func() { _, _ = socket.Write(append(stream, frame("X")...)) }() // the server may hang up first
	for {
		answer, err := c.Frontend().Receive()
		if _, gone := errors.AsType[*net.OpError](err); gone || errors.Is(err, io.ErrUnexpectedEOF) {
			return
		}
		testlake.Must(t, err)
		if e, ok := answer.(*pgproto3.ErrorResponse); ok && e.Code == string(pgerr.InternalError) {
			t.Fatal(e.Message)
		}
	}
}

// awaitGone waits until the server has closed a client's session.
func awaitGone(admin, client *testlake.Conn) {
	testlake.Eventually(admin.T, "the session has ended", func() bool {
		return admin.Int("SELECT count(*) FROM pg_stat_activity WHERE pid = %d", client.PgConn().PID()) == 0
	})
}
