package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dredge/dredge/tests/testlake"
)

// peerColumns is those of events, as both lakes read them.
const peerColumns = `(id bigint, "at" timestamptz, day date, account integer, kind text, amount numeric(12,2), score double precision, paid boolean)`

// event is a row of events, by its id.
type event int

func (e event) at() time.Time { return time.Date(2025, 1, 1, 0, 0, int(e), 0, time.UTC) }

// values returns it as a driver is given it.
func (e event) values() []any {
	n := int(e)
	return []any{int64(n), e.at(), e.at().Truncate(24 * time.Hour), int32(n % 1000), "kind " + strconv.Itoa(n%100), float64(n%4000) / 4, float64(n) / 2, n%2 == 0}
}

// text returns its values in a format that quotes some of them.
func (e event) text(format string) string {
	v := e.values()
	v[1], v[2] = e.at().Format("2006-01-02 15:04:05-07"), e.at().Format(time.DateOnly)
	return fmt.Sprintf(format, v...)
}

const (
	asValues = "(%d, '%s', '%s', %d, '%s', %.2f, %.1f, %t)"
	asCSV    = "%d,%s,%s,%d,%s,%.2f,%.1f,%t\n"
)

func eventsText(format, between string, first, count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = event(first + i).text(format)
	}
	return strings.Join(rows, between)
}

func insertValues(first, count int) string {
	return "INSERT INTO events VALUES " + eventsText(asValues, ", ", first, count)
}

func insertParams(count int) string {
	rows := make([]string, count)
	for i := range rows {
		n := 8 * i
		rows[i] = fmt.Sprintf("($%d, $%d, $%d, $%d, $%d, $%d, $%d, $%d)", n+1, n+2, n+3, n+4, n+5, n+6, n+7, n+8)
	}
	return "INSERT INTO events VALUES " + strings.Join(rows, ", ")
}

// sending makes ready, outside the timing, a commit of some events.
type sending func(first, count int) func(context.Context, *testlake.Conn) error

func byValues(first, count int) func(context.Context, *testlake.Conn) error {
	sql := insertValues(first, count)
	return func(_ context.Context, c *testlake.Conn) error {
		_, err := c.Try(sql)
		return err
	}
}

func byParams(first, count int) func(context.Context, *testlake.Conn) error {
	sql, args := insertParams(count), []any{}
	for i := range count {
		args = append(args, event(first+i).values()...)
	}
	return func(ctx context.Context, c *testlake.Conn) error {
		_, err := c.Exec(ctx, sql, args...)
		return err
	}
}

func byBatch(first, count int) func(context.Context, *testlake.Conn) error {
	sql, batch := insertParams(1), &pgx.Batch{}
	for i := range count {
		batch.Queue(sql, event(first+i).values()...)
	}
	return func(ctx context.Context, c *testlake.Conn) error { return c.SendBatch(ctx, batch).Close() }
}

func byCopy(first, count int) func(context.Context, *testlake.Conn) error {
	data := eventsText(asCSV, "", first, count)
	return func(ctx context.Context, c *testlake.Conn) error {
		_, err := c.PgConn().CopyFrom(ctx, strings.NewReader(data), "COPY events FROM STDIN CSV")
		return err
	}
}

// commitWorkload is commits of some rows each, by some writers. DuckLake always has
// one writer, and the text of INSERT … VALUES, which is its quickest way.
type commitWorkload struct {
	name          string
	send          sending
	rows, writers int
	ratio         float64
}

var commitWorkloads = []commitWorkload{
	{"commit_values", byValues, 1, 1, 0.75},
	{"commit_params", byParams, 1, 1, 0.75},
	{"commit_copy", byCopy, 1, 1, 0.75},
	{"commit_values", byValues, 100, 1, 0.5},
	{"commit_params", byParams, 100, 1, 0.5},
	{"commit_batch", byBatch, 100, 1, 0.5},
	{"commit_copy", byCopy, 100, 1, 0.5},
	{"commit_16_writers", byValues, 1, 16, 0.125},
}

// writers is some connections that load events with one id after another.
type writers struct {
	conns []*testlake.Conn
	next  int
}

func newWriters(server *testlake.Process, count int) *writers {
	w := &writers{conns: make([]*testlake.Conn, count)}
	for i := range w.conns {
		w.conns[i] = server.Connect()
	}
	w.conns[0].Do("CREATE TABLE events " + peerColumns + " USING parquet")
	return w
}

// commit returns how long some commits take, on the first few connections.
func (w *writers) commit(t testing.TB, send sending, rows, commits, conns int) time.Duration {
	ready := make([]func(context.Context, *testlake.Conn) error, commits)
	for i := range ready {
		ready[i] = send(w.next, rows)
		w.next += rows
	}
	return timed(func() {
		testlake.Must(t, inParallel(conns, commits, func(i int) error { return ready[i](t.Context(), w.conns[i%conns]) }))
	})
}

// run gives the mean time of a commit. The lakes take turns, so that both meet the
// same noise, and the first turn is not counted.
func (w commitWorkload) run(t testing.TB, turns, perTurn int) sample {
	peer, server := startDuckLake(t), testlake.Spawn(t, t.TempDir())
	defer server.Kill()
	peer.run("CREATE TABLE events " + peerColumns)
	ours := newWriters(server, w.writers)
	var work, baseline time.Duration
	for turn := range turns + 1 {
		statements := make([]string, perTurn)
		for i := range statements {
			statements[i] = insertValues((turn*perTurn+i)*w.rows, w.rows)
		}
		theirs, _ := peer.run(statements...)
		elapsed := ours.commit(t, w.send, w.rows, perTurn*w.writers, w.writers)
		if turn > 0 {
			work, baseline = work+elapsed/time.Duration(w.writers), baseline+theirs
		}
	}
	peak := peakMB(server)
	ours.conns[0].Want(fmt.Sprintf("%d|%d", ours.next, ours.next*(ours.next-1)/2), "SELECT count(*), sum(id) FROM events")
	peer.want(strconv.Itoa(ours.next/w.writers), "SELECT count(*) FROM events")
	commits := time.Duration(turns * perTurn)
	return sample{took(work / commits), took(baseline / commits), peak}
}
