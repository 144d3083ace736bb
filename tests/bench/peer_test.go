package bench

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

// duckLakeVariable names a Python that has the packages duckdb and duckdb-extension-ducklake.
const duckLakeVariable = "DREDGE_TEST_DUCKLAKE"

// duckLake is a new DuckLake with its defaults and a DuckDB catalog, in a process of its own.
type duckLake struct {
	t   testing.TB
	dir string
	in  *json.Encoder
	out *json.Decoder
}

func startDuckLake(t testing.TB) *duckLake {
	t.Helper()
	python := os.Getenv(duckLakeVariable)
	if python == "" {
		testlake.Lacking(t, "DuckLake, in the Python that "+duckLakeVariable+" names")
	}
	d := &duckLake{t: t, dir: t.TempDir()}
	cmd := exec.Command(python, "ducklake.py", d.dir)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	testlake.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testlake.Must(t, err)
	testlake.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it ends by that signal
	})
	d.in, d.out = json.NewEncoder(stdin), json.NewDecoder(stdout)
	return d
}

// run returns how long some statements took in DuckLake's process, and the first
// value of the last one's result.
func (d *duckLake) run(statements ...string) (time.Duration, string) {
	d.t.Helper()
	var answer struct {
		Seconds float64
		Value   string
	}
	testlake.Must(d.t, d.in.Encode(statements))
	testlake.Must(d.t, d.out.Decode(&answer))
	return time.Duration(answer.Seconds * float64(time.Second)), answer.Value
}

// want is run for a statement whose result is known.
func (d *duckLake) want(value, statement string) time.Duration {
	d.t.Helper()
	elapsed, got := d.run(statement)
	if got != value {
		d.t.Fatalf("DuckLake: %.300s: got %q, want %q", statement, got, value)
	}
	return elapsed
}
