package sql

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// The bits of a cursor's options, as the parser sets them.
const (
	cursorBinary = 0x01
	cursorScroll = 0x02
	cursorHold   = 0x20
)

func (x *execution) declare(stmt *pg.DeclareCursorStmt) error {
	s, hold := x.session, stmt.Options&cursorHold != 0
	switch {
	case stmt.Options&(cursorBinary|cursorScroll) != 0:
		return pgerr.Unsupported("a BINARY or SCROLL cursor")
	case x.editorOf(stmt.Query) != nil:
		return pgerr.New(pgerr.FeatureNotSupported, "DECLARE CURSOR must not contain data-modifying statements in WITH")
	case !hold && x.alone:
		return pgerr.New(pgerr.NoActiveTransaction, "DECLARE CURSOR can only be used in transaction blocks")
	}
	x.mayPause = true
	r, err := x.queryStatement("SELECT", true, stmt.Query)
	if err != nil {
		return err
	}
	if hold {
		r.rows.lease.Outlive(fmt.Sprintf("cursor %q", stmt.Portalname))
	}
	declared := *x.statement
	declared.columns = r.rows.columns
	if err = s.addPortal(stmt.Portalname, &portal{statement: &declared, hold: hold, result: r}); err != nil {
		r.close()
	}
	return err
}

func (x *execution) fetch(stmt *pg.FetchStmt) (*result, error) {
	p, err := x.session.portal(stmt.Portalname)
	switch {
	case err != nil:
		return nil, err
	case p.result == nil || p.result.rows == nil:
		return nil, pgerr.Unsupported("FETCH from a portal that has not been executed, or has no rows,")
	case stmt.Direction != pg.FetchDirection_FETCH_FORWARD || stmt.HowMany <= 0:
		return nil, pgerr.New(pgerr.NotInPrerequisiteState, "cursor can only scan forward").WithHint("Use NEXT, ALL or a positive count.")
	}
	r := &result{tag: "FETCH", counted: true, rows: p.result.rows, fetch: new(stmt.HowMany)}
	if !stmt.Ismove {
		return r, nil
	}
	count, err := r.read(x.ctx, 0, discard)
	return affected("MOVE", count, err)
}

func discard(pgdata.Batch, int, int) error { return nil }

func (s *Session) closeCursor(name string) (string, error) {
	if name == "" {
		s.closePortals(func(p *portal) bool { return p.result != nil })
		return "CLOSE CURSOR ALL", nil
	}
	_, err := s.portal(name)
	s.ClosePortal(name)
	return "CLOSE CURSOR", err
}

// borrowedColumns returns the columns of a FETCH or an EXECUTE, which are those of
// whatever has its name at the moment. It is not ok for any other statement.
func (s *Session) borrowedColumns(node *pg.Node) (columns []pgdata.Column, ok bool) {
	fetch, execute := node.GetFetchStmt(), node.GetExecuteStmt()
	if p := s.portals[fetch.GetPortalname()]; fetch != nil && p != nil && !fetch.Ismove {
		columns = p.statement.columns
	}
	if stmt := s.statements[execute.GetName()]; execute != nil && stmt != nil {
		columns = stmt.columns
	}
	return columns, fetch != nil || execute != nil
}
