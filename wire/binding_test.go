package wire_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/wire"
)

func selfSigned(curve elliptic.Curve) *tls.Config {
	key := must(ecdsa.GenerateKey(curve, rand.Reader))
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
}

func (f fixture) dialTLS(t *testing.T) *peer {
	p := f.dial(t)
	must(p.Write(must((&pgproto3.SSLRequest{}).Encode(nil))))
	must(p.Read(make([]byte, 1)))
	return newPeer(t, tls.Client(p.Conn, &tls.Config{InsecureSkipVerify: true}))
}

func TestChannelBinding(t *testing.T) {
	// Each curve is signed with another hash, which the binding must use too.
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		f := serve(t, &wire.Server{TLS: selfSigned(curve)})
		for settings, want := range map[string]string{
			"channel_binding=require": "ok", "channel_binding=disable": "ok", "channel_binding=require password=wrong": "28P01",
		} {
			if got := f.try(t, "sslmode=require "+settings); got != want {
				t.Errorf("%s, %s: got %s, want %s", curve.Params().Name, settings, got, want)
			}
		}
	}
}

func TestMechanismMustAgreeWithBinding(t *testing.T) {
	f := serve(t, &wire.Server{TLS: selfSigned(elliptic.P256())})
	const plain, plus, bound = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS", "p=tls-server-end-point"
	const goesOn, refused = "AuthenticationSASLContinue", "FATAL 08P01"
	for _, test := range []struct {
		dial                  func(*testing.T) *peer
		mechanism, flag, want string
	}{
		{f.dialTLS, plus, bound, goesOn},
		{f.dialTLS, plus, "p=tls-unique", refused},
		{f.dialTLS, plus, "n", refused},
		{f.dialTLS, plain, bound, refused},
		{f.dialTLS, plain, "y", refused},
		{func(t *testing.T) *peer { return f.dial(t) }, plain, "y", goesOn},
		{func(t *testing.T) *peer { return f.dial(t) }, plus, bound, refused},
	} {
		p := test.dial(t)
		p.expect("AuthenticationSASL", startup(pgproto3.ProtocolVersion30, "a", "1"))
		p.expect(test.want, &pgproto3.SASLInitialResponse{AuthMechanism: test.mechanism, Data: []byte(test.flag + ",,n=,r=nonce")})
	}
}

func TestProofDoesNotPassAProxyWithAnotherCertificate(t *testing.T) {
	f, listener := serve(t, &wire.Server{TLS: selfSigned(elliptic.P256())}), must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	for settings, want := range map[string]string{"channel_binding=require": "28P01", "channel_binding=disable": "ok"} {
		server := f.dialTLS(t)
		go func() {
			socket := must(listener.Accept())
			defer socket.Close()
			must(io.ReadFull(socket, make([]byte, 8)))
			must(io.WriteString(socket, "S"))
			client := tls.Server(socket, selfSigned(elliptic.P256()))
			go func() { _, _ = io.Copy(server, client) }()
			_, _ = io.Copy(client, server)
		}()
		if got := (fixture{address: listener.Addr().String()}).try(t, "sslmode=require "+settings); got != want {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
