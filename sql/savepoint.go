package sql

import (
	"context"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

// savepoint is a place in a transaction, with the session's own part of it.
type savepoint struct {
	lake.Savepoint
	name              string
	portals, advisory int
	settings          func()
	readOnly          string
	deferrals         deferrals
}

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
		point, err := s.mark(x.ctx, stmt.SavepointName)
		if err != nil {
			return "", err
		}
		s.block.savepoints = append(s.block.savepoints, point)
		return "SAVEPOINT", nil
	}
	for i, point := range slices.Backward(s.block.savepoints) {
		if point.name != stmt.SavepointName {
			continue
		}
		if stmt.Kind == pg.TransactionStmtKind_TRANS_STMT_RELEASE {
			s.block.savepoints = s.block.savepoints[:i]
			s.settings.put(transactionReadOnly, point.readOnly, true) // unlike other settings, it ends with its savepoint
			return "RELEASE", s.applySettings()
		}
		s.block.savepoints = s.block.savepoints[:i+1]
		return "ROLLBACK", s.rollbackTo(x.ctx, point)
	}
	return "", pgerr.New(pgerr.InvalidSavepoint, "savepoint %q does not exist", stmt.SavepointName)
}

func (s *Session) mark(ctx context.Context, name string) (savepoint, error) {
	place, err := s.tx.Savepoint(ctx)
	return savepoint{place, name, s.portalsMade, s.advisory.transaction.Len(), s.settings.mark(), s.settings.text(transactionReadOnly), s.block.deferrals}, err
}

// rollbackTo goes back to a savepoint. If it cannot, the whole transaction fails.
func (s *Session) rollbackTo(ctx context.Context, point savepoint) error {
	s.closePortals(func(p *portal) bool { return p.number > point.portals })
	if err := s.tx.RollbackTo(ctx, point.Savepoint); err != nil {
		s.block.savepoints = nil
		return err
	}
	s.advisory.transaction.Truncate(point.advisory)
	s.block.failed, s.block.deferrals = false, point.deferrals
	point.settings()
	return s.applySettings()
}
