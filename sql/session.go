package sql

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// Session is one client's session. Its methods are those of the protocol, and
// are called by one goroutine at a time.
type Session struct {
	server  *Server
	startup pgdata.Startup
	client  pgdata.Client
	user    catalog.ID // the role that logged in

	tx       *lake.Tx
	block    block
	settings settings
	advisory advisoryLocks

	statements  map[string]*statement
	portals     map[string]*portal
	portalsMade int

	shown shownActivity
	idle  *time.Timer // ends a session that sits in a transaction for too long
}

// Query runs a simple query. Its statements are one transaction, unless they
// say otherwise.
func (s *Session) Query(ctx context.Context, sql string) error {
	return s.serve(func() error {
		s.CloseStatement("")
		s.ClosePortal("")
		statements, err := s.parse(sql)
		if err != nil {
			return err
		}
		if len(statements) == 0 {
			return s.client.Complete("")
		}
		for i, stmt := range statements {
			p := &portal{statement: stmt, simple: true}
			_, err := s.execute(ctx, p, 0, i == len(statements)-1)
			if p.close(); err != nil {
				return err
			}
		}
		if !s.block.explicit {
			s.closePortals(endsWithTransaction)
		}
		return nil
	})
}

// serve answers one message. An error aborts the transaction.
func (s *Session) serve(answer func() error) error {
	s.stopIdleTimer()
	defer s.startIdleTimer()
	defer s.showIdle()
	err := answer()
	if err != nil {
		s.Fail()
	}
	return err
}

// Sync ends the implicit transaction of an extended query.
func (s *Session) Sync(ctx context.Context) error {
	return s.serve(func() error {
		if s.block.failed {
			return nil
		}
		if s.block.explicit {
			return s.tx.WriteGathered(ctx)
		}
		s.closePortals(endsWithTransaction)
		return s.commit(ctx)
	})
}

// Status says where the session stands.
func (s *Session) Status() pgdata.TxStatus {
	switch {
	case s.block.failed:
		return pgdata.TxFailed
	case s.block.explicit:
		return pgdata.TxOpen
	}
	return pgdata.TxIdle
}

// Close ends the session, rolling back its transaction.
func (s *Session) Close() {
	s.stopIdleTimer()
	s.closePortals(anyPortal)
	s.advisory.transaction.Truncate(0)
	s.advisory.unlockAll()
	s.tx.Close()
	s.server.forget(s)
}

func (s *Session) notify(notice *pgerr.Error) {
	if s.settings.shows(notice.Severity) {
		s.client.Notice(notice)
	}
}

var (
	errIdleSession       = pgerr.New(pgerr.IdleSessionTimeout, "terminating connection due to idle-session timeout")
	errIdleInTransaction = pgerr.New(pgerr.IdleInTransactionTimeout, "terminating connection due to idle-in-transaction timeout")
)

// startIdleTimer bounds the wait for the next message. A transaction that holds the
// writer lock or a lake table keeps other writers waiting.
func (s *Session) startIdleTimer() {
	name, ended := idleSession, errIdleSession
	if s.block.explicit || !s.block.began.IsZero() {
		name, ended = idleInTransaction, errIdleInTransaction
	}
	limit := s.settings.duration(name)
	if locked := s.settings.duration(idleWithLock); s.tx.HoldsLake() && locked > 0 && (limit == 0 || locked < limit) {
		limit, name = locked, idleWithLock
	}
	if limit > 0 {
		s.idle = time.AfterFunc(limit, func() { s.startup.Terminate(ended.WithDetail("The limit is the setting %s.", name)) })
	}
}

// atClient runs a read or a write in the middle of a statement. A client that stalls
// there is as good as idle, to the writers that wait for its transaction.
func (s *Session) atClient(transfer func() error) error {
	if s.tx.HoldsLake() {
		s.startIdleTimer()
		defer s.stopIdleTimer()
	}
	return transfer()
}

func (s *Session) stopIdleTimer() {
	if s.idle != nil {
		s.idle.Stop()
		s.idle = nil
	}
}

// parse also keeps a text confidential if it has the arguments of a prepared statement that is.
func (s *Session) parse(sql string) ([]*statement, error) {
	statements, err := parse(sql)
	confidential := slices.ContainsFunc(statements, func(stmt *statement) bool {
		execute := stmt.node.GetExecuteStmt()
		if execute == nil {
			return stmt.confidential
		}
		prepared := s.statements[execute.Name]
		return stmt.confidential || prepared != nil && prepared.confidential
	})
	for _, stmt := range statements {
		stmt.confidential = confidential
	}
	return statements, err
}

func parse(sql string) ([]*statement, error) {
	raw, err := translate.Parse(sql)
	statements := make([]*statement, len(raw))
	lower := strings.ToLower(sql)
	confidential := strings.Contains(lower, "password") || strings.Contains(lower, "erase_rows") || strings.Contains(lower, "erase_subject")
	for i, r := range raw {
		statements[i] = &statement{source: sql, node: intoAsCreate(r.Stmt), confidential: confidential}
	}
	return statements, err
}
