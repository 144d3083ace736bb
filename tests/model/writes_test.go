package model

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/tests/testlake"
)

// There are few names, so that a new table often takes that of a dropped one.
var tableNames, schemaNames = []string{"a", "b"}, []string{"public", "other"}

// live returns the table that has a name in either schema, or nil.
func (l *lake) live(baseName string) *table {
	for _, t := range l.tables {
		if t.dropped == 0 && t.baseName() == baseName {
			return t
		}
	}
	return nil
}

// onTable returns a step that takes a live table, or else makes one.
func (m *machine) onTable(step func(*table)) func() {
	return func() {
		name := tableNames[m.below(4)/3]
		if t := m.lake.live(name); t != nil {
			step(t)
		} else if !m.behind(m.block()) { // which could not read the new table's id
			m.create(name)
		}
	}
}

// onLive adapts a change of a live table that returns no rows.
func onLive(t *table, apply func(*lake, *table)) func(*lake) result {
	return func(l *lake) result {
		apply(l, l.named(t.name))
		return result{}
	}
}

// define runs a statement that alters or drops a table.
func (m *machine) define(t *table, sql string, apply func(*lake, *table)) {
	m.execute(statement{sql: sql, writer: true, holds: t, apply: onLive(t, apply)})
}

// rewrite runs an UPDATE or a DELETE. A lone one needs its table only if it changes it.
func (m *machine) rewrite(t *table, sql string, match func(row) bool, values map[int]string) {
	s := statement{sql: sql, onRows: true, reads: t, apply: onLive(t, func(l *lake, t *table) { l.rewrite(t, match, values) })}
	if m.actor.block != nil {
		s.holds = t
	}
	m.execute(s)
}

func (m *machine) create(baseName string) {
	name, by, with := pick(m, "public.", "public.", "other.")+baseName, m.partitioning(), ""
	if by != "" {
		with = fmt.Sprintf(" WITH (partition_by = '%s')", by)
	}
	if m.run(fmt.Sprintf("CREATE TABLE %s (id int, part int, x float8, s text, at timestamp) USING parquet%s", name, with), func(l *lake) result {
		l.create(name, by)
		return result{}
	}) {
		t := m.latest().named(name)
		t.id, t.folder, _ = strings.Cut(m.actor.conn.Do("SELECT table_id, path FROM pga_table WHERE table_name = '%s' AND end_snapshot IS NULL", baseName), "|")
	}
}

func (m *machine) value(key int) string {
	switch key {
	case partColumn:
		return pick(m, "0", "0", "1", "1", null)
	case floatColumn:
		return pick(m, "-1.5", "0.5", "2.5", "10.5", "NaN", null)
	case timeColumn:
		return pick(m, m.lake.now.text(), (m.lake.now - 12).text(), (m.lake.now - 30).text(), hour(60).text(), null)
	case textColumn:
		return pick(m, "ann", "bob", "cy", "di", null)
	}
	return pick(m, "7", "80", null)
}

func literal(value string) string {
	if value == null {
		return value
	}
	return "'" + value + "'"
}

func (m *machine) newRows(columns []column) []row {
	rows := make([]row, 1+m.below(3))
	for i := range rows {
		m.rowIDs++
		rows[i] = row{id: m.rowIDs, values: map[int]string{idColumn: strconv.Itoa(m.rowIDs)}}
		for _, c := range columns[1:] {
			rows[i].values[c.key] = m.value(c.key)
		}
	}
	return rows
}

func (m *machine) insert(t *table) {
	columns := t.current().columns
	rows, tuples := m.newRows(columns), []string{}
	for _, r := range rows {
		var values []string
		for _, c := range columns {
			values = append(values, literal(r.value(c)))
		}
		tuples = append(tuples, "("+strings.Join(values, ", ")+")")
	}
	m.execute(statement{
		sql: fmt.Sprintf("INSERT INTO %s VALUES %s", t.name, strings.Join(tuples, ", ")), onRows: true,
		apply: onLive(t, func(l *lake, t *table) { l.load(t, rows) }),
	})
}

func (m *machine) copyIn(t *table) {
	columns := t.current().columns
	rows := m.newRows(columns)
	text := strings.Join((&version{columns: columns, files: []*file{{rows: rows}}}).lines(), "\n") + "\n"
	sql := fmt.Sprintf("COPY %s FROM STDIN (DELIMITER '|', NULL '%s')", t.name, null)
	m.execute(statement{sql: sql, input: text, onRows: true, apply: onLive(t, func(l *lake, t *table) { l.load(t, rows) })})
}

// addFiles loads a file from another writer, which has only some of the columns.
func (m *machine) addFiles(t *table) {
	type foreign struct {
		Part int32 `parquet:"PART"`
		ID   int32 `parquet:"id"`
	}
	rows, written := m.newRows(t.current().columns), []foreign{}
	for _, r := range rows {
		for key := range r.values {
			r.values[key] = null
		}
		part := m.below(2)
		r.values[idColumn], r.values[partColumn] = strconv.Itoa(r.id), strconv.Itoa(part)
		written = append(written, foreign{int32(part), int32(r.id)})
	}
	source := filepath.Join(m.server.Root, "source.parquet")
	testlake.Must(m, parquet.WriteFile(source, written))
	content, err := os.ReadFile(source)
	testlake.Must(m, err)
	m.execute(statement{sql: fmt.Sprintf("SELECT metastore.add_files('%s', '%s')", t.name, source), onRows: true, apply: func(l *lake) result {
		l.load(l.named(t.name), rows)
		l.followSources(l.named(t.name), change{sources: []string{string(content)}})
		return count(len(rows), "")
	}})
	// The source is still there, and the table does not need it.
	testlake.Must(m, os.Remove(source))
}

// predicate returns a condition on a table's rows, in SQL and for the model.
func (m *machine) predicate(t *table) (string, func(row) bool) {
	rows := t.current().rows()
	if len(rows) == 0 || m.oneIn(3) {
		c := t.current().columns[1+m.below(len(t.current().columns)-1)]
		value := m.value(c.key)
		return strings.Replace(c.name+" = "+literal(value), "= "+null, "IS NULL", 1), func(r row) bool { return r.value(c) == value }
	}
	low := pick(m, rows...).id
	high := low + m.below(3)
	return fmt.Sprintf("id BETWEEN %d AND %d", low, high), func(r row) bool { return low <= r.id && r.id <= high }
}

func (m *machine) delete(t *table) {
	where, match := m.predicate(t)
	m.rewrite(t, fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, where), match, nil)
}

func (m *machine) update(t *table) {
	where, match := m.predicate(t)
	c := pick(m, t.current().columns[1:]...)
	value := m.value(c.key)
	m.rewrite(t, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.name, c.name, literal(value), where), match, map[int]string{c.key: value})
}

func (m *machine) truncate(t *table) {
	m.execute(statement{sql: "TRUNCATE " + t.name, onRows: true, holds: t, reads: t, apply: onLive(t, func(l *lake, t *table) {
		l.rewrite(t, func(row) bool { return true }, nil)
		l.forget(t, 0, func(source) bool { return true })
	})})
}

// alter adds, renames, widens or drops a further column, or says whether the text may be NULL.
func (m *machine) alter(t *table) {
	columns, action := slices.Clone(t.current().columns), ""
	switch last := &columns[len(columns)-1]; {
	case columns[textColumn].notNull:
		columns[textColumn].notNull, action = false, "ALTER s DROP NOT NULL"
	case m.oneIn(5):
		columns[textColumn].notNull, action = true, "ALTER s SET NOT NULL"
	case len(columns) == fixedColumns:
		m.names++
		added := column{key: fixedColumns + m.names, name: "added", initial: m.value(fixedColumns)}
		columns, action = append(columns, added), "ADD added smallint DEFAULT "+added.initial
	case last.name == "added" && m.oneIn(2):
		last.name, action = "renamed", "RENAME added TO renamed"
	case m.oneIn(2):
		last.wide, action = true, "ALTER "+last.name+" TYPE bigint"
	default:
		columns, action = columns[:fixedColumns], "DROP "+last.name
	}
	m.define(t, fmt.Sprintf("ALTER TABLE %s %s", t.name, action), func(l *lake, t *table) {
		l.alter(t, columns)
		if text := columns[textColumn]; text.notNull && slices.ContainsFunc(t.current().files, func(f *file) bool { return f.hasNull(text) }) {
			l.refusals = append(l.refusals, nullRefused)
		}
	})
}

// retire drops a table, or sometimes gives it a name that is free.
func (m *machine) retire(t *table) {
	name := pick(m, tableNames...)
	if m.lake.live(name) != nil {
		m.define(t, "DROP TABLE "+t.name, (*lake).drop)
		return
	}
	m.define(t, fmt.Sprintf("ALTER TABLE %s RENAME TO %s", t.name, name), func(l *lake, t *table) {
		l.alter(t, t.current().columns)
		t.name = t.schema() + "." + name
	})
}

// move takes a table to the other schema, unless that would free it from its own schema's hold.
func (m *machine) move(t *table) {
	to := without(schemaNames, []string{t.schema()})[0]
	m.define(t, fmt.Sprintf("ALTER TABLE %s SET SCHEMA %s", t.name, to), func(l *lake, t *table) {
		l.alter(t, t.current().columns)
		if _, held := l.schemaOptions[t.schema()]["gc_enabled"]; held {
			l.refusals = append(l.refusals, refused)
		}
		t.name = to + "." + t.baseName()
	})
}

// grant lets the guest read a table, or takes that back.
func (m *machine) grant(t *table) {
	sql, granted := "GRANT SELECT ON "+t.name+" TO guest", !t.granted
	if !granted {
		sql = "REVOKE SELECT ON " + t.name + " FROM guest"
	}
	m.run(sql, onLive(t, func(_ *lake, t *table) { t.granted = granted }))
}
