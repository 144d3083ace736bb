package stress

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dredge/dredge/tests/testlake"
)

// appender is one of many clients whose small commits are grouped. Each of its commits
// has its next number, twice in one table and once in another.
type appender struct {
	id, acknowledged int
}

func (a *appender) commit(c *testlake.Conn) error {
	n, batch := a.acknowledged+1, &pgx.Batch{}
	for _, table := range []string{"pairs", "singles", "pairs"} {
		batch.Queue("INSERT INTO "+table+" VALUES ($1, $2)", a.id, n)
	}
	if err := c.SendBatch(c.T.Context(), batch).Close(); err != nil {
		return err
	}
	a.acknowledged = n
	return nil
}

// settle checks its rows, and reports whether a commit that went unanswered is among them.
func (a *appender) settle(c *testlake.Conn, counts map[int]string) (whole bool) {
	c.T.Helper()
	upTo := func(n int) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf("%d %d %d", n, n, n)
	}
	switch counts[a.id] {
	case upTo(a.acknowledged):
		return false
	case upTo(a.acknowledged + 1):
		a.acknowledged++
		return true
	}
	c.T.Fatalf("writer %d was acknowledged %d commits, and has %q as its commits, whole commits and last", a.id, a.acknowledged, counts[a.id])
	return false
}

func commitsByWriter(c *testlake.Conn) map[int]string {
	counts := map[int]string{}
	rows, _ := c.Query(c.T.Context(), `
		SELECT writer, concat_ws(' ', count(*), count(*) FILTER (WHERE parts = 3 AND weight = 21), max(n))
		FROM (SELECT writer, n, count(*) AS parts, sum(weight) AS weight
		      FROM (SELECT *, 10 AS weight FROM pairs UNION ALL SELECT *, 1 FROM singles) every GROUP BY 1, 2) commits
		GROUP BY 1`)
	var writer int
	var count string
	_, err := pgx.ForEachRow(rows, []any{&writer, &count}, func() error {
		counts[writer] = count
		return nil
	})
	testlake.Must(c.T, err)
	return counts
}

// Promise 5 holds for each member of a group.
func TestKillAmidGroups(t *testing.T) {
	parallelUnlessShort(t)
	l, random := testlake.New(t), rand.New(rand.NewPCG(*seed, 0))
	p := testlake.Spawn(t, l.Dir)
	p.Connect().Do("CREATE TABLE pairs (writer int, n int) USING parquet; CREATE TABLE singles (writer int, n int) USING parquet")
	writers := make([]appender, 16)
	var whole int
	var snapshots, commits int64
	for range *kills {
		var answered atomic.Int64
		var killed atomic.Bool
		var clients sync.WaitGroup
		start := make(chan struct{})
		for i := range writers {
			w, c := &writers[i], p.Connect()
			w.id = i
			clients.Go(func() {
				<-start
				err := w.commit(c)
				for ; err == nil; err = w.commit(c) {
					answered.Add(1)
				}
				if testlake.Code(err) != "" || !killed.Load() {
					t.Error(err)
				}
			})
		}
		close(start)
		testlake.Eventually(t, "the writers have made some commits", func() bool { return answered.Load() >= 24 || t.Failed() })
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
		killed.Store(true)
		p.Kill()
		clients.Wait()

		p = testlake.Spawn(t, l.Dir)
		c := p.Connect()
		counts := commitsByWriter(c)
		snapshots = 0
		for i := range writers {
			if writers[i].settle(c, counts) {
				whole++
			}
			snapshots += int64(writers[i].acknowledged)
		}
		c.Want(strconv.FormatInt(snapshots, 10), "SELECT count(*) FROM pga_snapshot_changes WHERE changes_made LIKE 'inserted%'")
		c.Want("", "SELECT * FROM metastore.verify(checksums => true)")
		c.Do(removeOrphans)
		if files := int64(len(l.Files())); files != 2*snapshots {
			t.Fatalf("%d commits have left %d files", snapshots, files)
		}
		commits = c.Int("SELECT max(commit_id) FROM pga_commit")
	}
	t.Logf("%d kills: %d transactions in %d commits of the catalog; %d were whole though unanswered", *kills, snapshots, commits, whole)
	if commits >= snapshots {
		t.Error("no commit served a group")
	}
}
