package stress

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

var scrubKills = flag.Int("scrub-kills", 0, "run TestKilledErasure, which so many times kills a server that scrubs among writers")

// The subject is a bound, a partition value and a heap row. The server is killed after
// each step of its erasure, and within the scrub.
func TestKilledErasure(t *testing.T) {
	if *scrubKills == 0 {
		t.Skip("needs -scrub-kills")
	}
	parallelUnlessShort(t)
	const subject = "zq7marker"
	l := testlake.New(t)
	p := testlake.Spawn(t, l.Dir, "--log-level", "debug")
	c, log := p.Connect(), ""
	// Promise 11: what is not open is in no byte.
	check := func(open bool) {
		t.Helper()
		if traces := l.Traces(subject); !open && len(traces) > 0 || strings.Contains(log+p.Log(), subject) {
			t.Fatalf("the subject is in %q, or in the log:\n%s", traces, log+p.Log())
		}
	}
	isOpen := func() bool { return c.Int("SELECT count(*) FROM metastore.erasures WHERE state = 'completed'") < 3 }
	restart := func(open bool) {
		t.Helper()
		p.Kill()
		check(open)
		log += p.Log()
		p = testlake.Spawn(t, l.Dir, "--log-level", "debug")
		c = p.Connect()
		check(isOpen())
		c.Want("ann|ann|ann", "SELECT * FROM people, visits, orders")
	}
	c.Do(`SELECT metastore.set_option('compression', 'uncompressed');
		CREATE TABLE people (email text PRIMARY KEY); INSERT INTO people VALUES ('ann'), ('%s');
		CREATE TABLE visits USING parquet WITH (partition_by = 'email') AS TABLE people; CREATE TABLE orders USING parquet AS TABLE people;
		CREATE TABLE counted (id serial PRIMARY KEY); SELECT metastore.create_tag('audit', 'visits')`, subject)
	for _, step := range []string{"erase_subject('email', '" + subject + "')", "drop_tag('audit'), metastore.delete_expired_files()"} {
		c.Do("SELECT metastore." + step)
		restart(true)
	}

	catalog, replaced := filepath.Join(l.Dir, "catalog.duckdb"), 0
	for round := range *scrubKills {
		before, err := os.Stat(catalog)
		testlake.Must(t, err)
		writer, rows, acknowledged := p.Connect(), c.Int("SELECT count(*) FROM counted"), make(chan int64)
		go func() {
			for {
				if _, err := writer.Try("INSERT INTO counted DEFAULT VALUES"); err != nil {
					acknowledged <- rows
					return
				}
				rows++
			}
		}()
		scrubbed := make(chan struct{})
		go func() {
			defer close(scrubbed)
			_, _ = c.Try("SELECT metastore.scrub()") // it may not be answered
		}()
		// In turn while the draft is written, and when it has just taken the catalog's place.
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
			now, err := os.Stat(catalog)
			testlake.Must(t, err)
			if _, err := os.Stat(catalog + ".scrub.wal"); !os.SameFile(before, now) || round%2 == 0 && err == nil {
				break
			}
		}
		time.Sleep(time.Duration(round/2%20) * 500 * time.Microsecond)
		p.Kill()
		<-scrubbed
		least := <-acknowledged
		if now, err := os.Stat(catalog); err == nil && !os.SameFile(before, now) {
			replaced++
		}
		restart(true)
		c.Want("t", "SELECT count(*) BETWEEN %d AND %[1]d + 1 FROM counted", least)
		if drafts, _ := filepath.Glob(catalog + ".scrub*"); len(drafts) > 0 {
			t.Fatalf("a start has left %q", drafts)
		}
	}
	t.Logf("%d of %d kills came after the draft had taken the catalog's place", replaced, *scrubKills)

	c.Do("SELECT metastore.scrub()")
	if isOpen() {
		t.Fatal(c.Do("TABLE metastore.erasures"))
	}
	check(false)
	restart(false)
	c.Want("", "SELECT * FROM metastore.verify(checksums => true)")
}
