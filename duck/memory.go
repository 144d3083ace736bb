package duck

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/pgerr"
)

// An instance of DuckDB has one pool of memory. While a query reaches for more than is
// left, every other allocation fails, and in a commit or a rollback that can end the
// process. So a database is two instances: its own, and one without tables for the
// queries that read only files. What must run on its own is watched by a guard.

// limits is how a database's memory is shared out, in bytes.
type limits struct {
	apart int64 // the instance without tables
	own   int64 // the instance with the tables
	value int64 // one parameter, or one string that a function makes
	batch int64 // what a function makes of one batch of rows, which DuckDB does not count
	kept  int64 // all results that wait for their readers
}

const (
	ownMargin = 128 << 20
	// Storing a value takes up to six copies of it, of which DuckDB counts few.
	valueShare   = 16
	largestValue = 256 << 20
)

func limitsOf(memory int64) limits {
	return limits{
		apart: memory, own: memory/2 + ownMargin,
		value: min(memory/valueShare, largestValue), batch: memory / 4, kept: memory / 4,
	}
}

// shareDefault sets and returns the limit with which both instances together have about
// what DuckDB took for one. It knows the machine's memory, and a container's.
func (c *Conn) shareDefault() (int64, error) {
	var size uint64
	err := c.Each(context.Background(), "SELECT current_setting('memory_limit')", func(r Row) (err error) {
		size, err = humanize.ParseBytes(r.Text(0))
		return err
	})
	if err != nil {
		return 0, err
	}
	memory := int64(size) / 3 * 2
	return memory, c.Do("SET memory_limit = " + Quote(inBytes(limitsOf(memory).own)))
}

// apart is the instance without tables, which is opened when it is first needed.
type apart struct {
	spillDir string

	mu     sync.Mutex
	db     *DB
	spills int64 // what LimitSpills was last given, or zero
}

const apartSpills = "queries"

func (db *DB) connectApart(zone string) (*Conn, error) {
	a := &db.apart
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.db == nil {
		var dir string
		if a.spillDir != "" {
			// DuckDB makes only the last folder. Without this one a spill fails, and says why.
			_ = os.Mkdir(a.spillDir, 0o700)
			dir = filepath.Join(a.spillDir, apartSpills)
		}
		opened, err := openInstance("", map[string]string{"temp_directory": dir, "memory_limit": inBytes(db.limits.apart)})
		if err != nil {
			return nil, err
		}
		if err := opened.setUp(db.limits.apart); err != nil {
			opened.Close()
			return nil, err
		}
		opened.onFatal = db.onFatal
		if a.spills > 0 {
			opened.limitOwnSpills(context.Background(), a.spills)
		}
		a.db = opened
	}
	return a.db.connectIn(zone)
}

func (db *DB) connectIn(zone string) (*Conn, error) {
	conn, err := db.Connect()
	if err != nil {
		return nil, err
	}
	if err := conn.SetZone(zone); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// SetZone sets the time zone of the connection, and of those that it opens.
func (c *Conn) SetZone(zone string) error {
	if zone == c.zone {
		return nil
	}
	if err := c.Do("SET SESSION TimeZone = " + Quote(zone)); err != nil {
		return err
	}
	c.zone = zone
	return nil
}

// Apart returns the connection's twin for statements that read no table. Whatever
// they take, the memory of the tables and their commits is not touched. It is closed
// with the connection.
func (c *Conn) Apart() (_ *Conn, err error) {
	if c.twin == nil {
		c.twin, err = c.db.connectApart(c.zone)
		return c.twin, err
	}
	return c.twin, c.twin.SetZone(c.zone)
}

// keep takes memory for a result that waits for its reader.
func (db *DB) keep(bytes int64) error {
	if db.kept.Add(bytes) <= db.limits.kept {
		return nil
	}
	db.kept.Add(-bytes)
	return pgerr.New(pgerr.OutOfMemory, "out of memory for open cursors").
		WithDetail("Those of all sessions together may hold %s, which is a quarter of --memory-limit.", humanize.Bytes(uint64(db.limits.kept))).
		WithHint("Close cursors, or read the result without one.")
}

// CheckValue refuses a value of more bytes than the database's memory allows.
func (c *Conn) CheckValue(bytes int) error { return c.db.limits.checkValue(int64(bytes)) }

func (l limits) checkValue(bytes int64) error {
	if bytes <= l.value {
		return nil
	}
	return pgerr.New(pgerr.ProgramLimitExceeded, "a value can have at most %d bytes, which is 1/%d of --memory-limit and never over %d MB",
		l.value, valueShare, largestValue>>20)
}
