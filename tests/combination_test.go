package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// combination runs random writes and retention calls, several to a transaction,
// and knows which rows each version must have.
type combination struct {
	c      *testlake.Conn
	random *rand.Rand
	next   int
	// origins has the snapshot that loaded each row, or zero until it commits.
	origins map[int]int64
	rows    map[int]bool
	// removed has the rows that each expiry took out, for its undo.
	removed  map[int64][]int
	versions map[string]string
}

func (m *combination) do(sql string, args ...any) string {
	m.c.T.Helper()
	m.c.T.Logf(sql, args...)
	return m.c.Do(sql, args...)
}

func (m *combination) take(match func(n int) bool) (taken []int) {
	for n := range m.rows {
		if match(n) {
			taken = append(taken, n)
			delete(m.rows, n)
		}
	}
	return taken
}

// expire runs an expiry, which must do what its dry run says.
func (m *combination) expire(call string, rows []int) {
	const report = "SELECT snapshots_expired, rows_removed, files_scheduled, bytes_scheduled, operation_id FROM metastore.%s, dry_run => %t)"
	dry, actual := m.c.Do(report, call, true), m.do(report, call, false)
	cut := strings.LastIndexByte(actual, '|') + 1
	if strings.TrimSuffix(dry, "NULL") != actual[:cut] {
		m.c.T.Fatalf("the dry run gave %q, and the real one %q", dry, actual)
	}
	if op, err := strconv.ParseInt(actual[cut:], 10, 64); err == nil {
		m.removed[op] = rows
	}
}

// step makes one call. It is not ok if that was an undo that was refused.
func (m *combination) step() (ok bool) {
	n := m.random.IntN(m.next + 1)
	switch m.random.IntN(15) {
	case 0, 1, 2:
		m.do(`INSERT INTO t SELECT n %% 2, n, CASE n %% 7 WHEN 0 THEN NULL WHEN 3 THEN 'NaN'::float8 ELSE n * 5 %% 11 END::float8, 'v' || n * 7 %% 10
			FROM generate_series(%d, %d) n`, m.next, m.next+2)
		for range 3 {
			m.rows[m.next], m.origins[m.next] = true, 0
			m.next++
		}
	case 3:
		m.do("DELETE FROM t WHERE n = %d", n)
		delete(m.rows, n)
	case 4:
		m.do("UPDATE t SET x = -n, s = NULL WHERE n = %d", n)
	case 5:
		m.do("SELECT metastore.merge_adjacent_files()")
	case 6, 7:
		if origin := m.origins[n]; origin != 0 {
			m.expire(fmt.Sprintf("expire_snapshot('[%d]', keep_history => %t", origin, m.random.IntN(2) == 0),
				m.take(func(n int) bool { return m.origins[n] == origin }))
		}
	case 8:
		m.expire(fmt.Sprintf("expire_history(retain_last => %d", 1+m.random.IntN(3)), nil)
	case 9, 10:
		return m.undo()
	case 11:
		m.do("SELECT metastore.delete_expired_files()")
	case 12:
		m.do("SELECT metastore.checkpoint()")
	case 13:
		m.do("SELECT metastore.erase_rows('t', 'n = %d')", n)
		delete(m.rows, n)
	case 14:
		m.do("ALTER TABLE t DROP COLUMN IF EXISTS added; ALTER TABLE t ADD added int DEFAULT %d", n)
	}
	return true
}

func (m *combination) undo() (ok bool) {
	ops := slices.Sorted(maps.Keys(m.removed))
	if len(ops) == 0 {
		return true
	}
	op := ops[len(ops)-1-m.random.IntN(min(2, len(ops)))]
	_, err := m.c.Try("SELECT metastore.undo_expire(%d)", op)
	if m.c.T.Logf("undo %d: %v", op, err); testlake.Code(err) == "55000" {
		return false
	}
	testlake.Must(m.c.T, err)
	for _, n := range m.removed[op] {
		m.rows[n] = true
	}
	delete(m.removed, op)
	return true
}

func (m *combination) transaction() {
	rows, removed, ok := maps.Clone(m.rows), maps.Clone(m.removed), true
	m.do("BEGIN")
	for steps := 1 + m.random.IntN(4); steps > 0 && ok; steps-- {
		ok = m.step()
	}
	if ok {
		m.do("COMMIT")
	} else {
		m.do("ROLLBACK")
		m.rows, m.removed = rows, removed
		maps.DeleteFunc(m.origins, func(_ int, origin int64) bool { return origin == 0 })
	}
	last := m.c.Int("SELECT max(snapshot_id) FROM pga_snapshot")
	for n, origin := range m.origins {
		if origin == 0 {
			m.origins[n] = last
		}
	}
}

func (m *combination) check() {
	m.c.Want(strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(m.rows))), "[]"), "SELECT coalesce(string_agg(n::text, ' ' ORDER BY n), '') FROM t")
	wantSound(m.c)
	for id := range strings.FieldsSeq(m.c.Do("SELECT snapshot_id FROM metastore.history WHERE NOT expired")) {
		rows := m.c.Do("SELECT * FROM metastore.table_at('t', %s) ORDER BY n", id)
		if before, ok := m.versions[id]; ok && rows != before {
			m.c.T.Fatalf("version %s had %q, and now has %q", id, before, rows)
		}
		m.versions[id] = rows
	}
}

func TestRetentionCallsCombineInOneTransaction(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l := testlake.Start(t)
			m := &combination{
				c: l.Connect(), random: rand.New(rand.NewPCG(seed, 1)),
				origins: map[int]int64{}, rows: map[int]bool{}, removed: map[int64][]int{}, versions: map[string]string{},
			}
			m.do("CREATE TABLE t (k int, n int, x float8, s text) USING parquet %s", []string{"", "WITH (partition_by = 'k')"}[seed%2])
			m.do("SELECT metastore.set_option(o, v) FROM (VALUES ('auto_compact', 'true'), ('retain_last', '3'), ('delete_older_than', '0 seconds')) o(o, v)")
			for range 20 {
				m.transaction()
				m.check()
			}
			m.do("SELECT metastore.expire_history(retain_last => 1), metastore.delete_expired_files()")
			wantFiles(l, int(m.c.Int("SELECT count(*) FROM metastore.list_files('t')")))
		})
	}
}
