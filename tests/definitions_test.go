package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/dredge/dredge/tests/testlake"
)

func TestConnectIsEnforced(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do("CREATE ROLE app LOGIN PASSWORD '%s'; REVOKE CONNECT ON DATABASE dredge FROM PUBLIC", testlake.Password)
	if _, err := pgx.Connect(t.Context(), l.URL("app")); testlake.Code(err) != "42501" {
		t.Fatalf("a role without CONNECT got %v", err)
	}
	l.Connect().Do("GRANT CONNECT ON DATABASE dredge TO app")
	l.ConnectAs("app").Want("app", "SELECT current_user")
}

// Writers of parents and children meet at random, and may fail, but never leave a child without its parent.
func TestForeignKeysHoldBetweenTransactions(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do(`CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE other (i int); CREATE UNIQUE INDEX ON other ((i / 2)) WHERE i > 0;
		CREATE TABLE kept (id int REFERENCES parent ON UPDATE CASCADE); CREATE TABLE swept (id int REFERENCES parent ON DELETE CASCADE)`)
	statements := []string{
		"INSERT INTO parent VALUES (%d) ON CONFLICT DO NOTHING", "INSERT INTO parent VALUES (%d)", "DELETE FROM parent WHERE id = %d",
		"UPDATE parent SET id = (id + 1) %% 3 WHERE id = %d", "INSERT INTO kept VALUES (%d)", "INSERT INTO swept VALUES (%d)",
		"DELETE FROM kept WHERE id = %d", "INSERT INTO other VALUES (%d)", "UPDATE other SET i = (i + 1) %% 4 WHERE i >= %d",
	}
	const orphans = "SELECT count(*) FROM (TABLE kept UNION ALL TABLE swept) child WHERE id NOT IN (TABLE parent)"
	var writers sync.WaitGroup
	for seed := range uint64(4) {
		c, random := l.Connect(), rand.New(rand.NewPCG(seed, 0))
		writers.Go(func() {
			for range 30 {
				steps := []string{[]string{"BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ", "ROLLBACK"}[random.IntN(4)]}
				for range 2 {
					steps = append(steps, fmt.Sprintf(statements[random.IntN(len(statements))], random.IntN(3)))
				}
				for _, sql := range append(steps, "COMMIT") {
					if _, err := c.PgConn().Exec(t.Context(), sql).ReadAll(); err != nil && !slices.Contains([]string{"23503", "23505", "25P02", "40001", "40P01"}, testlake.Code(err)) {
						t.Errorf("%s: %v", sql, err)
					}
				}
				if got := ask(c, orphans); !strings.Contains(got.text, `["0"]`) {
					t.Errorf("after %q: %s", steps, got)
				}
			}
		})
	}
	writers.Wait()
}

func TestEnumsThroughADriver(t *testing.T) {
	t.Parallel()
	c, ctx := testlake.Start(t).Connect(), t.Context()
	c.Do("CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE TABLE t (m mood, ms mood[]) USING parquet")
	types, err := c.LoadTypes(ctx, []string{"mood", "_mood"})
	testlake.Must(t, err)
	c.TypeMap().RegisterTypes(types)
	for _, label := range []string{"sad", "calm"} { // the statement is prepared before the second is there
		c.Do("ALTER TYPE mood ADD VALUE IF NOT EXISTS '%s'", label)
		var one string
		var many []string
		testlake.Must(t, c.QueryRow(ctx, "INSERT INTO t VALUES ($1, $2) RETURNING *", label, []string{label}).Scan(&one, &many))
		if one != label || !slices.Equal(many, []string{label}) {
			t.Errorf("got %q and %q for %q", one, many, label)
		}
	}
}
