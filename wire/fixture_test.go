package wire_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/password"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/wire"
)

// patience only keeps a broken server from hanging the tests.
const patience = 30 * time.Second

type fixture struct {
	*wire.Server
	address string
	stop    func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t testing.TB, server *wire.Server) fixture {
	return serveOn(t, server, must(net.Listen("tcp", "127.0.0.1:0")))
}

func serveOn(t testing.TB, server *wire.Server, listener net.Listener) fixture {
	verifiers := map[string]string{"ann": must(password.NewVerifier("secret"))}
	server.Logger = slog.New(slog.DiscardHandler)
	server.Backend = wire.Backend{
		Verifier: func(_ context.Context, user string) (string, error) { return verifiers[user], nil },
		Open: func(_ context.Context, startup pgdata.Startup, client pgdata.Client) (wire.Session, error) {
			client.Parameter("client_encoding", "UTF8")
			client.Parameter("standard_conforming_strings", "on")
			return &toy{client: client, startup: startup, status: pgdata.TxIdle}, nil
		},
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Serve(ctx, listener) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil || server.Connections() != 0 {
			t.Errorf("Serve returned %v with %d connections", err, server.Connections())
		}
	})
	t.Cleanup(stop)
	return fixture{server, listener.Addr().String(), stop}
}

func (f fixture) url(settings string) string {
	host, port, _ := net.SplitHostPort(f.address)
	return fmt.Sprintf("host=%s port=%s user=ann password=secret sslmode=disable %s", host, port, settings)
}

// try logs in, stays until the test ends, and returns the SQLSTATE or "ok".
func (f fixture) try(t *testing.T, settings string) string {
	conn, err := pgconn.Connect(t.Context(), f.url(settings))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	} else if err != nil {
		return err.Error()
	}
	t.Cleanup(func() { _ = conn.Conn().Close() })
	return "ok"
}

func (f fixture) awaitConnections(t testing.TB, n int) {
	t.Helper()
	for start := time.Now(); f.Connections() != n; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("%d connections, want %d", f.Connections(), n)
		}
	}
}

// peer speaks raw messages.
type peer struct {
	net.Conn
	t        testing.TB
	frontend *pgproto3.Frontend
	key      pgproto3.CancelRequest
}

func newPeer(t testing.TB, socket net.Conn) *peer {
	_ = socket.SetDeadline(time.Now().Add(patience))
	t.Cleanup(func() { _ = socket.Close() })
	return &peer{Conn: socket, t: t, frontend: pgproto3.NewFrontend(socket, socket)}
}

func (f fixture) dial(t testing.TB) *peer { return newPeer(t, must(net.Dial("tcp", f.address))) }

func (f fixture) login(t testing.TB, settings string) *peer {
	conn := must(must(pgconn.Connect(t.Context(), f.url(settings))).Hijack())
	p := newPeer(t, conn.Conn)
	p.key = pgproto3.CancelRequest{ProcessID: conn.PID, SecretKey: conn.SecretKey}
	return p
}

type message interface{ Encode([]byte) ([]byte, error) }

type raw string

func (r raw) Encode(dst []byte) ([]byte, error) { return append(dst, r...), nil }

// batch is several messages that are sent together.
type batch []message

func (b batch) Encode(dst []byte) ([]byte, error) {
	for _, m := range b {
		dst = must(m.Encode(dst))
	}
	return dst, nil
}

func query(sql string) message { return &pgproto3.Query{String: sql} }

func run(sql string) message {
	return batch{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{}}
}

const (
	syncUp   raw = "S\x00\x00\x00\x04"
	flush    raw = "H\x00\x00\x00\x04"
	copyData raw = "d\x00\x00\x00\x07abc"
	copyDone raw = "c\x00\x00\x00\x04"
)

// expect sends messages, and compares the answers with those listed in want.
func (p *peer) expect(want string, messages ...message) {
	p.t.Helper()
	if len(messages) > 0 {
		must(p.Write(must(batch(messages).Encode(nil))))
	}
	for i, answer := range strings.Split(want, ", ") {
		if got := p.receive(); got != answer {
			p.t.Fatalf("answer %d of %q is %q", i+1, want, got)
		}
	}
}

func (p *peer) receive() string {
	m, err := p.frontend.Receive()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("no answer")
	} else if err != nil {
		return "closed"
	}
	switch m := m.(type) {
	case *pgproto3.ErrorResponse:
		if err := pgdata.CheckText(m.Message); err != nil || len(m.UnknownFields) > 0 {
			p.t.Errorf("unclean error %+v", m)
		}
		return m.Severity + " " + m.Code
	case *pgproto3.CommandComplete:
		return string(m.CommandTag)
	case *pgproto3.ReadyForQuery:
		return "ready " + string(m.TxStatus)
	case *pgproto3.DataRow:
		return fmt.Sprintf("%x", m.Values)
	case *pgproto3.RowDescription:
		return fmt.Sprintf("oid %d typmod %d format %d", m.Fields[0].DataTypeOID, m.Fields[0].TypeModifier, m.Fields[0].Format)
	case *pgproto3.NegotiateProtocolVersion:
		return fmt.Sprint(m.NewestMinorProtocol, m.UnrecognizedOptions)
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3.")
}
