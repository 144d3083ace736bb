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
var tableNames = []string{"a", "b"}

// onTable returns a step that takes a live table, or else makes one.
func (m *machine) onTable(step func(*table)) func() {
	return func() {
		name := tableNames[m.below(4)/3]
		if t := m.lake.named(name); t != nil && t.dropped == 0 {
			step(t)
		} else {
			m.create(name)
		}
	}
}

// write runs a statement that changes a live table and returns no rows.
func (m *machine) write(t *table, sql string, apply func(*lake, *table)) {
	m.run(sql, func(l *lake) result {
		apply(l, l.named(t.name))
		return result{}
	})
}

func (m *machine) create(name string) {
	with := pick(m, "", " WITH (partition_by = 'part')")
	m.run(fmt.Sprintf("CREATE TABLE %s (id int, part int, x float8, s text) USING parquet%s", name, with), func(l *lake) result {
		l.create(name, with != "")
		return result{}
	})
	t := m.lake.named(name)
	t.id, t.folder, _ = strings.Cut(m.conn.Do("SELECT table_id, path FROM pga_table WHERE table_name = '%s' AND end_snapshot IS NULL", name), "|")
}

func (m *machine) value(key int) string {
	switch key {
	case partColumn:
		return pick(m, "0", "0", "1", "1", null)
	case floatColumn:
		return pick(m, "-1.5", "0.5", "2.5", "10.5", "NaN", null)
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
	m.write(t, fmt.Sprintf("INSERT INTO %s VALUES %s", t.name, strings.Join(tuples, ", ")), func(l *lake, t *table) { l.load(t, rows) })
}

func (m *machine) copyIn(t *table) {
	columns := t.current().columns
	rows := m.newRows(columns)
	text := strings.Join((&version{columns: columns, files: []*file{{rows: rows}}}).lines(), "\n") + "\n"
	sql := fmt.Sprintf("COPY %s FROM STDIN (DELIMITER '|', NULL '%s')", t.name, null)
	m.change(func(l *lake) result {
		l.load(l.named(t.name), rows)
		return result{}
	}, func(result) {
		m.r.Logf("%s: %s %q", m.lake.now, sql, text)
		_, err := m.conn.PgConn().CopyFrom(m.r.Context(), strings.NewReader(text), sql)
		testlake.Must(m, err)
	})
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
	m.run(fmt.Sprintf("SELECT metastore.add_files('%s', '%s')", t.name, source), func(l *lake) result {
		l.load(l.named(t.name), rows)
		return count(len(rows), "")
	})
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
	m.write(t, fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, where), func(l *lake, t *table) { l.rewrite(t, match, nil) })
}

func (m *machine) update(t *table) {
	where, match := m.predicate(t)
	c := pick(m, t.current().columns[1:]...)
	value := m.value(c.key)
	m.write(t, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.name, c.name, literal(value), where), func(l *lake, t *table) {
		l.rewrite(t, match, map[int]string{c.key: value})
	})
}

func (m *machine) truncate(t *table) {
	m.write(t, "TRUNCATE "+t.name, func(l *lake, t *table) { l.rewrite(t, func(row) bool { return true }, nil) })
}

// alter adds, renames, widens or drops a fifth column.
func (m *machine) alter(t *table) {
	columns, action := slices.Clone(t.current().columns), ""
	switch last := &columns[len(columns)-1]; {
	case len(columns) == fixedColumns:
		m.names++
		added := column{fixedColumns + m.names, "added", m.value(fixedColumns)}
		columns, action = append(columns, added), "ADD added smallint DEFAULT "+added.initial
	case last.name == "added" && m.oneIn(2):
		last.name, action = "renamed", "RENAME added TO renamed"
	case m.oneIn(2):
		action = "ALTER " + last.name + " TYPE bigint"
	default:
		columns, action = columns[:fixedColumns], "DROP "+last.name
	}
	m.write(t, fmt.Sprintf("ALTER TABLE %s %s", t.name, action), func(l *lake, t *table) { l.alter(t, columns) })
}

// retire drops a table, or sometimes gives it a name that is free.
func (m *machine) retire(t *table) {
	name := pick(m, tableNames...)
	if other := m.lake.named(name); other != nil && other.dropped == 0 {
		m.write(t, "DROP TABLE "+t.name, (*lake).drop)
		return
	}
	m.write(t, fmt.Sprintf("ALTER TABLE %s RENAME TO %s", t.name, name), func(l *lake, t *table) {
		l.alter(t, t.current().columns)
		t.name = name
	})
}
