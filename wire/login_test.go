package wire_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/wire"
)

func startup(version uint32, name, value string) message {
	return &pgproto3.StartupMessage{ProtocolVersion: version, Parameters: map[string]string{"user": "ann", name: value}}
}

func TestLogin(t *testing.T) {
	f := serve(t, &wire.Server{RequireTLS: true})
	for settings, want := range map[string]string{
		"sslmode=prefer": "ok", "max_protocol_version=3.2": "ok", "replication=off": "ok",
		"password=wrong": "28P01", "user=nobody": "28P01", "replication=database": "0A000",
		"options=-x": "42601", "options='-c a'": "42601",
	} {
		if got := f.try(t, settings); got != want {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
	f.login(t, `options='-c a=1\\ 2 --b-c=3 -cD=4' d=5`).expect("annmap[a:1 2 b_c:3 d:5]", query("startup"))
}

func TestStartupPackets(t *testing.T) {
	f := serve(t, &wire.Server{})
	const v3 = pgproto3.ProtocolVersion30
	f.dial(t).expect("196608 [_pq_.x], AuthenticationSASL", startup(v3, "_pq_.x", "1"))
	f.dial(t).expect("196608 [], AuthenticationSASL", startup(v3+9, "a", "1"))
	f.dial(t).expect("FATAL 0A000", startup(2<<16, "a", "1"))
	f.dial(t).expect("FATAL 28000", startup(v3, "user", ""))
	f.dial(t).expect("FATAL 22021", startup(v3, "user", "\xff"))
	f.dial(t).expect("FATAL 08P01", startup(v3, "a", strings.Repeat("x", 11<<10)))
	f.dial(t).expect("FATAL 08P01", raw("\x00\x00\x00\x04"))
	f.dial(t).expect("FATAL 08P01", &pgproto3.SSLRequest{}, startup(v3, "a", "1"))
	f.dial(t).expect("AuthenticationSASL, FATAL 08P01", startup(v3, "a", "1"), query("last"))

	p := f.dial(t)
	for _, request := range []message{&pgproto3.GSSEncRequest{}, &pgproto3.SSLRequest{}} {
		must(p.Write(must(request.Encode(nil))))
		var answer [1]byte
		if must(p.Read(answer[:])); answer[0] != 'N' {
			t.Errorf("%T was answered with %q", request, answer)
		}
	}
	p.expect("FATAL 0A000", &pgproto3.SSLRequest{})
}

// distant makes loopback clients look as if they came from another machine.
type distant struct{ net.Listener }

func (d distant) Accept() (net.Conn, error) {
	socket, err := d.Listener.Accept()
	return distantConn{socket}, err
}

type distantConn struct{ net.Conn }

func (distantConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func TestTLS(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	f := serveOn(t, &wire.Server{TLS: config, RequireTLS: true}, distant{must(net.Listen("tcp", "127.0.0.1:0"))})
	if got := f.try(t, ""); got != "28000" {
		t.Errorf("without TLS: %s", got)
	}
	p := f.login(t, "sslmode=require")
	p.expect("CopyInResponse, COPY 3, ready I, NoticeResponse", query("in"), copyData, copyDone, query("wait"))
	f.stop()
	p.expect("FATAL 57P01, closed")
}

func TestLimits(t *testing.T) {
	f := serve(t, &wire.Server{Limits: wire.Limits{Connections: 1, Logins: 1}})
	silent := f.dial(t)
	p := f.login(t, "")
	silent.expect("FATAL 53300, closed")
	if got := f.try(t, ""); got != "53300" {
		t.Errorf("one client too many: %s", got)
	}
	p.expect("NoticeResponse", query("wait"))
	f.dial(t).expect("closed", &p.key)
	p.expect("ERROR 57014, ready I, closed", &pgproto3.Terminate{})
	if got := f.try(t, ""); got != "ok" {
		t.Errorf("after a client left: %s", got)
	}
	serve(t, &wire.Server{Limits: wire.Limits{LoginTime: time.Millisecond}}).dial(t).expect("FATAL 57014, closed")
}
