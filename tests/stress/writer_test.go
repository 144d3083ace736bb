package stress

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

// Each load has batchRows rows, in two partitions.
const (
	batchRows  = 40
	maxBatches = 6
)

// batch is the rows of one load.
type batch struct {
	id, value int
	// began is after every earlier load's commit, and before this one's.
	began time.Time
}

// content is what a writer's two tables hold.
type content struct {
	batches []batch // in the lake table
	tally   int     // in the heap table
}

// String gives what writer.read should.
func (c content) String() string {
	lines := []string{fmt.Sprintf("0|1|%d", c.tally)}
	for _, b := range c.batches {
		lines = append(lines, fmt.Sprintf("%d|%d|%d", b.id, batchRows, batchRows*b.value))
	}
	return strings.Join(lines, "\n")
}

// writer is the only client that changes the rows of its lake table and its heap
// table, so it knows what they must hold.
type writer struct {
	lake, heap string
	random     *rand.Rand
	loads      int
	// If the last step went unanswered, either content is right.
	acknowledged, attempted content
}

func newWriter(c *testlake.Conn, number int, storage string) *writer {
	w := &writer{
		lake: fmt.Sprintf("events_%d", number), heap: fmt.Sprintf("tally_%d", number),
		random: rand.New(rand.NewPCG(*seed, uint64(number))),
	}
	c.Do(`CREATE TABLE %s (batch int, part int, value int, place int) USING parquet WITH (partition_by = 'part', storage = '%[3]s');
		CREATE TABLE %[2]s (id int PRIMARY KEY, n int); INSERT INTO %[2]s VALUES (1, 0)`, w.lake, w.heap, storage)
	if number%2 == 0 {
		c.Do("SELECT metastore.set_option('write_mode', 'merge_on_read', table_name => '%s')", w.lake)
	}
	return w
}

func (w *writer) read(c *testlake.Conn) (string, error) {
	return c.Try(`SELECT batch, count(*), sum(value) FROM %s GROUP BY 1
		UNION ALL SELECT 0, count(*), sum(n) FROM %s ORDER BY 1`, w.lake, w.heap)
}

// settle finds out what became of a step that went unanswered, and reports whether
// there was one and whether it is there.
func (w *writer) settle(c *testlake.Conn) (whole, absent bool) {
	c.T.Helper()
	got, err := w.read(c)
	testlake.Must(c.T, err)
	before, after := w.acknowledged.String(), w.attempted.String()
	switch {
	case got != before && got != after:
		c.T.Fatalf("%s holds\n%s\nbut was acknowledged as\n%s\nand was to become\n%s", w.lake, got, before, after)
	case got != before:
		w.acknowledged = w.attempted
	default:
		w.attempted = w.acknowledged
	}
	return got != before, got != after
}

// step commits one random change.
func (w *writer) step(c *testlake.Conn) error {
	w.attempted = content{slices.Clone(w.acknowledged.batches), w.acknowledged.tally}
	statements := []string{w.change(&w.attempted)}
	if tally := fmt.Sprintf("UPDATE %s SET n = n + 1", w.heap); w.random.IntN(2) == 0 {
		w.attempted.tally++
		statements = []string{"BEGIN", statements[0], tally, "COMMIT"}
	}
	for _, statement := range statements {
		if _, err := c.Try(statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	w.acknowledged = w.attempted
	return nil
}

// change applies a random statement to next, and returns it.
func (w *writer) change(next *content) string {
	count := len(next.batches)
	if count < 2 || count < maxBatches && w.random.IntN(2) == 0 {
		w.loads++
		next.batches = append(next.batches, batch{id: w.loads, value: 1, began: time.Now()})
		return fmt.Sprintf("INSERT INTO %s SELECT %d, i %% 2, 1, i FROM generate_series(1, %d) i", w.lake, w.loads, batchRows)
	}
	i := w.random.IntN(count)
	chosen := next.batches[i]
	switch w.random.IntN(8) {
	case 6:
		// Some of each file's rows change, and no sum but that of a whole change is right.
		next.batches[i].value++
		return fmt.Sprintf(`MERGE INTO %s USING generate_series(1, 4) s ON batch = %d AND place = s
			WHEN MATCHED THEN UPDATE SET value = value + %d`, w.lake, chosen.id, batchRows/4)
	case 7:
		w.loads++
		next.batches = append(slices.Delete(next.batches, i, i+1), batch{id: w.loads, value: 1, began: time.Now()})
		return fmt.Sprintf(`MERGE INTO %s USING (SELECT b, i FROM (VALUES (%d), (%d)) v(b), generate_series(1, %d) i) s ON batch = b AND place = i
			WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (b, i %% 2, 1, i)`, w.lake, chosen.id, w.loads, batchRows)
	case 0, 1:
		next.batches[i].value++
		return fmt.Sprintf("UPDATE %s SET value = value + 1 WHERE batch = %d", w.lake, chosen.id)
	case 2:
		next.batches = slices.Delete(next.batches, i, i+1)
		return fmt.Sprintf("DELETE FROM %s WHERE batch = %d", w.lake, chosen.id)
	case 3:
		next.batches = slices.Delete(next.batches, i, i+1)
		return fmt.Sprintf("SELECT metastore.erase_rows('%s', 'batch = %d')", w.lake, chosen.id)
	case 4:
		next.batches = next.batches[i:]
		return fmt.Sprintf("SELECT metastore.expire_snapshot('%s', '%s')", chosen.began.UTC().Format("2006-01-02 15:04:05.000000Z"), w.lake)
	default:
		return fmt.Sprintf("SELECT metastore.merge_adjacent_files('%s')", w.lake)
	}
}

// clean runs one random piece of upkeep, none of which changes a table's rows.
func clean(c *testlake.Conn, random *rand.Rand) error {
	calls := []string{
		"SELECT metastore.expire_history(retain_last => 1)",
		"SELECT metastore.delete_expired_files()",
		"BEGIN; SELECT metastore.expire_history(retain_last => 2); SELECT metastore.delete_expired_files(); COMMIT",
		"SELECT metastore.merge_adjacent_files()",
		"SELECT metastore.checkpoint()",
		removeOrphans,
	}
	call := calls[random.IntN(len(calls))]
	if _, err := c.Try(call); err != nil {
		return fmt.Errorf("%s: %w", call, err)
	}
	return nil
}

const removeOrphans = "SELECT metastore.remove_orphan_files(older_than => '0 seconds', force => true)"
