package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/tests/testlake"
)

// session is a connection that writes. Only one statement runs at a time, so any
// wait for a lock would last for ever, and ends in 55P03.
type session struct {
	name string
	conn *testlake.Conn
	// block is nil outside a transaction.
	block *block
}

func (m *machine) connect() {
	m.observer, m.guest, m.sessions = m.server.Connect(), m.server.ConnectAs("guest"), nil
	for _, name := range []string{"A", "B", "C"} {
		s := &session{name: name, conn: m.server.Connect()}
		s.conn.Do("SET lock_timeout = '1ms'")
		m.sessions = append(m.sessions, s)
	}
	m.actAs(m.sessions[0])
}

func (m *machine) actAs(s *session) {
	m.actor = s
	m.lake, _ = m.view(m.block())
}

// block returns the actor's transaction, or a new one for a lone statement.
func (m *machine) block() *block {
	if m.actor.block == nil {
		return &block{}
	}
	return m.actor.block
}

// writer returns the session that has the writer lock, or nil.
func (m *machine) writer() *session {
	for _, s := range m.sessions {
		if s.block != nil && s.block.isWriter() {
			return s
		}
	}
	return nil
}

// latest returns the lake that the last change under the writer lock went to.
func (m *machine) latest() *lake {
	if s := m.writer(); s != nil {
		return s.block.locked
	}
	return m.committed
}

// enter returns the transaction of a statement that reads or writes, which fixes a repeatable one's view.
func (m *machine) enter() *block {
	b := m.block()
	switch {
	case b.repeatable && b.fixed == nil:
		b.fixed, b.heapViews = m.committed.clone(), []heaps{m.heaps}
	case !b.repeatable && !b.isWriter() && len(b.heap.locks) == 0:
		b.heapViews = nil
		m.heapViewMayMove(b)
	}
	return b
}

// execute has both the actor and the model run a statement, and reports whether it succeeded.
func (m *machine) execute(s statement) bool {
	b := m.enter()
	after, v := m.predict(b, s)
	m.heapViewMayMove(b)
	b.unsettled = b.unsettled || s.writer
	return m.conclude(b, s.sql, s.input, after, v)
}

// conclude sends a statement, and keeps its work unless it fails.
func (m *machine) conclude(b *block, sql, input string, after work, v verdict) bool {
	lone := m.actor.block == nil
	if lone {
		m.judgeCommit(after, &v)
	}
	if failure := m.send(m.actor.conn, sql, input, v); failure != "" {
		m.failed()
		return false
	}
	b.work = after
	if lone {
		m.keep(after)
	}
	return true
}

// failed follows an error. Without a savepoint, a transaction lets go of everything at
// once. With one, nothing says how much of the failed statement's locks and files it
// has until it goes back, so it does that before anyone else moves.
func (m *machine) failed() {
	switch b := m.actor.block; {
	case b == nil:
	case len(b.savepoints) == 0:
		m.actor.block = &block{failed: true}
	default:
		b.failed = true
		m.recover()
	}
}

// recover takes a transaction out of its failure.
func (m *machine) recover() {
	if m.oneIn(4) {
		m.expect(m.actor.conn, pick(m, "SELECT 1", "SAVEPOINT p", "DELETE FROM keep"), result{failure: aborted})
	}
	if len(m.actor.block.savepoints) > 0 && !m.oneIn(8) {
		m.rollbackTo()
		return
	}
	m.expect(m.actor.conn, pick(m, "ROLLBACK", "COMMIT"), result{})
	m.actor.block = nil
}

// run executes a statement that takes the writer lock.
func (m *machine) run(sql string, apply func(*lake) result) bool {
	return m.execute(statement{sql: sql, writer: true, apply: apply})
}

// call is run for a function that has a dry run, which sometimes comes before
// the real run, and sometimes in its place. The call lacks its last parenthesis.
func (m *machine) call(columns, call string, apply func(*lake) result) bool {
	return m.callAs(columns, call, statement{writer: true, apply: apply})
}

func (m *machine) callAs(columns, call string, s statement) bool {
	sql := strings.Replace(fmt.Sprintf("SELECT %s FROM metastore.%s", columns, call), "(, ", "(", 1)
	if m.oneIn(4) {
		dry := s
		dry.sql, dry.dryRun = strings.Replace(sql+", dry_run => true)", "(, ", "(", 1), true
		dry.writer = s.writer && len(m.block().pending) > 0
		if !m.execute(dry) || m.oneIn(2) {
			return false
		}
	}
	status, apply := "deleted", s.apply
	if m.actor.block != nil {
		status = "pending"
	}
	s.sql = sql + ")"
	s.apply = func(l *lake) result {
		want := apply(l)
		for i := range want.rows {
			want.rows[i] = strings.Replace(want.rows[i], due, status, 1)
		}
		return want
	}
	return m.execute(s)
}

func (m *machine) begin() {
	b, sql := &block{repeatable: m.oneIn(3)}, "BEGIN"
	if b.repeatable {
		sql += " ISOLATION LEVEL REPEATABLE READ"
	}
	m.expect(m.actor.conn, sql, result{})
	m.actor.block = b
}

func (m *machine) commit() {
	var v verdict
	w := m.actor.block.work
	m.judgeCommit(w, &v)
	failure := m.send(m.actor.conn, "COMMIT", "", v)
	m.actor.block = nil
	if failure == "" {
		m.keep(w)
	}
}

func (m *machine) rollback() {
	m.expect(m.actor.conn, "ROLLBACK", result{})
	m.actor.block = nil
}

// savepoint has few names, so that one often hides another.
func (m *machine) savepoint() {
	b, name := m.actor.block, pick(m, "p", "q", "r")
	m.expect(m.actor.conn, "SAVEPOINT "+name, result{})
	b.savepoints = append(b.savepoints, savepoint{name, b.work})
}

// someSavepoint returns the place of one that its name reaches.
func (m *machine) someSavepoint() int {
	points := m.actor.block.savepoints
	i := len(points) - 1
	for name := pick(m, points[i], pick(m, points...)).name; points[i].name != name; {
		i--
	}
	return i
}

func (m *machine) release() {
	b, i := m.actor.block, m.someSavepoint()
	m.expect(m.actor.conn, "RELEASE "+b.savepoints[i].name, result{})
	b.savepoints = b.savepoints[:i]
}

func (m *machine) rollbackTo() {
	b, i := m.actor.block, m.someSavepoint()
	point := b.savepoints[i]
	var v verdict
	v.allow(point.heap.clashes(m.heaps) || m.behind(b), overtaken)
	if failure := m.send(m.actor.conn, "ROLLBACK TO "+point.name, "", v); failure != "" {
		m.actor.block = &block{failed: true}
		return
	}
	b.work, b.savepoints, b.failed, b.unsettled = point.work, b.savepoints[:i+1], false, true
	m.heapViewMayMove(b)
	if m.oneIn(2) {
		m.readHeaps()
	}
}

// look reads a table as the actor sees it.
func (m *machine) look(t *table) {
	m.execute(statement{sql: "SELECT * FROM " + t.name, onRows: true, reads: t, apply: func(l *lake) result {
		return result{rows: l.named(t.name).current().lines()}
	}})
}

// lookAtCatalog reads the catalog's own rows, where a transaction's changes show only under the writer lock.
func (m *machine) lookAtCatalog() {
	i := m.below(len(m.lake.catalogProbes()))
	sql := strings.Replace(m.lake.catalogProbes()[i].sql, "SELECT path", "SELECT '/folder/' || path", 1)
	m.execute(statement{sql: sql, writer: len(m.block().pending) > 0, apply: func(l *lake) result {
		return result{rows: l.catalogProbes()[i].rows}
	}})
}

const divisionByZero sqlstate = "22012"

// failing is a query that the engine fails at its third row.
const failing = "SELECT n, 1 / (3 - n) FROM generate_series(1, 5) n"

// blunder runs a statement that the walk or the engine refuses, before it has done anything.
func (m *machine) blunder() {
	if m.oneIn(2) {
		m.execute(statement{sql: failing, onRows: true, apply: func(*lake) result { return result{failure: divisionByZero} }})
		return
	}
	b := m.enter()
	v := verdict{must: []sqlstate{noTable}}
	v.allow(b.heap.clashes(m.heaps), keyTaken)
	m.heapViewMayMove(b)
	if failure := m.send(m.actor.conn, "SELECT * FROM typo", "", v); failure == noTable && len(b.savepoints) > 0 {
		b.failed = true // and keeps what it has while others go on
	} else {
		m.failed()
	}
}

// failHalfWay runs a statement that fails when it has begun to change a table.
func (m *machine) failHalfWay(t *table) {
	s, failure := statement{holds: t}, noTable
	switch m.below(4) {
	case 0:
		s.sql, s.onRows, s.reads = "TRUNCATE "+t.name+", typo", true, t
	case 1:
		s.sql, s.writer = "DROP TABLE "+t.name+", typo", true
	case 2:
		s.sql, s.writer, failure = "ALTER TABLE "+t.name+" ADD extra int, DROP typo", true, "42703"
	default:
		s, failure = statement{sql: fmt.Sprintf("INSERT INTO %s (id, part, s) SELECT *, 'ed' FROM (%s) f", t.name, failing), onRows: true}, divisionByZero
	}
	s.apply = func(l *lake) result {
		if t := l.named(t.name); s.writer || s.holds != nil && len(t.current().files) > 0 {
			l.draft(t)
		}
		return result{failure: failure}
	}
	m.execute(s)
}

// restart stops the server under its clients.
func (m *machine) restart() {
	m.r.Log("restart")
	m.server.Start()
	conns := []*testlake.Conn{m.observer, m.guest, m.readers[0].conn, m.readers[1].conn}
	for _, s := range m.sessions {
		conns = append(conns, s.conn)
	}
	for _, c := range slices.DeleteFunc(conns, func(c *testlake.Conn) bool { return c == nil }) {
		_ = c.Close(m.r.Context())
	}
	clear(m.readers[:])
	m.connect()
}
