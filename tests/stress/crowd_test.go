package stress

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/dredge/dredge/tests/testlake"
)

var steps = flag.Int("steps", 2, "how many steps each connection of TestCrowd takes")

// The 64 connections.
const (
	owners   = 8 // each changes a table of its own, in every way
	loaders  = 16
	readers  = 32
	cleaners = 8
)

// Not parallel, so that every new goroutine is its own.
func TestCrowd(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	l := testlake.Start(t)
	defer l.Stop()
	admin := l.Connect()
	admin.Do("CREATE TABLE shared (loader int, batch int, n int) USING parquet")

	var clients []func() error
	join := func(count int, newStep func(number int) func(*testlake.Conn) error) {
		for number := range count {
			c, step := l.Connect(), newStep(number)
			clients = append(clients, func() (err error) {
				defer c.Close(context.Background())
				for i := 0; i < *steps && err == nil; i++ {
					err = step(c)
				}
				return err
			})
		}
	}
	join(owners, func(number int) func(*testlake.Conn) error { return newWriter(admin, number, "default").checkedStep })
	join(loaders, func(number int) func(*testlake.Conn) error { return (&loader{number: number}).step })
	join(readers, func(number int) func(*testlake.Conn) error {
		return []func(*testlake.Conn) error{readOnce, readOnce, readTwice, readByCursor}[number%4]
	})
	join(cleaners, func(number int) func(*testlake.Conn) error {
		random := rand.New(rand.NewPCG(*seed, uint64(owners+number)))
		return func(c *testlake.Conn) error { return clean(c, random) }
	})
	var crowd errgroup.Group
	for _, client := range clients {
		crowd.Go(client)
	}
	testlake.Must(t, crowd.Wait())

	admin.Want(fmt.Sprint(loaders**steps*batchRows), "SELECT count(n) FROM shared")
	testlake.Must(t, readOnce(admin))
	admin.Want("", "SELECT * FROM metastore.verify(checksums => true)")
	checkDeleted(admin, 0)
	checkNothingIsHeld(l, admin)
}

// checkNothingIsHeld sweeps all history, which leaves just the current files
// unless something holds a pin or has left a file behind.
func checkNothingIsHeld(l *testlake.Lake, admin *testlake.Conn) {
	admin.T.Helper()
	admin.Do("SELECT metastore.expire_history(retain_last => 1)")
	admin.Want("", "SELECT * FROM metastore.delete_expired_files() WHERE status <> 'deleted'")
	admin.Want(fmt.Sprint(len(l.Files())), "SELECT sum(file_count) FROM metastore.tables")
}

// checkedStep is step, and a look at its outcome.
func (w *writer) checkedStep(c *testlake.Conn) error {
	if err := w.step(c); err != nil {
		return err
	}
	got, err := w.read(c)
	if want := w.acknowledged.String(); err == nil && got != want {
		return fmt.Errorf("%s holds\n%s\nbut was acknowledged as\n%s", w.lake, got, want)
	}
	return err
}

// loader appends numbered batches to the shared table.
type loader struct{ number, batches int }

func (l *loader) step(c *testlake.Conn) (err error) {
	if l.batches++; (l.number+l.batches)%2 == 0 {
		_, err = c.Try("INSERT INTO shared SELECT %d, %d, 1 FROM generate_series(1, %d)", l.number, l.batches, batchRows)
		return err
	}
	rows := strings.Repeat(fmt.Sprintf("%d\t%d\t1\n", l.number, l.batches), batchRows)
	_, err = c.PgConn().CopyFrom(context.Background(), strings.NewReader(rows), "COPY shared FROM STDIN")
	return err
}

// In every version, a loader's batches are whole, and are its first so many.
var brokenLoaders = fmt.Sprintf(`SELECT loader, count(n), max(batch) FROM shared GROUP BY 1
	HAVING count(n) <> %[1]d * max(batch) OR 2 * sum(batch) <> %[1]d * max(batch) * (max(batch) + 1)`, batchRows)

func readOnce(c *testlake.Conn) error {
	broken, err := c.Try(brokenLoaders)
	if broken != "" {
		return fmt.Errorf("loaders, with their rows and last batch:\n%s", broken)
	}
	return err
}

// readTwice keeps one view while the others change the table.
func readTwice(c *testlake.Conn) error {
	const sum = "SELECT coalesce(sum(n), 0) FROM shared"
	before, err := c.Try("BEGIN ISOLATION LEVEL REPEATABLE READ; " + sum)
	if err != nil {
		return err
	}
	after, err := c.Try("SELECT pg_sleep(0.1); " + sum)
	if err != nil {
		return err
	}
	if before != after {
		return fmt.Errorf("one view had %s rows, and then %s", before, after)
	}
	_, err = c.Try("COMMIT")
	return err
}

// readByCursor leaves a scan unread while the others change the table.
func readByCursor(c *testlake.Conn) error {
	if _, err := c.Try("BEGIN; DECLARE c CURSOR FOR " + brokenLoaders); err != nil {
		return err
	}
	broken, err := c.Try("SELECT pg_sleep(0.1); FETCH ALL c")
	if broken != "" {
		return fmt.Errorf("a cursor gave loaders, with their rows and last batch:\n%s", broken)
	} else if err == nil {
		_, err = c.Try("COMMIT")
	}
	return err
}
