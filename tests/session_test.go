package tests

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

// background runs a query, and gives its SQLSTATE when it ends.
func background(c *testlake.Conn, sql string) <-chan string {
	code := make(chan string, 1)
	go func() {
		_, err := c.Try(sql)
		code <- testlake.Code(err)
	}()
	return code
}

func awaitActive(c *testlake.Conn, query string) {
	c.T.Helper()
	testlake.Eventually(c.T, query+" runs", func() bool {
		return c.Int("SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query = $$%s$$", query) == 1
	})
}

func TestSignallingOtherSessions(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do("CREATE USER ann PASSWORD '%s'", testlake.Password)
	admin.Want("<not shown>", "SELECT query FROM pg_stat_activity WHERE pid = pg_backend_pid() AND 'password' <> ''")
	for function, want := range map[string]string{"pg_cancel_backend": "57014", "pg_terminate_backend": "57P01"} {
		sleeper := l.Connect()
		const sleep = "SELECT pg_sleep(600)"
		ended := background(sleeper, sleep)
		awaitActive(admin, sleep)
		ann := l.ConnectAs("ann")
		ann.Want("0", "SELECT count(*) FROM pg_stat_activity WHERE query = '%s'", sleep)
		ann.Fails("42501", "SELECT %s(%d)", function, sleeper.PgConn().PID())
		admin.Want("t", "SELECT %s(pid) FROM pg_stat_activity WHERE query = '%s' AND state = 'active'", function, sleep)
		if code := <-ended; code != want {
			t.Errorf("%s: got SQLSTATE %q, want %s", function, code, want)
		}
	}
	if strings.Contains(l.Log(), testlake.Password) {
		t.Error("the log holds a password")
	}
}

// No restart follows, so the sweep must give up its claims.
func TestTerminatedSweepCompletes(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	admin, sweeper := l.Connect(), l.Connect()
	admin.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	admin.Do("SELECT metastore.expire_snapshot(now())")
	deleting := make(chan struct{})
	l.SetHook(func(ctx context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete && !call.After {
			close(deleting)
			<-ctx.Done()
		}
		return ctx.Err()
	})
	ended := background(sweeper, "SELECT metastore.delete_expired_files()")
	<-deleting
	l.SetHook(nil)
	admin.Do("SELECT pg_terminate_backend(%d)", sweeper.PgConn().PID())
	<-ended
	testlake.Eventually(t, "the sweep completes", func() bool { return admin.Do("SELECT bool_and(state = 'completed') FROM metastore.operations") == "t" })
	admin.Want("1", "SELECT metastore.delete_expired_files()")
}

// Each of two transactions takes one lock and then asks for the other's. Whichever
// asks last fails, and the other goes on.
func TestDeadlocksAreFound(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	a, b := l.Connect(), l.Connect()
	a.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE TABLE u USING parquet AS TABLE t; CREATE TABLE h (n int); CREATE TABLE g (n int)")
	const advisory, writer = "SELECT pg_advisory_xact_lock(1)", "COMMENT ON TABLE u IS 'x'"
	for _, pair := range [][2]string{
		{advisory, "SELECT pg_advisory_xact_lock(2)"}, {advisory, writer}, {advisory, "LOCK h"}, {advisory, "UPDATE t SET n = 2"},
		{"LOCK h", "TRUNCATE g"}, {"LOCK h", writer}, {"LOCK h", "DELETE FROM t"}, {"UPDATE t SET n = 2", "UPDATE u SET n = 2"},
	} {
		a.Do("BEGIN; " + pair[0])
		b.Do("BEGIN; " + pair[1])
		first, second := background(a, pair[1]), background(b, pair[0])
		if codes := <-first + <-second; codes != "40P01" {
			t.Errorf("%q: got %q, want one 40P01", pair, codes)
		}
		a.Do("ROLLBACK")
		b.Do("ROLLBACK")
	}
	a.Do("SELECT pg_advisory_lock(1)")
	locked := background(b, "SELECT pg_advisory_lock(1)")
	testlake.Must(t, a.Close(context.Background()))
	if code := <-locked; code != "" {
		t.Fatalf("the lock of a session that has ended gave %s", code)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	// The refusal comes before anything listens.
	l.Config.Listen = "0.0.0.0:0"
	if err := l.TryStart(); err == nil || !strings.Contains(err.Error(), "--allow-plaintext") {
		t.Fatalf("listening beyond loopback without TLS gave %v", err)
	}

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testlake.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testlake.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testlake.Must(t, err)
	l.Config.Listen = "127.0.0.1:0"
	l.Config.TLSCert = l.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	l.Config.TLSKey = l.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	url := strings.Replace(l.Start().URL("postgres"), "sslmode=disable", "sslmode=verify-full&sslrootcert="+l.Config.TLSCert, 1)
	testlake.Dial(t, url).Want("1", "SELECT 1")
}
