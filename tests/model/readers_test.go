package model

import (
	"fmt"

	"github.com/dredge/dredge/tests/testlake"
)

// reader is another connection, with an open cursor or a frozen view.
type reader struct {
	conn *testlake.Conn
	// view is the lake as it was when the reader began, or nil if it is idle.
	view *lake
	// cursor is the rows that its cursor has yet to give, or nil if it has none.
	cursor []string
}

func (m *machine) pins() (commits []int) {
	for _, r := range m.readers {
		if r.view != nil {
			commits = append(commits, r.view.commits)
		}
	}
	return commits
}

// published returns a copy of what other connections see.
func (m *machine) published() *lake {
	view := m.lake
	if m.committed != nil {
		view = m.committed
	}
	view = view.clone()
	view.now = m.lake.now
	return view
}

// read moves one reader on: it begins, reads or ends.
func (m *machine) read() {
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
	r.view = m.published()
	if t := r.view.named(pick(m, tableNames...)); t != nil && m.oneIn(2) {
		if v := t.at(m.recentSnapshot(r.view)); v != nil && r.view.readable(t, v) && len(v.files) > 0 {
			r.cursor = v.lines()
			declare := pick(m, "BEGIN; DECLARE c CURSOR", "DECLARE c CURSOR WITH HOLD")
			m.expect(r.conn, fmt.Sprintf("%s FOR SELECT * FROM metastore.table_at('%s', %d)", declare, t.name, v.id), result{})
			return
		}
	}
	m.expect(r.conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM pga_tag LIMIT 0", result{})
}

func (m *machine) checkView(r *reader) {
	r.view.now = m.lake.now
	m.checkContents(r.conn, r.view)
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
	r.view, r.cursor = nil, nil
}

// peek shows that the open transaction's work is neither seen from outside nor
// taken for orphans.
func (m *machine) peek() {
	c, view := m.server.Connect(), m.published()
	defer c.Close(m.r.Context())
	m.checkContents(c, view)
	m.expect(c, "SELECT "+fileColumns+" FROM metastore.remove_orphan_files(older_than => '0 seconds', force => true, dry_run => true)",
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
	m.run(fmt.Sprintf("SELECT * FROM metastore.table_at('%s', %s)", t.name, at), func(*lake) result { return want })
}
