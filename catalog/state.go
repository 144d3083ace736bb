package catalog

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// head is the newest row of pga_commit.
type head struct {
	commit CommitID
	// definitions is the last commit that changed Definitions, other than by a new layout.
	definitions  CommitID
	nextSnapshot SnapshotID
	nextFile     FileID
	snapshotTime time.Time
}

// state is what a commit left. It is never changed once published.
type state struct {
	head
	defs   *Definitions
	stamps map[ID]stamp
	// erased has the commit of each table's last erasure since the catalog was opened.
	erased map[ID]CommitID
}

// stamp tells a table's versions apart, among those made since the catalog was
// opened. Two with the same count of rewrites differ only by appended files.
type stamp struct{ versions, rewrites int64 }

// link is a state's place among the commits.
type link struct {
	*state
	// next is set before the next commit begins, and cleared if that fails. So a
	// reader never waits for a commit, and can still tell which side of it it is on.
	next atomic.Pointer[link]
}

// find returns the state that a connection sees, whose transaction began after
// the link was published.
func (l *link) find(ctx context.Context, conn *duck.Conn) (*link, error) {
	if l.next.Load() == nil {
		return l, nil
	}
	seen, err := conn.Int(ctx, "SELECT max(commit_id) FROM pga_commit")
	if err != nil {
		return nil, err
	}
	for ; l != nil; l = l.next.Load() {
		if l.commit == CommitID(seen) {
			return l, nil
		}
	}
	return nil, damaged("commit %d was not made by this server", seen)
}

// resolve returns the newest state, having found out what became of a commit whose
// outcome was unknown. The writer lock must be held.
func (c *Catalog) resolve(ctx context.Context) (*state, error) {
	last := c.published.Load()
	if last.next.Load() == nil {
		return last.state, nil
	}
	actual, err := last.find(ctx, c.committer.conn)
	if err != nil {
		return nil, err
	}
	actual.next.Store(nil)
	c.published.Store(actual)
	return actual.state, nil
}

func readState(ctx context.Context, conn *duck.Conn) (*state, *pga.Commit, error) {
	var last *pga.Commit
	err := pga.Each(ctx, conn, "ORDER BY commit_id DESC LIMIT 1", func(r pga.Commit) error {
		last = &r
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if last == nil {
		return nil, nil, damaged("pga_commit is empty")
	}
	s := &state{head: head{CommitID(last.ID), CommitID(last.Definitions), SnapshotID(last.NextSnapshot), FileID(last.NextFile), last.SnapshotTime}}
	s.defs, err = readDefinitions(ctx, conn)
	return s, last, err
}
