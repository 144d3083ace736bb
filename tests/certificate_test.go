package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

// renew writes a new certificate for loopback, and returns its files.
func renew(l *testlake.Lake) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testlake.Must(l.T, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "127.0.0.1"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testlake.Must(l.T, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testlake.Must(l.T, err)
	return l.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		l.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func hangUp(t *testing.T, p *testlake.Process, logged string) {
	t.Helper()
	testlake.Must(t, p.Process.Signal(syscall.SIGHUP))
	testlake.Eventually(t, "the log says "+logged, func() bool { return strings.Contains(p.Log(), logged) })
}

func TestHangupReloadsTheCertificate(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	certFile, keyFile := renew(l)
	p := testlake.Spawn(t, l.Dir, "--tls-cert", certFile, "--tls-key", keyFile)
	// It trusts only the certificate that is in the file at the time.
	url := strings.Replace(testlake.URL(p.Address, lake.FirstRole), "sslmode=disable", "sslmode=verify-full&channel_binding=require&sslrootcert="+certFile, 1)
	old := testlake.Dial(t, url)

	renew(l)
	hangUp(t, p, "reloaded the TLS certificate")
	testlake.Dial(t, url).Want("1", "SELECT 1")
	old.Want("1", "SELECT 1")

	l.Write("key.pem", "half a key")
	hangUp(t, p, "kept the old TLS certificate")
	if output, err := exec.CommandContext(t.Context(), testlake.Program(t, "psql"), "-XAtc", "SELECT 1", url).CombinedOutput(); err != nil || string(output) != "1\n" {
		t.Errorf("psql: %v\n%s", err, output)
	}
}

func TestHangupWithoutACertificate(t *testing.T) {
	t.Parallel()
	p := testlake.Spawn(t, testlake.New(t).Dir)
	hangUp(t, p, "no TLS certificate")
	p.Connect().Want("1", "SELECT 1")
}
