package stress

import (
	"errors"
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

var kills = flag.Int("kills", 3, "how many times TestKill kills a working server")

// crashes is one data folder, whose server is killed again and again.
type crashes struct {
	*testlake.Lake // never started
	random         *rand.Rand
	writers        []*writer
	// audited is the last operation whose deletions have been checked.
	audited int64

	acknowledged                                    atomic.Int64
	whole, absent, resumed, starts, stops, orphaned int64
}

func TestKill(t *testing.T) {
	parallelUnlessShort(t)
	k := &crashes{Lake: testlake.New(t), random: rand.New(rand.NewPCG(*seed, 0))}
	p := testlake.Spawn(t, k.Dir)
	c := p.Connect()
	k.writers = []*writer{newWriter(c, 1, "default"), newWriter(c, 2, "default")}
	for round := 1; round <= *kills; round++ {
		if k.workUntilKilled(p); t.Failed() {
			t.Fatalf("round %d:\n%s", round, p.Log())
		}
		if k.random.IntN(5) == 0 {
			k.killWhileStarting()
		}
		p = testlake.Spawn(t, k.Dir)
		if k.check(p); k.random.IntN(10) == 0 {
			k.killWhileStopping(p)
			p = testlake.Spawn(t, k.Dir)
			k.check(p)
		}
		if round%25 == 0 || round == *kills {
			t.Logf("%d kills at work, %d at start-up and %d at shutdown: %d calls acknowledged; unanswered changes: %d whole, %d absent; %d sweeps resumed; %d orphans",
				round, k.starts, k.stops, k.acknowledged.Load(), k.whole, k.absent, k.resumed, k.orphaned)
		}
	}
}

// workUntilKilled counts answers before it waits, so that a slow machine gets as far as a fast one.
func (k *crashes) workUntilKilled(p *testlake.Process) {
	upkeep := rand.New(rand.NewPCG(k.random.Uint64(), 0))
	steps := []func(*testlake.Conn) error{func(c *testlake.Conn) error { return clean(c, upkeep) }}
	for _, w := range k.writers {
		steps = append(steps, w.step)
	}
	enough := k.acknowledged.Load() + 1 + k.random.Int64N(6)
	var killed atomic.Bool
	var clients sync.WaitGroup
	for _, step := range steps {
		c := p.Connect()
		clients.Go(func() {
			defer c.Close(k.T.Context())
			err := step(c)
			for ; err == nil; err = step(c) {
				k.acknowledged.Add(1)
			}
			if testlake.Code(err) != "" || !killed.Load() {
				k.T.Error(err)
			}
		})
	}
	testlake.Eventually(k.T, "the clients have done some work", func() bool { return k.acknowledged.Load() >= enough || k.T.Failed() })
	time.Sleep(time.Duration(k.random.Int64N(int64(50 * time.Millisecond))))
	killed.Store(true)
	p.Kill()
	clients.Wait()
}

// killWhileStarting interrupts the recovery itself.
func (k *crashes) killWhileStarting() {
	cmd := exec.Command(testlake.Binary(k.T), "serve", "--data", k.Dir, "--listen", "127.0.0.1:0")
	testlake.Must(k.T, cmd.Start())
	time.Sleep(time.Duration(k.random.Int64N(int64(300 * time.Millisecond))))
	testlake.Must(k.T, cmd.Process.Kill())
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		k.T.Fatalf("the server ended by itself: %v", err)
	}
	k.starts++
}

// killWhileStopping may interrupt the checkpoint that empties the catalog's log.
func (k *crashes) killWhileStopping(p *testlake.Process) {
	testlake.Must(k.T, p.Process.Signal(syscall.SIGTERM))
	time.Sleep(time.Duration(k.random.Int64N(int64(400 * time.Millisecond))))
	if p.Kill(); !p.ProcessState.Exited() {
		k.stops++
	}
}

func (k *crashes) check(p *testlake.Process) {
	c := p.Connect()
	defer c.Close(k.T.Context())
	testlake.Eventually(k.T, "every begun sweep has completed", func() bool {
		return c.Int("SELECT count(*) FROM pga_operation WHERE state <> 'completed'") == 0
	})
	k.resumed += int64(strings.Count(p.Log(), "resuming a sweep"))
	c.Want("", "SELECT * FROM metastore.verify(checksums => true)")
	for _, w := range k.writers {
		switch whole, absent := w.settle(c); {
		case whole:
			k.whole++
		case absent:
			k.absent++
		}
	}
	// What a kill leaves beside the catalog's files is orphans, and nothing else.
	known := c.Int("SELECT count(*) FROM pga_data_file")
	if int64(len(k.Files())) != known {
		k.orphaned += c.Int(removeOrphans)
	}
	if files := k.Files(); int64(len(files)) != known {
		k.T.Fatalf("the catalog has %d files, and the disk has %q", known, files)
	}
	k.audited = checkDeleted(c, k.audited)
}

// checkDeleted checks that what the operations after one report as deleted is
// gone and is counted once, and returns the last of them.
func checkDeleted(c *testlake.Conn, after int64) int64 {
	c.T.Helper()
	c.Want("", "SELECT path FROM metastore.deleted_files WHERE status IN ('deleted', 'missing') GROUP BY 1 HAVING count(*) > 1")
	for line := range strings.Lines(c.Do("SELECT operation_id, path FROM metastore.deleted_files WHERE operation_id > %d AND status IN ('deleted', 'missing')", after)) {
		id, path, _ := strings.Cut(strings.TrimSpace(line), "|")
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			c.T.Fatalf("%s is reported as deleted, but looking for it gives error %v", path, err)
		}
		operation, err := strconv.ParseInt(id, 10, 64)
		testlake.Must(c.T, err)
		after = max(after, operation)
	}
	return after
}
