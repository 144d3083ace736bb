package model

import (
	"fmt"

	"github.com/dredge/dredge/tests/testlake"
)

// reader is another connection, with an open cursor or a frozen view.
type reader struct {
	conn *testlake.Conn
	// view is the lake as it was when the reader began, or nil if it is idle.
	view  *lake
	heaps heaps
	// folder is that of the table that its cursor scans.
	folder string
	// cursor is the rows that its cursor has yet to give, or nil if it has none.
	cursor []string
}

// pins returns the readers, and the repeatable transactions other than the actor's.
func (m *machine) pins() (pins []pin) {
	for _, r := range m.readers {
		if r.view != nil {
			pins = append(pins, pin{r.view.commits, r.folder})
		}
	}
	for _, s := range m.sessions {
		if s != m.actor && s.block != nil && s.block.fixed != nil {
			pins = append(pins, pin{commits: s.block.fixed.commits})
		}
	}
	return pins
}

// moveReader moves one reader on: it begins, reads or ends.
func (m *machine) moveReader() {
	switch r := &m.readers[m.below(len(m.readers))]; {
	case r.view == nil:
		m.openReader(r)
	case r.cursor == nil && m.oneIn(4):
		m.checkView(r)
	default:
		m.closeReader(r)
	}
}

func (m *machine) openReader(r *reader) {
	if r.conn == nil {
		r.conn = m.server.Connect()
	}
	r.view, r.heaps = m.committed.clone(), m.heaps
	if t := r.view.named("public." + pick(m, tableNames...)); t != nil && m.oneIn(2) {
		if v := t.at(m.recentSnapshot(r.view)); v != nil && r.view.readable(t, v) && len(v.files) > 0 {
			r.cursor, r.folder = v.lines(), t.folder
			declare := pick(m, "BEGIN; DECLARE c CURSOR", "DECLARE c CURSOR WITH HOLD")
			m.expect(r.conn, fmt.Sprintf("%s FOR SELECT * FROM metastore.table_at('%s', %d)", declare, t.name, v.id), result{})
			return
		}
	}
	m.expect(r.conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM pga_tag LIMIT 0", result{})
}

func (m *machine) checkView(r *reader) {
	r.view.now = m.committed.now
	m.check(r.conn, append(r.view.probes(true), r.heaps.probe()))
}

func (m *machine) closeReader(r *reader) {
	switch {
	case r.view == nil:
		return
	case r.cursor == nil:
		m.checkView(r)
	default:
		m.expect(r.conn, "FETCH ALL FROM c", result{rows: r.cursor})
	}
	m.expect(r.conn, "CLOSE ALL; COMMIT", result{})
	*r = reader{conn: r.conn}
}

// peek shows that the work of open transactions is not taken for orphans.
func (m *machine) peek() {
	view := m.committed.clone()
	m.expect(m.observer, "SELECT "+fileColumns+" FROM metastore.remove_orphan_files(older_than => '0 seconds', force => true, dry_run => true)",
		fileRows(view.removeOrphans(orphanSearch{olderThan: view.now})))
}

// travel reads a table at a snapshot or a time, where it may not be readable.
func (m *machine) travel() {
	t, id := m.lake.named(m.anyTable()), m.recentSnapshot(m.lake)
	if t == nil || t.at(id) == nil {
		return
	}
	at, v := fmt.Sprint(id), t.at(id)
	want := result{rows: v.lines()}
	if !m.lake.readable(t, v) {
		want.failure = tooOld
	} else if committed, ok := m.lake.times[id]; ok && m.oneIn(2) {
		at = fmt.Sprint("at_time => ", committed)
	}
	m.execute(statement{sql: fmt.Sprintf("SELECT * FROM metastore.table_at('%s', %s)", t.name, at), apply: func(*lake) result { return want }})
}
