// Package sql is a client's session: it parses statements, checks rights, keeps
// transactions and settings, and routes each statement to the engine, to a lake
// operation or to a function. The only SQL of a user's that reaches the engine is
// what package translate has written.
package sql

import (
	"context"
	"fmt"
	"sync"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/internal/textfile"
)

// Server holds what the sessions of one lake share.
type Server struct {
	lake      *lake.Lake
	functions *functions.Registry
	version   string

	mu       sync.Mutex
	sessions map[int32]*Session
}

// NewServer returns a server for a lake. The version is Dredge's own.
func NewServer(l *lake.Lake, version string) *Server {
	return &Server{lake: l, functions: functions.NewRegistry(), version: version, sessions: map[int32]*Session{}}
}

// Verifier returns the password verifier of a role, or "" if it cannot log in.
func (srv *Server) Verifier(_ context.Context, user string) (string, error) {
	if role := srv.lake.Catalog.Definitions().RoleNamed(user); role != nil && role.Login {
		return role.Verifier, nil
	}
	return "", nil
}

// IsAdmin reports whether a role may use the connections that are kept for admins.
func (srv *Server) IsAdmin(user string) bool {
	defs := srv.lake.Catalog.Definitions()
	role := defs.RoleNamed(user)
	return role != nil && defs.IsAdmin(role.ID)
}

// Open starts a session for a client that has logged in.
func (srv *Server) Open(ctx context.Context, startup pgdata.Startup, client pgdata.Client) (*Session, error) {
	role := srv.lake.Catalog.Definitions().RoleNamed(startup.User)
	if role == nil {
		return nil, pgerr.New(pgerr.InvalidAuthorization, "role %q does not exist", startup.User)
	}
	if !srv.lake.Catalog.Definitions().Allows(role.ID, catalog.Connect, catalog.Database) {
		return nil, pgerr.New(pgerr.InsufficientPrivilege, "permission denied for database %q", startup.Database).
			WithDetail("User does not have CONNECT privilege.")
	}
	tx, err := srv.lake.NewTx(fmt.Sprintf("connection %d", startup.ProcessID))
	if err != nil {
		return nil, err
	}
	s := &Session{
		server: srv, startup: startup, client: client, tx: tx, user: role.ID,
		statements: map[string]*statement{}, portals: map[string]*portal{},
	}
	s.advisory = newAdvisoryLocks(tx.Owner())
	tx.SendNotices(s.notify)
	tx.Conditions = conditions{s}
	tx.Texts = textfile.Reader{Dates: func() datetime.Reader { return datetime.Reader{Order: s.settings.dateOrder(), Zone: s.settings.zone} }}
	if err := s.initSettings(ctx); err != nil {
		tx.Close()
		return nil, err
	}
	s.shown.startup, s.shown.user, s.shown.backendStart = startup, role.ID, srv.lake.Catalog.Now()
	s.showIdle()
	if err := srv.admit(s, role, tx.Definitions().IsAdmin(role.ID)); err != nil {
		tx.Close()
		return nil, err
	}
	s.startIdleTimer()
	return s, nil
}

// Sessions returns the number of open sessions.
func (srv *Server) Sessions() int {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return len(srv.sessions)
}

func (srv *Server) forget(s *Session) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s.startup.ProcessID)
}

// processIDs returns the session of each owner of locks that has one.
func (srv *Server) processIDs() map[*locks.Owner]int32 {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	pids := map[*locks.Owner]int32{}
	for pid, s := range srv.sessions {
		pids[s.tx.Owner()] = pid
	}
	return pids
}
