package stress

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

const (
	smallDisk    = 64 << 20
	smallReserve = smallDisk / 4
	// loadBulk writes about 2 MB.
	loadBulk = "INSERT INTO bulk SELECT md5(g::text) FROM generate_series(1, 100000) g"
)

var httpLine = regexp.MustCompile(`/metrics" address=(127\.0\.0\.1:\d+)`)

func wantHealth(t *testing.T, p *testlake.Process, status int, text string) {
	t.Helper()
	testlake.Eventually(t, "the log has the address", func() bool { return httpLine.MatchString(p.Log()) })
	answer, err := http.Get("http://" + httpLine.FindStringSubmatch(p.Log())[1] + "/healthz")
	testlake.Must(t, err)
	defer answer.Body.Close()
	if body, _ := io.ReadAll(answer.Body); answer.StatusCode != status || !strings.Contains(string(body), text) {
		t.Fatalf("/healthz gave %d and %q", answer.StatusCode, body)
	}
}

func awaitReserve(t *testing.T, dir string) {
	t.Helper()
	testlake.Eventually(t, "the reserve is whole", func() bool { return testlake.Allocated(filepath.Join(dir, "reserve")) == smallReserve })
}

func TestFullDisk(t *testing.T) {
	parallelUnlessShort(t)
	testlake.OnSmallDisk(t, smallDisk, func(disk *testlake.Disk) {
		dir := filepath.Join(disk.Dir, "data")
		start := func() (*testlake.Process, *testlake.Conn) {
			p := testlake.Spawn(t, dir, "--http", "127.0.0.1:0")
			return p, p.Connect()
		}
		// First a lake that has never been written to.
		p, _ := start()
		disk.Fill()
		p.Kill()
		p, c := start()
		disk.Empty()

		c.Do("CREATE TABLE bulk (s text) USING parquet; CREATE TABLE mixed (n int) USING parquet; CREATE TABLE h (n int)")
		c.Do("CREATE USER guest PASSWORD '%s'; GRANT CREATE ON SCHEMA public TO guest", testlake.Password)
		c.Do("INSERT INTO mixed VALUES (1)")
		first := c.Int("SELECT max(snapshot_id) FROM pga_snapshot")
		for _, sql := range []string{"INSERT INTO mixed VALUES (2)", "SELECT metastore.merge_adjacent_files()", loadBulk, loadBulk, "SELECT metastore.create_tag('old')"} {
			c.Do(sql)
		}
		source := filepath.Join(t.TempDir(), "source")
		c.Do("COPY mixed TO '%[1]s.parquet' (FORMAT parquet); COPY mixed TO '%[1]s.txt'", source)
		disk.Fill()
		p.Kill()
		p, c = start()
		disk.Fill()
		wantHealth(t, p, http.StatusServiceUnavailable, "disk of the data folder is full")
		c.Want("200000", "SELECT count(DISTINCT s) * 2 FROM bulk")
		c.Want("1", "CREATE TEMP TABLE own AS SELECT 1; TABLE own")
		for _, sql := range []string{
			"INSERT INTO mixed VALUES (3)", "UPDATE mixed SET n = 0", "INSERT INTO h VALUES (1)", "CREATE TABLE more USING parquet AS SELECT 1 AS n",
			"CREATE TABLE more AS SELECT 1 AS n", "COPY mixed FROM '" + source + ".txt'", "SELECT metastore.add_files('mixed', '" + source + ".parquet')",
			"SELECT metastore.drop_tag('old'); INSERT INTO h VALUES (1)", "SET ROLE guest; CREATE TABLE more (n int)",
		} {
			if message := c.Fails("53100", sql); !strings.Contains(message, "the disk of the data folder is full") {
				t.Errorf("%s: %s", sql, message)
			}
		}
		awaitReserve(t, dir)

		// Whatever filled the disk goes on taking all that it can.
		for _, sql := range []string{"drop_tag('old')", fmt.Sprintf("expire_snapshot('[%d]', 'mixed')", first), "expire_snapshot(now(), 'bulk')"} {
			c.Do("SELECT metastore." + sql)
			disk.Fill()
		}
		// The compaction that has no room does not keep the sweep from running.
		c.Do("SELECT metastore.set_option('delete_older_than', '0 seconds'), metastore.set_option('auto_compact', true)")
		if c.Int("SELECT metastore.checkpoint()") < 2 {
			t.Fatal("the checkpoint did not sweep")
		}
		awaitReserve(t, dir)
		wantHealth(t, p, http.StatusOK, "ok")
		c.Do("INSERT INTO mixed VALUES (3); INSERT INTO h VALUES (1)")

		// A load that is too large fails alone, and gives its space back.
		c.Fails("53100", strings.Replace(loadBulk, "100000", "100000000", 1))
		c.Do("INSERT INTO mixed VALUES (4)")
		disk.Fill()
		c.Do("SELECT metastore.expire_history(retain_last => 1)")
		c.Do("SELECT metastore.set_option('retain_last', 1)")
		c.Do("SELECT metastore.checkpoint()")
		c.Noticed("WARNING", "skipped merge_adjacent_files")

		// A clean stop and a start need no room either.
		testlake.Must(t, p.Process.Signal(unix.SIGTERM))
		testlake.Must(t, p.Wait())
		disk.Fill()
		_, c = start()
		c.Want("9|1|0", "SELECT sum(n), (SELECT count(*) FROM h), metastore.verify(checksums => true) FROM mixed")
	})
}

// Each writer adds to the catalog's log until the disk is full, and goes on trying.
// No checkpoint may then be left to DuckDB, and no load may take the reserve.
func TestFillingDiskUnderWriters(t *testing.T) {
	parallelUnlessShort(t)
	testlake.OnSmallDisk(t, smallDisk, func(disk *testlake.Disk) {
		dir := filepath.Join(disk.Dir, "data")
		p := testlake.Spawn(t, dir)
		c := p.Connect()
		c.Do("CREATE TABLE bulk (s text) USING parquet; CREATE TABLE h (s text)")
		c.Do(loadBulk)
		var stop atomic.Bool
		var heapLoads, refusals atomic.Int64
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop.Store(true)
		for _, sql := range []string{loadBulk, "INSERT INTO h SELECT md5(g::text) FROM generate_series(1, 20000) g"} {
			writer := p.Connect()
			writers.Go(func() {
				for !stop.Load() {
					switch _, err := writer.Try(sql); {
					case testlake.Code(err) == "53100":
						refusals.Add(1)
					case err != nil:
						t.Errorf("%v\n%s", err, p.Log())
						stop.Store(true)
					case sql != loadBulk:
						heapLoads.Add(1)
					}
				}
			})
		}
		for range 2 {
			before := refusals.Load()
			testlake.Eventually(t, "the disk is full", func() bool { return refusals.Load() > before+10 || stop.Load() })
			c.Do("SELECT metastore.expire_snapshot(now(), 'bulk')")
			c.Do("SELECT metastore.delete_expired_files()")
		}
		stop.Store(true)
		writers.Wait()
		p.Kill()
		testlake.Spawn(t, dir).Connect().Want(fmt.Sprint(heapLoads.Load()*20000, "|0"), "SELECT count(*), metastore.verify() FROM h")
	})
}

// A limit on the size of files stands in for a disk that fills after it was looked at.
func TestCommitWithoutRoomIsRolledBack(t *testing.T) {
	parallelUnlessShort(t)
	l := testlake.New(t)
	p := testlake.Spawn(t, l.Dir)
	c := p.Connect()
	limit := func(bytes uint64) {
		testlake.Must(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n; CREATE TABLE gone USING parquet AS SELECT 1 AS n; CREATE TABLE h (n int PRIMARY KEY); INSERT INTO h VALUES (1)")
	c.Do("SELECT metastore.expire_snapshot(now(), 'gone')")
	const state = `SELECT (SELECT sum(n) FROM t), (SELECT sum(n) FROM h), (SELECT count(*) FROM pga_table),
		(SELECT count(*) FROM pga_files_scheduled_for_deletion), (SELECT max(snapshot_id) FROM pga_snapshot), metastore.verify()`
	for i, sql := range []string{
		"INSERT INTO t VALUES (2)", "INSERT INTO h VALUES (2)", "UPDATE h SET n = n + 10; UPDATE t SET n = n + 1", "CREATE TABLE more (n int) USING parquet",
		"SELECT metastore.expire_history(retain_last => 1)", "SELECT metastore.delete_expired_files()",
	} {
		before, files := c.Do(state), len(l.Files())
		log, err := os.Stat(filepath.Join(l.Dir, lake.CatalogFile+".wal"))
		testlake.Must(t, err)
		limit(uint64(log.Size()) + uint64(i)*10) // so that most leave a part of an entry
		c.Fails("53100", sql)
		c.Want(before, state)
		if len(l.Files()) != files {
			t.Fatalf("%s changed the files", sql)
		}
		limit(unix.RLIM_INFINITY)
		c.Do(sql)
	}
	after := c.Do(state)
	p.Kill()
	l.Start().Connect().Want(after, state)
}

// A scrub begins with a checkpoint, which would stop the server if it found no room.
func TestDiskFillsWhileAScrubWaits(t *testing.T) {
	parallelUnlessShort(t)
	testlake.OnSmallDisk(t, 128<<20, func(disk *testlake.Disk) {
		p := testlake.Spawn(t, filepath.Join(disk.Dir, "data"))
		open, scrubber, c := p.Connect(), p.Connect(), p.Connect()
		c.Do("CREATE TABLE h AS SELECT md5(n::text) FROM generate_series(1, 10000) n")
		open.Do("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM h")
		ended := make(chan error)
		go func() {
			_, err := scrubber.Try("SELECT metastore.scrub()")
			ended <- err
		}()
		testlake.Eventually(t, "the scrub has its draft", func() bool {
			drafts, _ := filepath.Glob(filepath.Join(disk.Dir, "data", "*.scrub"))
			return len(drafts) > 0
		})
		disk.Fill()
		open.Do("ROLLBACK")
		if err := <-ended; testlake.Code(err) != "53100" {
			t.Errorf("the scrub gave %v", err)
		}
		c.Want("10000", "SELECT count(*) FROM h")
	})
}
