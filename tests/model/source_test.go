package model

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// source is a user's file that a table has had.
type source struct {
	content string
	loaded  snapshot
	// forgotten is zero while it is remembered. If an expiry forgot it, expiredBy is its serial.
	forgotten snapshot
	expiredBy int
}

// remembered returns the contents of the files that skip_loaded passes over.
func (t *table) remembered() (contents []string) {
	for _, s := range t.sources {
		if s.forgotten == 0 {
			contents = append(contents, s.content)
		}
	}
	return contents
}

func (l *lake) forget(t *table, expiredBy int, chosen func(source) bool) {
	for i, s := range t.sources {
		if s.forgotten == 0 && chosen(s) {
			t.sources[i].forgotten, t.sources[i].expiredBy = l.next, expiredBy
		}
	}
}

func (t *table) rememberAgain(chosen func(source) bool) {
	for i, s := range t.sources {
		if chosen(s) {
			t.sources[i].forgotten, t.sources[i].expiredBy = 0, 0
		}
	}
}

func (l *lake) followSources(t *table, c change) {
	l.forget(t, 0, func(s source) bool { return slices.Contains(c.forgets, s.content) })
	for _, content := range c.sources {
		t.sources = append(t.sources, source{content: content, loaded: l.next})
	}
}

func (l *lake) sourceProbe() probe {
	p := probe{sql: "SELECT table_id, digest, snapshot_id FROM pga_source WHERE end_snapshot IS NULL"}
	for _, t := range l.tables {
		for _, s := range t.sources {
			if s.forgotten == 0 {
				p.rows = append(p.rows, fmt.Sprintf("%s|%x|%d", t.id, sha256.Sum256([]byte(s.content)), s.loaded))
			}
		}
	}
	return p
}

// addFilesAgain offers a table a file that it remembers, whatever has become of its rows.
func (m *machine) addFilesAgain(t *table) {
	if len(t.remembered()) == 0 || m.actor.block != nil {
		m.addFiles(t)
		return
	}
	sql := fmt.Sprintf("SELECT metastore.add_files('%s', '%s', skip_loaded => true)", t.name, m.server.Write("again.parquet", pick(m, t.remembered()...)))
	m.execute(statement{sql: sql, onRows: true, apply: func(*lake) result { return count(0, "") }})
}
