package model

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/tests/testlake"
)

const viewName = "public.m"

// refresh gives the materialized view new rows, or first makes it. To every lake-wide step but the expiry of rows, it is a table like the others.
func (m *machine) refresh() {
	t := m.lake.named(viewName)
	if t == nil {
		m.createView()
		return
	}
	first, rows := m.rowIDs+1, make([]row, m.below(3))
	for i := range rows {
		m.rowIDs++
		rows[i] = row{id: m.rowIDs, values: map[int]string{idColumn: strconv.Itoa(m.rowIDs)}}
	}
	m.actor.conn.Do("SET model.first = %d; SET model.last = %d", first, m.rowIDs)
	m.define(t, "REFRESH MATERIALIZED VIEW "+viewName, func(l *lake, t *table) {
		if files := t.current().files; len(files) > 0 {
			l.replace(t, files, nil)
		}
		if len(rows) > 0 {
			l.load(t, slices.Clone(rows))
		}
		if !l.onHold(t) {
			l.expire([]*table{t}, func(t *table) rule { return l.historyRule(t, history{retainLast: 1}) })
		}
		l.serial++
		t.erased = l.serial
	})
}

func (m *machine) createView() {
	const sql = "CREATE MATERIALIZED VIEW " + viewName + ` AS SELECT id, NULL::int AS part, NULL::float8 AS x, NULL::text AS s, NULL::timestamp AS at
		FROM generate_series(current_setting('model.first')::int, current_setting('model.last')::int) id`
	m.actor.conn.Do("SET model.first = 1; SET model.last = 0")
	if m.run(sql, func(l *lake) result {
		l.create(viewName, "")
		return result{}
	}) {
		t := m.latest().named(viewName)
		t.id, t.folder, _ = strings.Cut(m.actor.conn.Do("SELECT table_id, path FROM pga_table WHERE table_name = 'm'"), "|")
	}
}

// In whatever order views of views are made, refreshed and dropped, an erasure is
// completed only when no file has its row, and in the end it is.
func TestErasureWaitsForMaterializedViews(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c, random := l.Connect(), rand.New(rand.NewPCG(1, 1))
	const rows, views = 6, 3
	c.Do("CREATE TABLE v0 AS SELECT id::bigint FROM generate_series(1, %d) id", rows)
	made, erased := 0, 0
	sweep := func() {
		c.Do("SELECT metastore.expire_history(retain_last => 1), metastore.delete_expired_files()")
		c.Do("SELECT metastore.scrub()")
		completed := strings.Fields(c.Do("SELECT reference FROM metastore.erasures WHERE state = 'completed'"))
		testlake.Must(t, filepath.WalkDir(filepath.Join(l.Dir, "storage"), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".parquet" {
				return err
			}
			ids, err := parquet.ReadFile[idOnly](path)
			if slices.ContainsFunc(ids, func(r idOnly) bool { return slices.Contains(completed, fmt.Sprint(r.ID)) }) {
				t.Fatalf("%s has %v, though the erasures of %v are completed", path, ids, completed)
			}
			return err
		}))
	}
	for range 25 {
		switch n := random.IntN(10); {
		case made == 0 || n < 2 && made < views:
			made++
			c.Do("CREATE MATERIALIZED VIEW v%d AS TABLE v%d", made, made-1)
		case n < 4 && erased < rows:
			erased++
			c.Do("SELECT metastore.erase_rows('v0', 'id = %d', reference => '%[1]d')", erased)
		case n == 4:
			c.Do("DROP MATERIALIZED VIEW v%d", made)
			made--
		case n < 8:
			c.Do("REFRESH MATERIALIZED VIEW v%d", 1+random.IntN(made))
		default:
			sweep()
		}
	}
	for i := range made {
		c.Do("REFRESH MATERIALIZED VIEW v%d", i+1)
	}
	sweep()
	c.Want(fmt.Sprint(erased), "SELECT count(*) FROM metastore.erasures WHERE state = 'completed'")
}

// A refresh that was cut short may have left a copy of the rows.
func TestErasureWaitsForOrphansOfMaterializedViews(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE source AS SELECT 1 AS id UNION SELECT 2; CREATE MATERIALIZED VIEW v AS TABLE source")
	orphan := filepath.Join(l.Dir, "storage", c.Do("SELECT path FROM pga_table"), "dredge-00000000-0000-7000-8000-000000000000.parquet")
	testlake.Must(t, parquet.WriteFile(orphan, []idOnly{{1}}))
	c.Do("SELECT metastore.erase_rows('source', 'id = 1'); REFRESH MATERIALIZED VIEW v")
	c.Do("SELECT metastore.scrub()")
	c.Want("t", "SELECT waiting_for ~ '^1 orphan' FROM metastore.erasures")
	testlake.Must(t, os.Remove(orphan))
	c.Do("SELECT metastore.scrub()")
	c.Want("completed", "SELECT state FROM metastore.erasures")
}
