package catalog

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/catalog/internal/commit"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/internal/reserve"
)

// Config says how a catalog is opened.
type Config struct {
	Engine duck.Config
	Now    func() time.Time
	// Create says that the file is new. Without it, a file that holds no catalog
	// is an error, so that a damaged catalog is never replaced by an empty one.
	Create bool
	// OnCommit, if set, is called under the writer lock when a commit is durable and
	// has become LastCommit.
	OnCommit func()
	// Reserve, if set, is that of the catalog's disk.
	Reserve *reserve.Reserve
	// Unlisted, if set, gives the rest of what is stored, for metastore.usage.
	Unlisted func() ([]Unlisted, error)
}

// Catalog is an open catalog. It is safe for concurrent use.
type Catalog struct {
	db     *duck.DB
	path   string
	now    func() time.Time
	uuid   string
	system []*SystemRelation

	onCommit func()
	unlisted func() ([]Unlisted, error)

	published atomic.Pointer[link]
	// These two are not taken back by a rollback: a client may have seen the id.
	nextID, nextOperation atomic.Int64

	locks     locks.Table
	queue     commit.Queue[set]
	indexes   indexes
	pins      pins
	heaps     heapClock
	deletions deletions
	abandoned abandoned
	space     space

	// The writer lock guards the rest. Groups are committed on committer's
	// connection, and stats has what an append left of a table's statistics.
	committer *Tx
	stats     map[ID]*tableStats
}

// Open opens a catalog, and migrates it if it is of an older format.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	db, err := duck.Open(config.Engine)
	if err != nil {
		return nil, fmt.Errorf("cannot open the catalog %s: %w", config.Engine.Path, err)
	}
	c := &Catalog{db: db, path: config.Engine.Path, now: config.Now, onCommit: config.OnCommit, unlisted: config.Unlisted, stats: map[ID]*tableStats{}}
	c.queue.Commit, c.heaps.tables, c.deletions.running = c.commitGroup, map[ID]heapTimes{}, map[*deletion]struct{}{}
	c.space.reserve = config.Reserve
	c.Scarce()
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
	err = conn.Each(ctx, "SELECT catalog_uuid::TEXT FROM pga_catalog", func(r duck.Row) error {
		c.uuid = r.Text(0)
		return nil
	})
	if err != nil {
		return err
	}
	if c.system, err = readSystemRelations(ctx, conn, c.Now); err != nil {
		return err
	}
	s, last, err := readState(ctx, conn)
	if err != nil {
		return err
	}
	c.published.Store(&link{state: s})
	c.nextID.Store(last.NextID)
	c.nextOperation.Store(last.NextOperation)
	c.committer, err = c.NewTx("the committer")
	return err
}

const useCatalog = "SET schema = '" + SchemaName + "'"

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

// Close closes the catalog. Every Tx must be closed first.
func (c *Catalog) Close() {
	c.committer.Close()
	if c.Scarce() {
		c.checkpoint(context.Background(), "CHECKPOINT")
	}
	c.db.Close()
}
