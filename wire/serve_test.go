package wire_test

import (
	"bytes"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/wire"
)

const bound = "ParseComplete, BindComplete, "

func TestConversations(t *testing.T) {
	f := serve(t, &wire.Server{})
	for name, c := range map[string]struct {
		send batch
		want string
	}{
		"simple":      {batch{query("rows 2;begin")}, "oid 20 typmod -1 format 0, [30], [31], SELECT, begin, ready T"},
		"empty":       {batch{query("")}, "EmptyQueryResponse, ready I"},
		"panic":       {batch{query("begin;panic"), query("last")}, "begin, ERROR XX000, ready E, false, ready E"},
		"mismatch":    {batch{query("mismatch")}, "ERROR XX000, ready I"},
		"fatal":       {batch{query("fatal")}, "FATAL 53100, closed"},
		"terminate":   {batch{query("quit")}, "FATAL 25P03, closed"},
		"bad UTF-8":   {batch{query("begin"), query("\xff")}, "begin, ready T, ERROR 22021, ready E"},
		"bad name":    {batch{&pgproto3.Parse{Name: "\xff"}, syncUp}, "ERROR 22021, ready I"},
		"bad body":    {batch{raw("B\x00\x00\x00\x05x"), syncUp}, "ERROR 08P01, ready I"},
		"bad object":  {batch{&pgproto3.Close{ObjectType: 'x'}, syncUp}, "ERROR 08P01, ready I"},
		"bad format":  {batch{&pgproto3.Bind{ResultFormatCodes: []int16{2}}, syncUp}, "ERROR 22023, ready I"},
		"bad formats": {batch{&pgproto3.Bind{ParameterFormatCodes: []int16{0, 0}}, syncUp}, "ERROR 08P01, ready I"},
		"bad type":    {batch{raw("?\x00\x00\x00\x04")}, "FATAL 08P01, closed"},
		"too short":   {batch{raw("Q\x00\x00\x00\x03")}, "FATAL 08P01, closed"},
		"too long":    {batch{raw("Q\x7f\x00\x00\x00")}, "FATAL 08P01, closed"},
		"long":        {batch{query("last " + strings.Repeat("x", 1<<20))}, "false, ready I"},
		"fast path":   {batch{&pgproto3.FunctionCall{}}, "ERROR 0A000, ready I"},
		"skip":        {batch{run("nonsense"), run("last"), query(""), syncUp, query("last")}, bound + "ERROR 42601, ready I, false"},
		"early error": {batch{run("nonsense"), flush}, bound + "ERROR 42601"},
		"last":        {batch{run("last"), run("last"), syncUp}, bound + "false, " + bound + "true, ready I"},
		"flush":       {batch{run("last"), flush}, bound + "false"},
		"flush, sync": {batch{run("last"), flush, syncUp}, bound + "true, ready I"},
		"no data": {batch{&pgproto3.Parse{}, &pgproto3.Describe{ObjectType: 'S'}, &pgproto3.Close{ObjectType: 'S'}, flush},
			"ParseComplete, ParameterDescription, NoData, CloseComplete"},
		"portal": {batch{
			&pgproto3.Parse{Query: "rows 2"}, &pgproto3.Bind{ResultFormatCodes: []int16{1}}, &pgproto3.Describe{ObjectType: 'P'},
			&pgproto3.Execute{MaxRows: 1}, &pgproto3.Execute{MaxRows: 1 << 31}, syncUp,
		}, bound + "oid 20 typmod -1 format 1, [0000000000000000], PortalSuspended, [0000000000000001], SELECT, ready I"},
		"parameters": {batch{
			&pgproto3.Parse{Query: "params"}, &pgproto3.Bind{ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{'a'}, {}, nil}},
			&pgproto3.Execute{}, syncUp,
		}, bound + "1:a:false;1::false;1::true;"},
		"copy out": {batch{query("out")}, "CopyOutResponse, CopyData, CopyDone, out, ready I"},
		"copy in": {batch{run("in"), syncUp, copyData, flush, syncUp, copyData, copyDone, syncUp, query("last")},
			bound + "CopyInResponse, COPY 6, ready I, false"},
		"copy twice": {batch{query("in unread;in"), copyData, copyData, copyDone, copyData, copyDone},
			"CopyInResponse, COPY 0, CopyInResponse, COPY 3, ready I"},
		"copy fail": {batch{query("in"), &pgproto3.CopyFail{}, copyData, copyDone, query("last")},
			"CopyInResponse, ERROR 57014, ready I, false"},
		"copy broken": {batch{query("in"), query("")}, "CopyInResponse, FATAL 08P01, closed"},
	} {
		t.Run(name, func(t *testing.T) { f.login(t, "").expect(c.want, c.send) })
	}
}

func TestDrivers(t *testing.T) {
	f := serve(t, &wire.Server{})
	conn := must(pgx.Connect(t.Context(), f.url("")))
	defer conn.Close(t.Context())
	for mode := pgx.QueryExecModeCacheStatement; mode <= pgx.QueryExecModeSimpleProtocol; mode++ {
		got := must(pgx.CollectRows(must(conn.Query(t.Context(), "rows 50000", mode)), pgx.RowTo[int64]))
		if len(got) != 50000 || got[49999] != 49999 {
			t.Errorf("%v: got %d rows", mode, len(got))
		}
	}
	if tag := must(conn.PgConn().CopyFrom(t.Context(), bytes.NewReader(make([]byte, 9_000_000)), "in")); tag.String() != "COPY 9000000" {
		t.Error(tag)
	}
}

func TestAbandonedCopy(t *testing.T) {
	p := serve(t, &wire.Server{}).login(t, "")
	for range 20 {
		p.expect(bound+"CopyInResponse, ERROR 22P04", run("in abandoned"), syncUp)
		p.expect("ready I, false, ready I", copyData, copyDone, syncUp, query("last"))
	}
}

func TestCancel(t *testing.T) {
	f := serve(t, &wire.Server{})
	p := f.login(t, "")
	cancel := func() { f.dial(t).expect("closed", &p.key) }

	cancel() // nothing runs, so the next statement must not suffer
	p.expect("CopyInResponse", query("in"))
	f.dial(t).expect("closed", &pgproto3.CancelRequest{ProcessID: p.key.ProcessID, SecretKey: []byte("guess")})
	p.expect("COPY 3, ready I", copyData, copyDone)

	p.expect("NoticeResponse", query("wait"))
	cancel()
	p.expect("ERROR 57014, ready I")

	for cut := range len(copyData) {
		p.expect("CopyInResponse", query("in"), copyData[:cut])
		cancel()
		p.expect("ERROR 57014, ready I")
		p.expect("false, ready I", copyData[cut:], copyDone, query("last"))
	}
}

func TestVanishedClientEndsItsStatement(t *testing.T) {
	f := serve(t, &wire.Server{})
	for sql, answer := range map[string]string{"wait": "NoticeResponse", "in": "CopyInResponse", "rows 999999999999": "oid 20 typmod -1 format 0"} {
		p := f.login(t, "")
		p.expect(answer, query(sql), syncUp)
		_ = p.Close()
		f.awaitConnections(t, 0)
	}
}

func TestShutdown(t *testing.T) {
	f := serve(t, &wire.Server{})
	silent, idle, waiting, copying, deaf := f.dial(t), f.login(t, ""), f.login(t, ""), f.login(t, ""), f.login(t, "")
	waiting.expect("NoticeResponse", query("wait"))
	copying.expect("CopyInResponse", query("in"))
	deaf.expect("oid 20 typmod -1 format 0", query("rows 999999999999"))
	f.stop()
	for _, p := range []*peer{silent, idle, waiting, copying} {
		p.expect("FATAL 57P01, closed")
	}
}

// FuzzMessages checks that whatever a client sends, the answers are well formed
// and the connection ends when the client does.
func FuzzMessages(f *testing.F) {
	for _, seed := range []batch{
		{query("rows 3;begin;panic"), query("out")},
		{run("in"), syncUp, copyData, copyDone, syncUp},
		{run("rows 2"), &pgproto3.Describe{ObjectType: 'P'}, flush, &pgproto3.Close{ObjectType: 'P'}, syncUp},
		{query("in abandoned"), copyData, &pgproto3.CopyFail{}, &pgproto3.FunctionCall{}},
	} {
		f.Add(must(seed.Encode(nil)))
	}
	server := serve(f, &wire.Server{})
	f.Fuzz(func(t *testing.T, data []byte) {
		p := server.login(t, "")
		go func() {
			_, _ = p.Write(data) // the server may hang up first
			_ = p.Conn.(*net.TCPConn).CloseWrite()
		}()
		for n := 0; n < 10000 && p.receive() != "closed"; n++ {
			continue
		}
		_ = p.Close()
		server.awaitConnections(t, 0)
	})
}

func BenchmarkQuery(b *testing.B) {
	conn := must(pgconn.Connect(b.Context(), serve(b, &wire.Server{}).url("")))
	for _, sql := range []string{"rows 1", "rows 1000000"} {
		b.Run(sql, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(conn.ExecParams(b.Context(), sql, nil, nil, nil, nil).Close())
			}
		})
	}
}
