package tests

import (
	"sync"
	"testing"

	"github.com/dredge/dredge/tests/testlake"
)

// Lone statements run again when they lose a race, so none may fail and no write
// may be lost, even while the table is rebuilt under them.
func TestHeapWritersRace(t *testing.T) {
	const writers, rounds = 3, 25
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE counts (k int PRIMARY KEY, n int); CREATE TABLE log (id serial PRIMARY KEY)")
	var wg sync.WaitGroup
	for range writers {
		w := l.Connect()
		wg.Go(func() {
			for round := range rounds {
				for _, sql := range []string{
					"INSERT INTO counts (k, n) VALUES (%d, 1) ON CONFLICT (k) DO UPDATE SET n = counts.n + 1",
					"UPDATE counts SET n = n + 1 WHERE k = 0 AND %d >= 0",
					"INSERT INTO log SELECT nextval('log_id_seq') WHERE %d >= 0",
				} {
					if _, err := w.Try(sql, round); err != nil {
						t.Errorf("%s: %v", sql, err)
					}
				}
			}
		})
	}
	for i := range 4 {
		c.Do("ALTER TABLE counts ADD extra%d int", i)
		c.Do("ALTER TABLE log ADD extra%d int", i)
	}
	wg.Wait()
	if got := c.Int("SELECT sum(n) FROM counts"); got != 2*writers*rounds {
		t.Errorf("the counts add up to %d, not %d", got, 2*writers*rounds)
	}
	if got := c.Int("SELECT count(*) FROM log"); got != writers*rounds {
		t.Errorf("the log has %d rows, not %d", got, writers*rounds)
	}
}

func TestHeapSurvivesKill(t *testing.T) {
	dir := t.TempDir()
	p := testlake.Spawn(t, dir)
	c := p.Connect()
	c.Do("CREATE TABLE t (id serial PRIMARY KEY, v int); CREATE INDEX ON t (v); INSERT INTO t (v) VALUES (1), (2), (3)")
	c.Do("UPDATE t SET v = 5 WHERE id = 1; DELETE FROM t WHERE id = 2; ALTER TABLE t ALTER v TYPE bigint; INSERT INTO t (v) VALUES (4)")
	c.Do("CREATE SEQUENCE moved; CREATE SEQUENCE restarted; SELECT nextval('restarted'); CREATE TEMP TABLE scratch (a int)")
	c.Do("SELECT nextval('t_id_seq'), setval('moved', 100)")
	c.Do("ALTER SEQUENCE restarted RESTART WITH 40; SELECT nextval('restarted')")
	p.Kill()

	c = testlake.Spawn(t, dir).Connect()
	c.Want("1:5,3:3,4:4", "SELECT string_agg(id || ':' || v, ',' ORDER BY id) FROM t")
	c.Want("6|101|41", "SELECT nextval('t_id_seq'), nextval('moved'), nextval('restarted')")
	c.Fails("23505", "INSERT INTO t VALUES (3)")
	c.Fails("42P01", "SELECT * FROM scratch")
}
