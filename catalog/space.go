package catalog

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/internal/reserve"
)

// A checkpoint folds DuckDB's log into the catalog's file. One that runs out of
// space invalidates the database, whereas a commit to the log just fails. So DuckDB
// makes them by itself only while the disk has ample room. After that they are left
// to Compact, which first sees that one fits.
const (
	// ample is the room, beyond a checkpoint's, for what one commit may add to it.
	ample = 256 << 20
	// A checkpoint is taken to write the log's rows, the catalog again up to mostRewritten, and slack.
	mostRewritten = 1 << 30
	slack         = 4 << 20
	// largeLog is the size of the log from which Compact does its work.
	largeLog = 1 << 20
	// settling is how long a checkpoint watches the lent reserve before it begins, and
	// retryFull how long the next waits if it could not be made on a full disk.
	settling  = 25 * time.Millisecond
	retryFull = time.Minute
)

// space is what the catalog knows of its disk.
type space struct {
	reserve *reserve.Reserve // nil if the disk is not watched

	mu     sync.Mutex
	scarce bool
	// failed is when a checkpoint on a full disk last did, in Unix nanoseconds.
	failed atomic.Int64

	// These are Tend's: the limit on spills, and the size of file that needs no trimming.
	spills, trimmed int64
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (c *Catalog) logSize() int64 { return sizeOf(c.path + ".wal") }

func checkpointSize(catalog, log int64) int64 { return min(catalog, mostRewritten) + log + slack }

// Scarce reports whether the disk is so nearly full that the log only grows until
// Compact is called.
func (c *Catalog) Scarce() bool {
	s := &c.space
	if s.reserve == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	scarce := s.reserve.Space().Spare() < checkpointSize(sizeOf(c.path), c.logSize())+ample
	if scarce == s.scarce {
		return scarce
	}
	settings := "RESET GLOBAL checkpoint_threshold; PRAGMA enable_checkpoint_on_shutdown"
	if scarce {
		settings = "SET GLOBAL checkpoint_threshold = '1000TB'; PRAGMA disable_checkpoint_on_shutdown"
	}
	if conn, err := c.db.Connect(); err == nil {
		defer conn.Close()
		if conn.Do(settings) == nil {
			s.scarce = scarce
		}
	}
	return scarce
}

// Compact folds the log into the catalog's file, where the space of deleted rows
// is then used again. Left to itself, DuckDB waits for a log many times as large.
func (c *Catalog) Compact(ctx context.Context) {
	due := int64(largeLog)
	if r := c.space.reserve; r != nil {
		// On a full disk it needs the reserve, which is worth lending only for a large gain.
		if disk := r.Space(); disk.Full() {
			due = max(due, disk.Size/4)
		}
	}
	if c.logSize() >= due {
		c.checkpoint(ctx, "CHECKPOINT")
	}
}

// Tend fits the engine to the room on its disk. One goroutine calls it, often.
func (c *Catalog) Tend(ctx context.Context) {
	s := &c.space
	limit := max((s.reserve.Space().Spare()-reserve.Floor)/10*9, 1)
	if drift := max(limit-s.spills, s.spills-limit); drift > limit/20 && c.db.LimitSpills(ctx, limit) {
		s.spills = limit
	}
	if !c.Scarce() {
		return
	}
	c.Compact(ctx)
	// A large write that has failed leaves the file grown. Only the second checkpoint cuts off its end.
	size := sizeOf(c.path)
	if size == s.trimmed {
		return
	}
	used, err := c.usedSize(ctx)
	if err == nil && (size-used < max(used, slack) || c.checkpoint(ctx, "PRAGMA force_checkpoint; CHECKPOINT; CHECKPOINT")) {
		s.trimmed = sizeOf(c.path)
	}
}

// checkpoint runs statements that make one, if it fits. They are refused beside
// some transactions, and then left for next time.
func (c *Catalog) checkpoint(ctx context.Context, statements string) (made bool) {
	if c.Scarce() {
		r := c.space.reserve
		used, err := c.usedSize(ctx)
		disk := r.Space()
		surplus := disk.Free + disk.Held + sizeOf(c.path) - used - checkpointSize(used, c.logSize())
		if err != nil || surplus < 0 {
			return false
		}
		// Each loan lets whatever filled the disk take some of the reserve.
		if disk.Full() && time.Since(time.Unix(0, c.space.failed.Load())) < retryFull {
			return false
		}
		defer func() {
			if disk.Full() && !made {
				c.space.failed.Store(time.Now().UnixNano())
			}
		}()
		defer r.Lend()()
		// Whatever is filling the disk may be at it still.
		time.Sleep(settling)
		if disk.Spare()-r.Space().Spare() > min(surplus, reserve.Floor) {
			return false
		}
	}
	conn, err := c.db.Connect()
	if err != nil {
		return false
	}
	defer conn.Close()
	_, err = conn.Exec(ctx, statements)
	return err == nil
}

// usedSize returns how much of the catalog's file is in use.
func (c *Catalog) usedSize(ctx context.Context) (int64, error) {
	conn, err := c.db.Connect()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return conn.Int(ctx, "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = current_database()")
}

// Growth is what a commit would add to the catalog's disk.
type Growth uint8

// The kinds of growth.
const (
	NoGrowth Growth = iota
	// Records is definitions, and the catalog's account of files that have gone or been rewritten.
	Records
	// Rows is users' data too.
	Rows
)

// Growth returns what the transaction's commit would add.
func (tx *Tx) Growth() Growth {
	bringsRows := func(kind string) bool { return strings.HasPrefix(kind, inserted) || strings.HasPrefix(kind, Updated) }
	switch {
	case tx.log.WroteRows(),
		slices.ContainsFunc(tx.pending, func(c change) bool { return bringsRows(c.kind) }),
		tx.Locked() && slices.ContainsFunc(tx.write.changes, bringsRows):
		return Rows
	case len(tx.pending) > 0 || tx.Locked() && tx.write.dirty:
		return Records
	}
	return NoGrowth
}
