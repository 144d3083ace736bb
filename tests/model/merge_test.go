package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// search is the ids that a MERGE has looked for, and the files in which it could.
type search struct {
	folder string
	ids    []int
	seen   []*file
}

// missed reports whether a search has not seen a file whose bounds admit one of its ids.
func (m *machine) missed(w work) bool {
	return slices.ContainsFunc(w.searches, func(s search) bool {
		t := m.committed.inFolder(s.folder)
		return t != nil && slices.ContainsFunc(without(onDisk(t.current().files), onDisk(s.seen)), func(f *file) bool {
			byID := func(a, b row) int { return cmp.Compare(a.id, b.id) }
			low, high := slices.MinFunc(f.rows, byID).id, slices.MaxFunc(f.rows, byID).id
			return slices.ContainsFunc(s.ids, func(id int) bool { return low <= id && id <= high })
		})
	})
}

// mergeRows runs a MERGE of some new ids and some recent ones, which may be in the table,
// gone from it, or on their way in another transaction.
func (m *machine) mergeRows(t *table) {
	columns := t.current().columns
	source := m.newRows(columns)
	firstNew := source[0].id
	var ids []int
	var tuples []string
	for i := range source {
		r := &source[i]
		if recent := firstNew - 1 - m.below(6); !m.oneIn(3) && !slices.Contains(ids, recent) {
			r.id, r.values[idColumn] = recent, strconv.Itoa(recent)
		}
		values := []string{strconv.Itoa(r.id)}
		for _, c := range columns[1:] {
			values = append(values, literal(r.value(c))+"::"+cmp.Or(map[int]string{floatColumn: "float8", textColumn: "text", timeColumn: "timestamp"}[c.key], "int"))
		}
		ids, tuples = append(ids, r.id), append(tuples, "("+strings.Join(values, ", ")+")")
	}
	set, doomed := 1+m.below(len(columns)-1), pick(m, append(ids, 0, 0)...)
	s := statement{onRows: true, reads: t, sql: fmt.Sprintf(`MERGE INTO %s t USING (VALUES %s) s ON t.id = s.column1
		WHEN MATCHED AND t.id = %d THEN DELETE WHEN MATCHED THEN UPDATE SET %s = s.column%d WHEN NOT MATCHED THEN INSERT VALUES (s.*)`,
		t.name, strings.Join(tuples, ", "), doomed, columns[set].name, set+1)}
	s.apply = onLive(t, func(l *lake, t *table) { l.mergeRows(t, source, columns[set], doomed) })
	s.seeks = ids
	if m.actor.block != nil {
		s.holds = t
	}
	m.execute(s)
}

func (l *lake) mergeRows(t *table, source []row, set column, doomed int) {
	stored := t.current().rows()
	find := func(rows []row, id int) int { return slices.IndexFunc(rows, func(r row) bool { return r.id == id }) }
	l.editRows(t, func(r row) bool { return find(source, r.id) >= 0 }, func(r row) (row, bool) {
		r.values = maps.Clone(r.values)
		r.values[set.key] = source[find(source, r.id)].value(set)
		return r, r.id != doomed
	})
	if absent := slices.DeleteFunc(slices.Clone(source), func(r row) bool { return find(stored, r.id) >= 0 }); len(absent) > 0 {
		l.load(t, absent)
		l.rewritten = append(l.rewritten, t.folder) // it needs the table as any rewriter does
	}
}
