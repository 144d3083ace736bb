package stress

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// call is a system call that succeeded, with the lines of the trace on which it
// began and ended.
type call struct {
	text         string
	began, ended int
}

type trace struct {
	t     *testing.T
	calls []call
}

// traced returns the system calls that a server makes during a statement.
func traced(t *testing.T, p *testlake.Process, c *testlake.Conn, statement string) trace {
	path := filepath.Join(t.TempDir(), "trace")
	strace := exec.Command(testlake.Program(t, "strace"), "-q", "-f", "-y", "-s", "65536", "-o", path, "-p", strconv.Itoa(p.Process.Pid),
		"-e", "trace=write,pwrite64,fsync,fdatasync,renameat2,unlinkat")
	strace.Stderr = t.Output()
	testlake.Must(t, strace.Start())
	defer func() {
		_ = strace.Process.Signal(os.Interrupt)
		_ = strace.Wait() // it ends by that signal
	}()
	var text string
	mark := func(word string) {
		testlake.Eventually(t, "strace sees the "+word, func() bool {
			c.Do("SELECT 'the %s'", word)
			content, _ := os.ReadFile(path) // it may not be there yet
			text = string(content)
			return strings.Contains(text, "the "+word)
		})
	}
	mark("beginning")
	c.Do(statement)
	mark("end")

	tr, unfinished := trace{t: t}, map[string]call{}
	for i, line := range strings.Split(text, "\n") {
		thread, rest, _ := strings.Cut(line, " ")
		c := call{text: strings.TrimSpace(rest), began: i, ended: i}
		if head, ok := strings.CutSuffix(c.text, " <unfinished ...>"); ok {
			unfinished[thread] = call{text: head, began: i}
			continue
		}
		if _, tail, ok := strings.Cut(c.text, " resumed>"); ok {
			c.text, c.began = unfinished[thread].text+tail, unfinished[thread].began
		}
		if !strings.Contains(c.text, "= -1 E") {
			tr.calls = append(tr.calls, c)
		}
	}
	return tr
}

// all returns the calls that match a pattern, of which there must be some.
func (tr trace) all(pattern string) []call {
	tr.t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	found := slices.DeleteFunc(slices.Clone(tr.calls), func(c call) bool { return !matches(c.text) })
	if len(found) == 0 {
		tr.t.Fatalf("no call matches %s in\n%v", pattern, tr)
	}
	return found
}

// between checks that a call begins after one has ended, and ends before another begins.
func (tr trace) between(earlier call, pattern string, later call) {
	tr.t.Helper()
	if !slices.ContainsFunc(tr.all(pattern), func(c call) bool { return earlier.ended < c.began && c.ended < later.began }) {
		tr.t.Fatalf("no call matches %s between lines %d and %d of\n%v", pattern, earlier.ended, later.began, tr)
	}
}

func (tr trace) String() string {
	var text strings.Builder
	for _, c := range tr.calls {
		fmt.Fprintf(&text, "%d-%d %.250s\n", c.began, c.ended, c.text)
	}
	return text.String()
}

func syncOf(path string) string  { return `^f(data)?sync\(\d+<` + regexp.QuoteMeta(path) + `>` }
func writeTo(path string) string { return `^p?write(64)?\(\d+<` + regexp.QuoteMeta(path) + `>` }

func last(calls []call) call { return calls[len(calls)-1] }

// A kill leaves the kernel's cache whole, so only the order of syncs can show
// what a power cut would leave.
func TestOrderOfSyncs(t *testing.T) {
	parallelUnlessShort(t)
	l := testlake.New(t)
	p := testlake.Spawn(t, l.Dir)
	c := p.Connect()
	c.Do("CREATE TABLE t (part int, n int) USING parquet WITH (partition_by = 'part')")
	log, root := filepath.Join(l.Dir, "catalog.duckdb.wal"), filepath.Join(l.Dir, "storage")

	load := traced(t, p, c, "INSERT INTO t SELECT n % 3, n FROM generate_series(1, 30) n")
	files, commit := l.Files(), load.all(writeTo(log))
	if len(files) != 3 {
		t.Fatalf("the load made %q", files)
	}
	for _, file := range files {
		rename := load.all(`^renameat2\(.*` + filepath.Base(file))[0]
		draft := strings.Split(rename.text, `"`)[1]
		load.between(last(load.all(writeTo(draft))), syncOf(draft), rename)
		for dir := filepath.Dir(file); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
			load.between(rename, syncOf(dir), commit[0])
		}
	}
	load.between(last(commit), syncOf(log), load.all(`INSERT 0 30`)[0])

	c.Do("SELECT metastore.expire_snapshot(now())")
	sweep := traced(t, p, c, "CALL metastore.delete_expired_files()")
	unlinks, journal := sweep.all(`^unlinkat\(.*\.parquet"`), sweep.all(writeTo(log))
	outcomes := slices.IndexFunc(journal, func(c call) bool { return c.ended > unlinks[0].began })
	if len(unlinks) != len(files) || outcomes < 1 {
		t.Fatalf("want a commit, an unlink for each file, and a commit, but got\n%v", sweep)
	}
	for _, file := range files {
		unlink := sweep.all(`^unlinkat\(.*` + filepath.Base(file))[0]
		sweep.between(journal[outcomes-1], syncOf(log), unlink)
		sweep.between(unlink, syncOf(filepath.Dir(file)), journal[outcomes])
	}
	sweep.between(last(journal), syncOf(log), sweep.all(`^write\(\d+<(socket|TCP).*deleted`)[0])
	// The log names each new state in plain text.
	sweep.between(call{}, writeTo(log)+`.*inflight`, unlinks[0])
	sweep.between(last(unlinks), writeTo(log)+`.*completed`, last(sweep.all(syncOf(log))))
}

// The engine makes its log anew after each checkpoint.
func TestNewLogIsSyncedIntoItsFolder(t *testing.T) {
	parallelUnlessShort(t)
	l := testlake.New(t)
	p := testlake.Spawn(t, l.Dir)
	c, log := p.Connect(), filepath.Join(l.Dir, "catalog.duckdb.wal")
	c.Do("CREATE TABLE h (n int); CREATE TABLE large (s text); CREATE TABLE t USING parquet AS SELECT 1 AS n")
	testlake.Eventually(t, "commits leave the unchanged folder alone", func() bool {
		return !regexp.MustCompile(`(?m)^\S+ ` + syncOf(l.Dir)[1:]).MatchString(traced(t, p, c, "INSERT INTO h VALUES (1)").String())
	})
	// A sweep ends by folding a log of this size into the catalog.
	c.Do("INSERT INTO large SELECT repeat(md5(n::text), 10) FROM generate_series(1, 5000) n")
	c.Do("SELECT metastore.expire_snapshot(now())")
	c.Do("SELECT metastore.delete_expired_files()")
	testlake.Eventually(t, "the old log is gone", func() bool {
		_, err := os.Stat(log)
		return err != nil
	})
	insert := traced(t, p, c, "INSERT INTO h VALUES (1)")
	insert.between(insert.all(writeTo(log))[0], syncOf(l.Dir), insert.all(`INSERT 0 1`)[0])
}
