package sql

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
)

// activity is a session as others see it, in pg_stat_activity.
type activity struct {
	startup     pgdata.Startup
	user        catalog.ID
	application string
	state       string
	query       string

	backendStart, transactionStart, queryStart, stateChange time.Time
}

// shownActivity is the one part of a session that other sessions read.
type shownActivity struct {
	mu sync.Mutex
	activity
}

// showActive publishes the statement that the session is about to run.
func (s *Session) showActive(stmt *statement) {
	now, query := s.server.lake.Catalog.Now(), stmt.source
	if stmt.confidential {
		query = "<not shown>"
	}
	s.shown.mu.Lock()
	defer s.shown.mu.Unlock()
	s.shown.state, s.shown.query, s.shown.queryStart, s.shown.stateChange = "active", query, now, now
	if s.shown.transactionStart = s.block.began; s.block.began.IsZero() {
		s.shown.transactionStart = now
	}
}

// showIdle publishes that the session waits for its client.
func (s *Session) showIdle() {
	state := "idle"
	if s.block.failed {
		state = "idle in transaction (aborted)"
	} else if s.block.explicit {
		state = "idle in transaction"
	}
	s.shown.mu.Lock()
	defer s.shown.mu.Unlock()
	if s.shown.application = s.settings.text("application_name"); s.shown.state != state {
		s.shown.state, s.shown.stateChange, s.shown.transactionStart = state, s.server.lake.Catalog.Now(), s.block.began
	}
}

// activities returns every session as a role may see it. Only an admin sees the
// statements of other roles.
func (srv *Server) activities(viewer catalog.ID) (all []activity) {
	defs := srv.lake.Catalog.Definitions()
	srv.mu.Lock()
	defer srv.mu.Unlock()
	for _, s := range srv.sessions {
		s.shown.mu.Lock()
		a := s.shown.activity
		s.shown.mu.Unlock()
		if !defs.IsAdmin(viewer) && !defs.IsMember(viewer, a.user) {
			a.query = "<insufficient privilege>"
		}
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b activity) int { return cmp.Compare(a.startup.ProcessID, b.startup.ProcessID) })
	return all
}
