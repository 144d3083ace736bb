package duck

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// Begin starts a transaction. If that fails, the connection is in none.
func (c *Conn) Begin() error {
	if err := c.presence.enter(context.Background()); err != nil {
		return err
	}
	if err := c.execKept(context.Background(), "BEGIN", nil); err != nil {
		c.Rollback()
		c.presence.leave()
		return err
	}
	c.presence.inTransaction = true
	return nil
}

// Rollback ends the transaction, unless DuckDB has. Even that takes memory. If there is
// none, the next statement tries again, and so never runs in what is left of this one.
func (c *Conn) Rollback() { _ = c.rollBack() }

func (c *Conn) rollBack() error {
	c.unended = false
	err := c.execKept(context.Background(), "ROLLBACK", nil)
	if !pgerr.Is(err, pgerr.OutOfMemory) {
		c.presence.endTransaction()
		return nil
	}
	c.unended = true
	return err
}

// start readies the connection for a statement.
func (c *Conn) start() error {
	c.watch.begin()
	c.presence.endStream()
	if c.unended {
		return c.rollBack()
	}
	return nil
}

// Commit ends the transaction durably. DuckDB syncs its log but not the log's folder,
// so a power cut could take a log that is new, as it is after each checkpoint.
func (c *Conn) Commit() error {
	if err := c.execKept(context.Background(), "COMMIT", nil); err != nil {
		c.Rollback() // it may have failed before it reached the transaction
		return err
	}
	c.presence.endTransaction()
	if err := c.db.folder.sync(); err != nil {
		// The commit is visible and may not last.
		return c.db.fatal(pgerr.New(pgerr.StatementCompletionUnknown, "cannot sync the folder of the catalog: %w", err))
	}
	return nil
}

// LogFull reports whether Commit failed for lack of room to write the log. DuckDB has
// then cut the log back and rolled back, which is not so after a failed sync or checkpoint.
func LogFull(err error) bool {
	return err != nil && failedLogWrite.MatchString(err.Error())
}

var failedLogWrite = regexp.MustCompile(
	`^Failed to commit: (?:Could not write|Cannot open) file ".*": (?:No space left on device|Dis[ck] quota exceeded|File too large)$`)

// coarsestTime is the longest that a file system gives the same time to changes.
const coarsestTime = 2 * time.Second

// folder is the one that holds a database. Syncing it for each commit would flush the
// drive twice, so it is left alone while its time shows that no name has changed.
type folder struct {
	file *os.File // nil for a database in memory

	mu       sync.Mutex
	modified time.Time
	seen     time.Time // when that time was first read
	// settled says that a sync began so long after, that a later change has another time.
	settled bool
}

func (f *folder) open(database string) (err error) {
	if database != "" {
		f.file, err = os.Open(filepath.Dir(database))
	}
	return err
}

func (f *folder) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing was written through it
	}
}

func (f *folder) sync() error {
	if f.file == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !info.ModTime().Equal(f.modified) {
		f.modified, f.seen, f.settled = info.ModTime(), time.Now(), false
	}
	if f.settled {
		return nil
	}
	late := time.Since(f.seen) > coarsestTime
	if err := f.file.Sync(); err != nil {
		return err
	}
	f.settled = late
	return nil
}
