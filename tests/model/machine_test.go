// Package model compares a real server with a small model of its contract, and
// fails each of its storage calls in turn.
package model

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/dredge/dredge/tests/testlake"
)

var (
	leastSteps = flag.Int("steps", 100, "start new sequences until this many steps have been taken; a fifth of it with -short")
	readEvery  = flag.Int("read-every", 1, "read every version and statistic at each nth step; results and files are checked at each")
)

func TestMain(m *testing.M) {
	// The run is always the same unless flags say otherwise, and -steps ends it.
	for name, value := range map[string]string{"seed": "1", "checks": "10000", "steps": "60", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func TestServerFollowsTheModel(t *testing.T) {
	t.Parallel()
	wanted, steps, failed := *leastSteps, 0, false
	if testing.Short() {
		wanted /= 5
	}
	defer func() { t.Logf("took %d steps", steps) }()
	rapid.Check(t, func(r *rapid.T) {
		// After a failure, rapid repeats and shrinks it, and those steps do not count.
		replaying := failed
		if !replaying && steps >= wanted {
			return
		}
		failed = true
		m := start(attempt{t, r})
		r.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
			if !replaying {
				steps++
			}
			m.step()
		}})
		m.finish()
		failed = replaying
	})
}

// attempt is a testing.TB that fails and cleans up with one of rapid's attempts.
type attempt struct {
	testing.TB
	r *rapid.T
}

func (a attempt) Cleanup(f func())                  { a.r.Cleanup(f) }
func (a attempt) Errorf(format string, args ...any) { a.r.Errorf(format, args...) }
func (a attempt) Fatal(args ...any)                 { a.r.Fatal(args...) }
func (a attempt) Fatalf(format string, args ...any) { a.r.Fatalf(format, args...) }

func (a attempt) TempDir() string {
	dir, err := os.MkdirTemp("", "dredge-model-")
	testlake.Must(a, err)
	a.Cleanup(func() { testlake.Must(a, os.RemoveAll(dir)) })
	return dir
}

// machine takes each step on both the server and the model.
type machine struct {
	attempt
	server *testlake.Lake
	conn   *testlake.Conn
	// lake is what conn sees. While it has a transaction open, committed is what
	// others see.
	lake, committed *lake
	readers         [2]reader
	rowIDs, names   int
}

// auditHours is short, so that sweeps forget operations and versions.
const auditHours = 30

// instant is far in the future, so that every file that the server writes is
// old enough to be an orphan.
func (h hour) instant() time.Time { return time.Date(2100, 1, 1, int(h), 0, 0, 0, time.UTC) }

func (h hour) String() string { return h.instant().Format("'2006-01-02 15:04:05'") }

func start(a attempt) *machine {
	const firstHour = 100 // so that no time in the recent past is zero
	m := &machine{attempt: a, server: testlake.New(a)}
	m.server.SetClock(hour(firstHour).instant())
	m.conn = m.server.Start().Connect()
	m.conn.Do("SELECT metastore.set_option('audit_older_than', '%d hours')", auditHours)
	m.lake = &lake{
		now: firstHour, next: snapshot(m.conn.Int("SELECT max(snapshot_id) + 1 FROM pga_snapshot")),
		times: map[snapshot]hour{}, lakeOptions: options{}, schemaOptions: options{},
	}
	for range m.below(8) {
		m.setOption()
	}
	return m
}

func (m *machine) step() {
	m.lake.now++
	m.server.SetClock(m.lake.now.instant())
	m.chooseStep()()
	if m.checkFiles(); int(m.lake.now)%*readEvery == 0 {
		m.checkContents(m.conn, m.lake)
	}
}

// finish ends the transaction and the readers, and sweeps all that it can.
func (m *machine) finish() {
	if m.committed != nil {
		m.commit()
	}
	for i := range m.readers {
		m.closeReader(&m.readers[i])
	}
	m.checkContents(m.conn, m.lake)
	m.verify()
	m.expireHistoryOf("", history{retainLast: 1}, ", retain_last => 1")
	m.sweepOf("delete_expired_files(", "", m.lake.now+1)
	m.checkFiles()
}

// uniform has none of rapid's liking for small numbers, which would leave the
// later of some choices nearly untried.
var uniform = rapid.Custom(func(r *rapid.T) (n int) {
	for range 12 {
		if n *= 2; rapid.Bool().Draw(r, "bit") {
			n++
		}
	}
	return n
})

func (m *machine) below(n int) int { return uniform.Draw(m.r, "n") * n >> 12 }

func (m *machine) oneIn(n int) bool { return m.below(n) == n-1 }

func pick[T any](m *machine, choices ...T) T { return choices[m.below(len(choices))] }

// result is what the model expects of a statement: its rows in any order, or a failure.
type result struct {
	rows    []string
	failure sqlstate
}

func count(n int, failure sqlstate) result { return result{[]string{strconv.Itoa(n)}, failure} }

var folders = regexp.MustCompile(`(?m)^/[^|]*/`)

// expect runs a statement. A path at the start of a row loses its folders.
func (m *machine) expect(c *testlake.Conn, sql string, want result) {
	m.r.Logf("%s: %s", m.lake.now, sql)
	got, err := c.Try(sql)
	if code := sqlstate(testlake.Code(err)); code != want.failure || err != nil && code == "" {
		m.Fatalf("%s\n got %q and error %v\nwant %q and SQLSTATE %q", sql, got, err, want.rows, want.failure)
	}
	if err == nil {
		m.same(sql, strings.FieldsFunc(folders.ReplaceAllString(got, ""), func(r rune) bool { return r == '\n' }), want.rows)
	}
}

func (m *machine) same(what string, got, want []string) {
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		m.Fatalf("%s\n got %q\nwant %q", what, got, want)
	}
}

// change applies a change to a copy of the model, has the server make it too, and
// keeps the copy unless the change is to fail. A failure ends the transaction.
func (m *machine) change(apply func(*lake) result, send func(want result)) {
	after := m.lake.clone()
	after.readers = m.pins()
	want := apply(after)
	send(want)
	if want.failure != "" {
		if m.committed != nil {
			m.rollback()
		}
		return
	}
	for _, t := range after.tables {
		after.requeue(t)
	}
	if m.lake = after; m.committed == nil {
		m.lake.commit()
	}
}

// run is change for a plain statement.
func (m *machine) run(sql string, apply func(*lake) result) {
	m.change(apply, func(want result) { m.expect(m.conn, sql, want) })
}

// call is run for a function that has a dry run, which sometimes comes before
// the real run, and sometimes in its place. The call lacks its last parenthesis.
func (m *machine) call(columns, call string, apply func(*lake) result) {
	sql := strings.Replace(fmt.Sprintf("SELECT %s FROM metastore.%s", columns, call), "(, ", "(", 1)
	if m.oneIn(4) {
		copied := m.lake.clone()
		copied.readers = m.pins()
		want := apply(copied)
		m.expect(m.conn, strings.Replace(sql+", dry_run => true)", "(, ", "(", 1), want)
		if want.failure != "" && m.committed != nil {
			m.rollback()
			return
		}
		if m.oneIn(2) {
			return
		}
	}
	status := "deleted"
	if m.committed != nil {
		status = "pending"
	}
	m.run(sql+")", func(l *lake) result {
		want := apply(l)
		for i := range want.rows {
			want.rows[i] = strings.Replace(want.rows[i], due, status, 1)
		}
		return want
	})
}

func (m *machine) begin() {
	m.expect(m.conn, pick(m, "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"), result{})
	m.committed = m.lake.clone()
}

func (m *machine) commit() {
	m.expect(m.conn, "COMMIT", result{})
	m.lake.readers, m.committed = m.pins(), nil
	m.lake.commit()
}

func (m *machine) rollback() {
	m.expect(m.conn, "ROLLBACK", result{})
	m.committed.now = m.lake.now
	m.lake, m.committed = m.committed, nil
}

// restart stops the server under its clients.
func (m *machine) restart() {
	m.r.Log("restart")
	m.server.Start()
	for i, r := range m.readers {
		if m.readers[i] = (reader{}); r.conn != nil {
			_ = r.conn.Close(context.Background())
		}
	}
	if m.conn = m.server.Connect(); m.committed != nil {
		m.rollback()
	}
}
