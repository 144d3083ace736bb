package duck

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/pgerr"
)

// Rank says how soon a connection's statements are stopped when the memory that they
// share with commits runs short.
type Rank uint8

// The ranks.
const (
	// Vital statements are never stopped. A new connection has this rank.
	Vital Rank = iota
	// Favoured ones go on where Ordinary ones are stopped.
	Favoured
	Ordinary
)

// SetRank ranks the statements that follow. One whose context cannot end is always Vital.
func (c *Conn) SetRank(rank Rank) { c.watch.rank = rank }

// watch is what the guard knows of a connection.
type watch struct {
	rank    Rank
	began   time.Time // of the statement
	stopped atomic.Bool
}

func (w *watch) begin() {
	w.began = time.Now()
	w.stopped.Store(false)
}

// guard stops statements before what cannot spill fills an instance. DuckDB does not say
// whose memory that is, so it takes the one that has run longest, and looks again.
type guard struct {
	limit int64

	mu      sync.Mutex
	running map[*Conn]struct{} // those that are in the engine now
	armed   bool               // a look is due or under way
	used    int64

	// looking guards probe, and is taken before mu.
	looking sync.Mutex
	probe   *Conn
	// keys is what the keys of tables took when they were last measured.
	keys     int64
	keysSeen time.Time
}

const (
	// youngest is the age below which a statement cannot have taken much.
	youngest = 10 * time.Millisecond
	// fastestGrowth, in bytes a second, decides how soon to look again.
	fastestGrowth           = 8 << 30
	soonestLook, latestLook = 2 * time.Millisecond, 100 * time.Millisecond
)

func (g *guard) open(db *DB) (err error) {
	g.limit, g.running = db.limits.own, map[*Conn]struct{}{}
	g.probe, err = db.Connect()
	return err
}

func (g *guard) close() {
	g.looking.Lock()
	defer g.looking.Unlock()
	if g.probe != nil {
		g.probe.Close()
		g.probe = nil
	}
}

// share returns how much may be in use before a statement of a rank is stopped.
func (g *guard) share(rank Rank) int64 {
	if rank == Favoured {
		return g.limit / 10 * 7
	}
	return g.limit / 10 * 6
}

func (g *guard) enter(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[c] = struct{}{}
	if !g.armed {
		g.armed = true
		time.AfterFunc(youngest, g.look)
	}
}

func (g *guard) leave(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.running, c)
}

func (g *guard) look() {
	g.looking.Lock()
	defer g.looking.Unlock()
	var used int64
	if g.probe != nil && g.anyOld() {
		used = g.measure()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shed(used)
	g.used, g.armed = used, len(g.running) > 0
	if g.armed {
		safe := time.Duration(float64(g.share(Ordinary)-used) / fastestGrowth * float64(time.Second))
		time.AfterFunc(min(max(safe, soonestLook), latestLook), g.look)
	}
}

func (g *guard) anyOld() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.running {
		if time.Since(c.watch.began) >= youngest {
			return true
		}
	}
	return false
}

// measure returns the memory that DuckDB can neither spill nor drop. The keys of tables
// count only while they grow, since stopping a statement frees no others.
func (g *guard) measure() (used int64) {
	before := g.keys
	err := g.probe.Each(context.Background(), `
		SELECT sum(memory_usage_bytes) FILTER (tag = 'ALLOCATOR')::BIGINT, sum(memory_usage_bytes) FILTER (tag = 'ART_INDEX')::BIGINT
		FROM duckdb_memory()`, func(r Row) error {
		used, g.keys, g.keysSeen = r.Int(0), r.Int(1), time.Now()
		return nil
	})
	switch {
	case err != nil:
		return g.limit
	case g.keys > before && g.keys > g.keyShare(Ordinary):
		return used + g.keys
	}
	return used
}

// keyShare leaves room for a commit, which makes a transaction's keys a second time.
func (g *guard) keyShare(rank Rank) int64 { return g.share(rank) / 10 * 6 }

// keysNow returns the memory of the keys, from a look that is no older than some time.
func (g *guard) keysNow(age time.Duration) int64 {
	g.looking.Lock()
	defer g.looking.Unlock()
	if g.probe != nil && (time.Since(g.keysSeen) >= age || g.keys > g.keyShare(Ordinary)) {
		g.measure()
	}
	return g.keys
}

// AddKeys runs a statement that may add keys to tables, and fails if it has made them
// outgrow their share. Keys cannot spill, and a commit without room for them is fatal.
func (c *Conn) AddKeys(statement func() error) error {
	g := &c.db.guard
	began, before := time.Now(), g.keysNow(math.MaxInt64)
	if err := statement(); err != nil {
		return err
	}
	age := 2 * youngest
	if time.Since(began) >= youngest {
		age = 0
	}
	if share := g.keyShare(c.watch.rank); g.keysNow(age) > max(share, before) {
		return pgerr.New(pgerr.OutOfMemory, "out of memory for keys").
			WithDetail("The keys of all heap tables together may take %s.", humanize.Bytes(uint64(share))).
			WithHint("Raise --memory-limit, or keep these rows in a lake table.")
	}
	return nil
}

// shed stops one more statement, unless one is on its way out and the use has not grown.
func (g *guard) shed(used int64) {
	var oldest *Conn
	leaving := false
	for c := range g.running {
		switch w := &c.watch; {
		case w.stopped.Load():
			leaving = true
			bindings.Interrupt(c.handle) // DuckDB forgets one that comes as a statement starts
		case used <= g.share(w.rank) || time.Since(w.began) < youngest:
		case oldest == nil || w.rank > oldest.watch.rank || w.rank == oldest.watch.rank && w.began.Before(oldest.watch.began):
			oldest = c
		}
	}
	if oldest != nil && (!leaving || used > g.used) {
		oldest.watch.stopped.Store(true)
		bindings.Interrupt(oldest.handle)
	}
}

func (g *guard) refusal() error {
	return pgerr.New(pgerr.OutOfMemory, "out of memory").
		WithDetail("Statements that share the catalog's memory may hold %s that cannot spill, and this one had run longest.",
			humanize.Bytes(uint64(g.share(Ordinary)))).
		WithHint("Raise --memory-limit. A query that reads only lake tables may use all of it.")
}
