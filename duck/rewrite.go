package duck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dredge/dredge/pgerr"
)

const (
	draftSuffix   = ".scrub"
	logSuffix     = ".wal"
	rewriteSpills = "scrub"
)

// ErrBusy is the failure of a Rewrite that could not have the database to itself.
var ErrBusy = pgerr.New(pgerr.LockNotAvailable, "a transaction is still open")

// Rewrite puts a new file, with only the live rows, in the place of the database's file
// and log. Connections stay, with their temporary tables, and their statements wait
// meanwhile. It returns for how long they had to. Once it has the database to itself it
// calls ready, which must use no connection, and may refuse.
//
// The log is folded into the old file first, so that one rename replaces all. A crash
// leaves either file whole, and perhaps a draft, which the next Open removes.
func (db *DB) Rewrite(ctx context.Context, patience time.Duration, ready func() error) (pause time.Duration, err error) {
	waiting, cancel := context.WithTimeoutCause(ctx, patience, ErrBusy)
	defer cancel()
	select {
	case db.rewriting <- struct{}{}:
		defer func() { <-db.rewriting }()
	case <-waiting.Done():
		return 0, context.Cause(waiting)
	}
	defer func() { err = errors.Join(err, removeDraft(db.config.Path)) }()
	d, err := db.newDraft()
	if err != nil {
		return 0, err
	}
	defer d.close()
	conn, err := db.Connect()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	conn.presence.gate = nil
	if err := db.gate.close(waiting); err != nil {
		return 0, err
	}
	defer db.gate.open()
	if err := ready(); err != nil {
		return 0, err
	}
	began := time.Now()
	err = conn.detached(ctx, func() error { return db.replaceWith(ctx, d) })
	return time.Since(began), err
}

// draft is the new file. It has an engine of its own, since a failure to write it, as on
// a full disk, would invalidate the database.
type draft struct {
	db   *DB // nil once it is closed
	path string
}

func (db *DB) newDraft() (_ *draft, err error) {
	d := &draft{path: db.config.Path + draftSuffix}
	if err := removeDraft(db.config.Path); err != nil {
		return nil, err
	}
	config := Config{Path: d.path, MemoryLimit: db.limits.apart}
	if dir := db.config.SpillDir; dir != "" {
		_ = os.Mkdir(dir, 0o700) // as in connectApart
		config.SpillDir = filepath.Join(dir, rewriteSpills)
	}
	if d.db, err = Open(config); err != nil {
		return nil, err
	}
	old, err := os.Stat(db.config.Path)
	if err == nil {
		err = os.Chmod(d.path, old.Mode())
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *draft) close() {
	if d.db != nil {
		d.db.Close()
		d.db = nil
	}
}

func removeDraft(path string) error {
	return errors.Join(os.RemoveAll(path+draftSuffix+logSuffix), os.RemoveAll(path+draftSuffix))
}

// fill copies a database into the draft, and closes that.
func (d *draft) fill(ctx context.Context, from string) error {
	defer d.close()
	conn, err := d.db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	name, err := conn.databaseName(ctx)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, Copying+fmt.Sprintf(`
		ATTACH %s AS unscrubbed (TYPE duckdb, READ_ONLY);
		COPY FROM DATABASE unscrubbed TO %s;
		DETACH unscrubbed;
		CHECKPOINT`, Quote(from), Ident(name)))
	return err
}

func (c *Conn) databaseName(ctx context.Context) (name string, err error) {
	err = c.Each(ctx, "SELECT current_database()", func(r Row) error {
		name = r.Text(0)
		return nil
	})
	return name, err
}

// replaceWith fills the draft, and gives it the name of the database's closed file.
func (db *DB) replaceWith(ctx context.Context, d *draft) error {
	path := db.config.Path
	if err := removeEmptyLog(path); err != nil {
		return err
	}
	if err := d.fill(ctx, path); err != nil {
		return err
	}
	if err := removeEmptyLog(d.path); err != nil {
		return err
	}
	// The old log must not come back beside the new file, nor the old file beside a new log.
	if err := db.folder.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(d.path, path); err != nil {
		return err
	}
	if err := db.folder.file.Sync(); err != nil {
		return db.fatal(fmt.Errorf("cannot sync the folder of the catalog: %w", err))
	}
	return nil
}

// removeEmptyLog fails if a closed database is not all in its file.
func removeEmptyLog(path string) error {
	switch info, err := os.Stat(path + logSuffix); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Size() > 0:
		return fmt.Errorf("the log of %s was not folded into it", path)
	}
	return os.Remove(path + logSuffix)
}

// detached does some work while the engine has the database's file closed.
func (c *Conn) detached(ctx context.Context, work func() error) error {
	name, err := c.databaseName(ctx)
	if err != nil {
		return err
	}
	name = Ident(name)
	// A sequence's position may be only in memory, and so needs a checkpoint even with an empty log.
	if err := c.Do("PRAGMA force_checkpoint; CHECKPOINT"); err != nil {
		return err
	}
	// The engine needs some database to be in use.
	if err := c.Do("ATTACH IF NOT EXISTS ':memory:' AS meanwhile; USE meanwhile; DETACH " + name); err != nil {
		return c.db.fatal(err)
	}
	failure := work()
	if err := c.Do(fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb); USE %[2]s; DETACH meanwhile", Quote(c.db.config.Path), name)); err != nil {
		return c.db.fatal(err)
	}
	return failure
}

// fatal reports that nothing more may be built on the database until it is opened again.
func (db *DB) fatal(err error) error {
	if db.onFatal != nil {
		db.onFatal(err)
	}
	return err
}
