package tests

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	answer, err := http.Get(url)
	testlake.Must(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	testlake.Must(t, err)
	return answer.StatusCode, string(text)
}

// troubledLake has one live file, one that a tag holds, and one that could not be deleted.
func troubledLake(t *testing.T) (*testlake.Lake, *testlake.Conn) {
	l := testlake.NewFaulty(t)
	l.Config.HTTP = "127.0.0.1:0"
	l.SetClock(time.Unix(1_000_000, 0))
	c := l.Start().Connect()
	for _, table := range []string{"live", "tagged", "stuck"} {
		c.Do("CREATE TABLE %s USING parquet AS SELECT 1 AS n", table)
	}
	c.Do("SELECT metastore.create_tag(E'audit\\x1b[2J', 'tagged'); DROP TABLE tagged, stuck; SELECT metastore.expire_history(retain_last => 1)")
	l.SetHook(func(_ context.Context, call faulty.Call) error {
		if call.Op == faulty.Delete {
			return errors.New("the disk says no")
		}
		return nil
	})
	c.Fails("58030", "SELECT metastore.delete_expired_files()")
	l.SetHook(nil)
	return l, c
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	l, c := troubledLake(t)
	base := "http://" + l.Server.HTTPAddr().String()
	want := func(lines ...string) {
		t.Helper()
		status, body := get(t, base+"/metrics")
		for _, line := range lines {
			if status != http.StatusOK || !slices.Contains(strings.Split(body, "\n"), "dredge_"+line) {
				t.Fatalf("no dredge_%s in the answer %d:\n%s", line, status, body)
			}
		}
	}
	l.Advance(time.Minute)
	want(`files{state="live"} 1`, `files{state="history"} 0`, `files{state="queued"} 2`, "queue_age_seconds 60", "held_files 1", "failed_files 1",
		"deleted_files_total 0", `failed_runs_total{kind="delete_expired_files"} 1`, "last_checkpoint_timestamp_seconds 0", "connections 1")

	c.Do("SELECT metastore.delete_expired_files(), metastore.checkpoint()")
	freed := "freed_bytes_total " + c.Do("SELECT sum(file_size_bytes) FROM metastore.deleted_files")
	for range 2 { // a run is counted once
		want("deleted_files_total 1", freed, "failed_files 0", `run_duration_seconds_count{kind="delete_expired_files"} 2`,
			"last_checkpoint_timestamp_seconds 1.00006e+06")
	}

	c.Do("BEGIN; DROP TABLE live") // neither waits for the writer lock
	want(`files{state="live"} 1`)
	if status, body := get(t, base+"/healthz"); status != http.StatusOK || body != "ok\n" {
		t.Errorf("/healthz gave %d and %q", status, body)
	}
	l.Stop()
	if answer, err := http.Get(base + "/healthz"); err == nil {
		answer.Body.Close()
		t.Error("a stopped server is healthy")
	}
}

func TestStatus(t *testing.T) {
	t.Parallel()
	l, c := troubledLake(t)
	c.Do("CREATE USER guest PASSWORD '%s'", testlake.Password)
	l.Write("data/admin-password", testlake.Password+"\n")
	status := func(args ...string) (string, error) {
		cmd := exec.Command(testlake.Binary(t), append([]string{"status"}, args...)...)
		cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "PG") })
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	for _, test := range []struct{ args, want []string }{
		{[]string{"--listen", l.Server.Addr().String(), "--data", l.Dir}, []string{
			`\(dropped tables\) +0 B +0 B +\d+ B +░{30}`, `public.live +1 +\d+ B +0 B +0 B +█{15} `,
			`2 +delete_expired_files +1970-01-12 13:46:40 +0s +0 +0 B +failed: .*the disk says no`,
			`public.tagged +1 +\d+ B +tag "audit\\x1b\[2J"`, `any table +1 +\d+ B +could not be deleted: .*the disk says no`,
		}},
		{[]string{"--url", l.URL("guest")}, []string{`QUEUED ░ *\n\n`, "only to metastore_admin"}},
	} {
		output, err := status(test.args...)
		for _, pattern := range test.want {
			if err != nil || !regexp.MustCompile(pattern).MatchString(output) {
				t.Fatalf("no %s, or error %v, in\n%s", pattern, err, output)
			}
		}
	}
	if output, err := status("--listen", l.Server.Addr().String(), "--data", l.Root); err == nil || !strings.Contains(output, "PGPASSWORD") {
		t.Errorf("without a password: %v\n%s", err, output)
	}
}

func TestLogAsJSON(t *testing.T) {
	t.Parallel()
	p := testlake.Spawn(t, t.TempDir(), "--log-format", "json")
	p.Connect().Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; SELECT metastore.erase_rows('t', 'true')")
	p.Kill()
	var messages []string
	for line := range strings.Lines(p.Log()) {
		var entry struct{ Msg string }
		testlake.Must(t, json.Unmarshal([]byte(line), &entry))
		messages = append(messages, entry.Msg)
	}
	if !slices.Equal(messages, []string{"started", "sweep ended"}) {
		t.Errorf("got %q", messages)
	}
}
