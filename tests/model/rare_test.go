package model

import (
	"testing"
	"time"

	"github.com/dredge/dredge/tests/testlake"
)

// These sequences are too rare for a short random run to meet.

func TestLapsedTagDoesNotStopAnUndo(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	op := c.Int("SELECT operation_id FROM metastore.expire_snapshot('[1]')")
	c.Do("SELECT metastore.create_tag('brief', expires_in => '1 hour')")
	c.Fails("55000", "SELECT metastore.undo_expire(%d)", op)
	l.Advance(2 * time.Hour)
	c.Want("1", "SELECT metastore.undo_expire(%d)", op)
	c.Want("1", "SELECT n FROM t")
}

func TestCheckpointOutlastsTheDroppedTableThatItNames(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t USING parquet AS SELECT 1 AS n")
	c.Do("DROP TABLE t; SELECT metastore.expire_history(retain_last => 1), metastore.set_option('delete_older_than', '0 seconds')")
	l.Advance(time.Hour)
	c.Want("1", "SELECT metastore.checkpoint('t')")
	c.Fails("42P01", "SELECT metastore.checkpoint('t')")
}
