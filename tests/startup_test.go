package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/server"
	"github.com/dredge/dredge/tests/testlake"
)

// wantOutput checks that some text matches patterns, one after another.
func wantOutput(t testing.TB, output string, patterns ...string) {
	t.Helper()
	rest := output
	for _, pattern := range patterns {
		at := regexp.MustCompile(pattern).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no %q at its place in:\n%s", pattern, output)
		}
		rest = rest[at[1]:]
	}
}

func TestSecondServerIsRefused(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	output, err := exec.CommandContext(t.Context(), testlake.Binary(t), "serve", "--data", l.Dir, "--listen", "127.0.0.1:0").CombinedOutput()
	if err == nil {
		t.Fatal("the second server did not fail")
	}
	wantOutput(t, string(output), "another Dredge server is using the data folder")
	loadEvents(c, 1)
	l.Start().Connect().Want("100", "SELECT count(id) FROM events")
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	loadEvents(l.Connect(), 1)
	l.Stop()
	setVersion := func(version int) {
		testlake.Must(t, testlake.Engine(t).Do(fmt.Sprintf("ATTACH %s AS c; UPDATE c.axe_catalog.pga_catalog SET format_version = %d; DETACH c",
			duck.Quote(filepath.Join(l.Dir, lake.CatalogFile)), version)))
	}
	setVersion(catalog.FormatVersion + 1)
	wantOutput(t, fmt.Sprint(l.TryStart()), fmt.Sprint("format version ", catalog.FormatVersion+1), "use a newer build")
	setVersion(catalog.FormatVersion)
	l.Start().Connect().Want("100", "SELECT count(id) FROM events")
}

func TestGeneratedPassword(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	l.Config.AdminPassword = ""
	path := filepath.Join(l.Start().Dir, server.PasswordFile)
	info, err := os.Stat(path)
	if testlake.Must(t, err); info.Mode().Perm() != 0o600 {
		t.Errorf("the password file has mode %v", info.Mode())
	}
	saved, err := os.ReadFile(path)
	testlake.Must(t, err)
	secret := strings.TrimSpace(string(saved))
	l.Start()
	testlake.Dial(t, strings.Replace(l.URL(lake.FirstRole), testlake.Password, secret, 1)).Want("1", "SELECT 1")
	if strings.Contains(l.Log(), secret) {
		t.Error("the password is in the log")
	}
}

func TestSIGTERMStopsCleanly(t *testing.T) {
	t.Parallel()
	l := testlake.New(t)
	process := testlake.Spawn(t, l.Dir)
	c := process.Connect()
	loadEvents(c, 1)
	c.Do("BEGIN; INSERT INTO events VALUES (100)")
	testlake.Must(t, process.Process.Signal(syscall.SIGTERM))
	testlake.Must(t, process.Wait())
	wantFiles(l, 1)
	l.Start().Connect().Want("100", "SELECT count(id) FROM events")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	demo := exec.CommandContext(t.Context(), testlake.Binary(t), "demo")
	demo.Env = append(os.Environ(), "TMPDIR="+temporary)
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wantOutput(t, string(output), `public.events +300000 +30 `, "would queue 23 files", "queued 23 files", "deleted 23 files",
		`public.events +70000 +7 +\d+ +0\n`, `id +230000 +299999`, `70000 +230000 +299999`, `delete_expired_files +completed +23 `)
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind: %v", left, err)
	}
}

func TestVersionCommand(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), testlake.Binary(t), "version").Output()
	testlake.Must(t, err)
	wantOutput(t, string(output), `^dredge \S+\n`, fmt.Sprintf("format version %d\n", catalog.FormatVersion), `DuckDB v\d`)
}
