package catalog

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/duck"
)

// Config says how a catalog is opened.
type Config struct {
	Engine duck.Config
	Now    func() time.Time
	// Create says that the file is new. Without it, a file that holds no catalog
	// is an error, so that a damaged catalog is never replaced by an empty one.
	Create bool
}

// Catalog is an open catalog. It is safe for concurrent use.
type Catalog struct {
	db     *duck.DB
	path   string
	now    func() time.Time
	uuid   string
	system []*SystemRelation

	published atomic.Pointer[state]
	// These two are not taken back by a rollback: a client may have seen the id.
	nextID, nextOperation atomic.Int64

	indexes indexes
	pins    pins
	heaps   heapLocks
	lock    chan struct{}
	// The writer lock guards the rest: the last commit to touch each table, the
	// statistics that it left if it was an append, and its stamp. That map is shared, and so copied to change it.
	changed map[ID]CommitID
	stats   map[ID]*tableStats
	stamps  map[ID]stamp
}

// head is the newest row of pga_commit.
type head struct {
	commit       CommitID
	definitions  CommitID // the last commit that changed Definitions
	nextSnapshot SnapshotID
	nextFile     FileID
	snapshotTime time.Time
}

// state is what the last commit left. It is never changed once published.
type state struct {
	head
	defs *Definitions
	// stamps is nil in a state that was read from the database, or that a transaction has changed.
	stamps map[ID]stamp
	// committing says that the database may already be one commit further.
	committing bool
}

// Open opens a catalog, and migrates it if it is of an older format.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	db, err := duck.Open(config.Engine)
	if err != nil {
		return nil, fmt.Errorf("cannot open the catalog %s: %w", config.Engine.Path, err)
	}
	c := &Catalog{db: db, path: config.Engine.Path, now: config.Now, lock: make(chan struct{}, 1), changed: map[ID]CommitID{}, stats: map[ID]*tableStats{}, stamps: map[ID]stamp{}}
	if err := c.load(ctx, config.Create); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot use the catalog %s: %w", config.Engine.Path, err)
	}
	return c, nil
}

func (c *Catalog) load(ctx context.Context, create bool) error {
	conn, err := c.db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	var version int64
	if !create {
		if version, err = formatVersion(ctx, conn); err != nil {
			return err
		}
	}
	if err := migrate(ctx, conn, version); err != nil {
		return err
	}
	if err := conn.Do(useCatalog); err != nil {
		return err
	}
	err = conn.Each(ctx, `
		SELECT catalog_uuid::TEXT, max(next_catalog_id), max(next_operation_id)
		FROM pga_catalog, pga_commit GROUP BY ALL`, func(r duck.Row) error {
		c.uuid = r.Text(0)
		c.nextID.Store(r.Int(1))
		c.nextOperation.Store(r.Int(2))
		return nil
	})
	if err != nil {
		return err
	}
	if c.system, err = readSystemRelations(ctx, conn); err != nil {
		return err
	}
	s, err := readState(ctx, conn, nil)
	if err != nil {
		return err
	}
	s.stamps = c.stamps
	c.published.Store(s)
	return nil
}

const useCatalog = "SET schema = '" + SchemaName + "'"

// readState reads the state that conn sees, reusing known's definitions if
// they are still the same.
func readState(ctx context.Context, conn *duck.Conn, known *state) (*state, error) {
	heads, err := duck.Collect(ctx, conn, `
		SELECT commit_id, definitions_id, next_snapshot_id, next_file_id, snapshot_time
		FROM pga_commit ORDER BY commit_id DESC LIMIT 1`, func(r duck.Row) head {
		return head{CommitID(r.Int(0)), CommitID(r.Int(1)), SnapshotID(r.Int(2)), FileID(r.Int(3)), r.Time(4)}
	})
	if err != nil {
		return nil, err
	}
	if len(heads) == 0 {
		return nil, damaged("pga_commit is empty")
	}
	s := &state{head: heads[0]}
	if known != nil && known.definitions == s.definitions {
		s.defs = known.defs
		return s, nil
	}
	s.defs, err = readDefinitions(ctx, conn)
	return s, err
}

// UUID identifies the catalog, and every copy of it.
func (c *Catalog) UUID() string { return c.uuid }

// Now reads the catalog's clock, to the microsecond.
func (c *Catalog) Now() time.Time { return c.now().UTC().Truncate(time.Microsecond) }

// NewID issues an id. It needs no lock, so that a table's files can be written
// before the table is created.
func (c *Catalog) NewID() ID { return ID(c.nextID.Add(1) - 1) }

// Definitions returns the definitions as last committed.
func (c *Catalog) Definitions() *Definitions { return c.published.Load().defs }

// LastCommit returns the number of the last commit.
func (c *Catalog) LastCommit() CommitID { return c.published.Load().commit }

// Connect opens a connection to the catalog's database, outside any Tx.
func (c *Catalog) Connect() (*duck.Conn, error) {
	conn, err := c.db.Connect()
	if err != nil {
		return nil, err
	}
	if err := conn.Do(useCatalog); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// largeLog is the size of DuckDB's log from which Compact does its work.
const largeLog = 1 << 20

// Compact folds the log into the catalog's file, where the space of deleted rows
// is then used again. Left to itself, DuckDB waits for a log many times as large.
func (c *Catalog) Compact(ctx context.Context) {
	if info, err := os.Stat(c.path + ".wal"); err != nil || info.Size() < largeLog {
		return
	}
	if conn, err := c.Connect(); err == nil {
		defer conn.Close()
		_, _ = conn.Exec(ctx, "CHECKPOINT") // refused beside some transactions, and then left for next time
	}
}

// Close closes the catalog. Every Tx must be closed first.
func (c *Catalog) Close() { c.db.Close() }
