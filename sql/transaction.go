package sql

import (
	"context"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// block is the state of the session's transaction.
type block struct {
	began    time.Time // zero before its first statement
	explicit bool      // it was opened by BEGIN
	failed   bool      // it has been rolled back, and waits for the client to end it
	worked   bool      // it has run a statement that reads or writes

	// modes are the settings of the transaction that were set outside any savepoint. They outlast a failure, for AND CHAIN.
	modes      map[string]string
	savepoints []savepoint
	deferrals  deferrals
	// portalsBefore is how many portals the session had made at its start.
	portalsBefore int
}

func (b *block) noteMode(name, value string) {
	if b.modes == nil {
		b.modes = map[string]string{}
	}
	if len(b.savepoints) == 0 {
		b.modes[name] = value
	}
}

// begin opens an implicit transaction, unless one is open.
func (s *Session) begin() {
	if s.block.began.IsZero() {
		s.block.began, s.block.portalsBefore = s.server.lake.Catalog.Now(), s.portalsMade
	}
}

// commit ends the transaction. It returns when the sweeps in it are done.
func (s *Session) commit(ctx context.Context) error {
	if s.block.began.IsZero() {
		return nil
	}
	s.tx.TakeLease().Release()
	s.tx.Conn().SetRank(duck.Vital)
	err := s.checkDeferred(ctx, func(catalog.Reference) bool { return true })
	if err == nil {
		err = s.tx.Commit(ctx)
	}
	if err != nil {
		s.block.explicit, s.block.savepoints = false, nil
		return err
	}
	s.block = block{}
	s.advisory.transaction.Truncate(0)
	s.tx.EndStatement()
	s.settings.commit()
	return s.applySettings()
}

// Fail aborts the transaction. Unless it has a savepoint to go back to, it is
// rolled back at once, so that a client that is slow to notice holds no lock.
func (s *Session) Fail() {
	if len(s.block.savepoints) > 0 {
		s.block.failed = true
		s.tx.EndStatement()
		return
	}
	explicit, modes := s.block.explicit, s.block.modes
	s.rollback()
	if explicit {
		s.block = block{explicit: true, failed: true, modes: modes}
	}
}

func (s *Session) rollback() {
	s.closePortals(func(p *portal) bool { return !p.hold || !s.block.began.IsZero() && p.number > s.block.portalsBefore })
	s.undo()
}

// undo is rollback that leaves the portals open.
func (s *Session) undo() {
	s.advisory.transaction.Truncate(0)
	s.block = block{}
	s.tx.TakeLease().Release()
	s.tx.Rollback()
	s.tx.EndStatement()
	s.settings.rollback()
	if err := s.applySettings(); err != nil {
		s.startup.Terminate(err)
	}
}

// endsTransaction reports whether a statement may run in a failed transaction.
func endsTransaction(node *pg.Node) bool {
	switch node.GetTransactionStmt().GetKind() {
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return true
	}
	return false
}

func (s *Session) checkNotFailed(node *pg.Node) error {
	if s.block.failed && node != nil && !endsTransaction(node) {
		return pgerr.New(pgerr.FailedTransaction, "current transaction is aborted, commands ignored until end of transaction block")
	}
	return nil
}

func (x *execution) transaction(stmt *pg.TransactionStmt) (string, error) {
	s := x.session
	switch stmt.Kind {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN, pg.TransactionStmtKind_TRANS_STMT_START:
		if s.block.explicit {
			s.notify(pgerr.New(pgerr.ActiveTransaction, "there is already a transaction in progress").As(pgerr.SeverityWarning))
		}
		if err := x.setTransactionModes(stmt.Options, "", true); err != nil {
			return "", err
		}
		if s.block.explicit = true; stmt.Kind == pg.TransactionStmtKind_TRANS_STMT_START {
			return "START TRANSACTION", nil
		}
		return "BEGIN", nil
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		return x.endTransaction(stmt)
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT, pg.TransactionStmtKind_TRANS_STMT_RELEASE, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return x.savepoint(stmt)
	}
	return "", pgerr.Unsupported("two-phase commit")
}

func (x *execution) endTransaction(stmt *pg.TransactionStmt) (string, error) {
	s := x.session
	if stmt.Chain {
		return x.chain(stmt)
	}
	if !s.block.explicit {
		s.notify(pgerr.New(pgerr.NoActiveTransaction, "there is no transaction in progress").As(pgerr.SeverityWarning))
	}
	if s.block.failed || stmt.Kind == pg.TransactionStmtKind_TRANS_STMT_ROLLBACK {
		s.rollback()
		return "ROLLBACK", nil
	}
	s.closePortals(endsWithTransaction)
	return "COMMIT", s.commit(x.ctx)
}

// chain ends a transaction, and begins another with the same modes.
func (x *execution) chain(stmt *pg.TransactionStmt) (string, error) {
	s := x.session
	if !s.block.explicit {
		return "", pgerr.New(pgerr.NoActiveTransaction, "AND CHAIN can only be used in transaction blocks")
	}
	modes := s.block.modes
	tag, err := x.endTransaction(&pg.TransactionStmt{Kind: stmt.Kind})
	if err != nil {
		return "", err
	}
	s.begin()
	s.block.explicit, s.block.modes = true, modes
	for name, value := range modes {
		s.settings.put(name, value, true)
	}
	return tag, s.applySettings()
}

// setTransactionModes applies the modes of BEGIN or SET TRANSACTION, each of
// which is a setting.
func (x *execution) setTransactionModes(modes []*pg.Node, prefix string, local bool) error {
	for _, node := range modes {
		mode := node.GetDefElem()
		value, err := settingText(mode.Arg)
		if err != nil {
			return err
		}
		if err := x.session.set(x.ctx, prefix+mode.Defname, &value, local); err != nil {
			return err
		}
	}
	return nil
}

// work starts a statement that reads or writes. Above READ COMMITTED, the first
// one fixes the transaction's view.
func (x *execution) work() error {
	s := x.session
	first := !s.block.worked
	if s.block.worked = true; first && s.settings.repeatable() {
		return s.tx.RepeatAs(x.ctx, s.user)
	}
	return nil
}

// mayWrite fails in a read-only transaction.
func (x *execution) mayWrite(command string) error {
	if x.session.settings.readOnly() {
		return pgerr.New(pgerr.ReadOnlyTransaction, "cannot execute %s in a read-only transaction", command)
	}
	x.wrote = true
	return nil
}
