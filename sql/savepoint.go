package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgerr"
)

// savepoint is a place in a transaction. DuckDB has none, so it is only a record
// of how much had been done, from which to tell whether going back is possible.
type savepoint struct {
	name     string
	writes   int
	worked   bool
	portals  int
	settings func()
}

// writes counts what the transaction has changed.
func (s *Session) writes() int { return s.block.writes + s.tx.Changes() - s.block.changesBefore }

const maxSavepoints = 10_000

func (x *execution) savepoint(stmt *pg.TransactionStmt) (string, error) {
	s := x.session
	if !s.block.explicit {
		return "", pgerr.New(pgerr.NoActiveTransaction, "savepoints can only be used in transaction blocks")
	}
	if stmt.Kind == pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT {
		if len(s.block.savepoints) >= maxSavepoints {
			return "", pgerr.New(pgerr.ProgramLimitExceeded, "a transaction can have at most %d savepoints", maxSavepoints)
		}
		s.block.savepoints = append(s.block.savepoints, savepoint{stmt.SavepointName, s.writes(), s.block.worked, s.portalsMade, s.settings.mark()})
		return "SAVEPOINT", nil
	}
	for i, point := range slices.Backward(s.block.savepoints) {
		if point.name != stmt.SavepointName {
			continue
		}
		if stmt.Kind == pg.TransactionStmtKind_TRANS_STMT_RELEASE {
			s.block.savepoints = s.block.savepoints[:i]
			return "RELEASE", nil
		}
		s.block.savepoints = s.block.savepoints[:i+1]
		return "ROLLBACK", s.rollbackTo(point)
	}
	return "", pgerr.New(pgerr.InvalidSavepoint, "savepoint %q does not exist", stmt.SavepointName)
}

// rollbackTo goes back to a savepoint if nothing has been written since, or
// nothing before.
func (s *Session) rollbackTo(point savepoint) error {
	intact := !s.tx.Steady() || s.tx.Conn().Do("SELECT 1") == nil
	switch {
	case point.writes == 0 && (!point.worked || !s.settings.repeatable()):
		s.tx.Rollback()
		s.block.writes, s.block.changesBefore, s.block.worked = 0, s.tx.Changes(), point.worked
	case point.writes != s.writes() || !intact:
		s.block.savepoints = nil
		return pgerr.Unsupported("rolling back only a part of a transaction's work").
			WithDetail("Going back to savepoint %q would undo some of it and keep the rest, so all of it has been rolled back.", point.name).
			WithHint("Send ROLLBACK, and run the transaction again.")
	}
	s.closePortals(func(p *portal) bool { return p.number > point.portals })
	s.block.failed = false
	point.settings()
	return s.applySettings()
}
