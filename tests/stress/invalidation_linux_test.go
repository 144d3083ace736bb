package stress

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dredge/dredge/tests/testlake"
)

// DuckDB invalidates its database when it cannot write a checkpoint.
func TestInvalidatedDatabaseEndsTheServer(t *testing.T) {
	parallelUnlessShort(t)
	l := testlake.New(t)
	p := testlake.Spawn(t, l.Dir)
	c := p.Connect()
	c.Do("CREATE TABLE h (a uuid, b uuid)")
	// There is room for the log, which a checkpoint empties at 16 MB, but not for two checkpoints.
	const room, rows = 22 << 20, 50_000
	testlake.Must(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: room}, nil))
	var acknowledged int64
	for ; ; acknowledged += rows {
		if _, err := c.Try("INSERT INTO h SELECT gen_random_uuid(), gen_random_uuid() FROM generate_series(1, %d)", rows); err != nil {
			t.Log(err)
			break
		}
	}
	testlake.Eventually(t, "the server gives up", func() bool { return strings.Contains(p.Log(), "the catalog's database has failed") })
	if err := p.Wait(); p.ProcessState.ExitCode() != 1 {
		t.Fatalf("the server ended with %v", err)
	}
	if got := l.Start().Connect().Int("SELECT count(*) FROM h"); got != acknowledged && got != acknowledged+rows {
		t.Errorf("%d rows were acknowledged, but there are %d", acknowledged, got)
	}
}
