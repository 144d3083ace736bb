package sql

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// portal is a statement with its parameters, and then its result.
type portal struct {
	statement *statement
	params    []translate.Param
	formats   []pgdata.Format
	// simple says that it is part of a simple query, which announces its columns
	// when it has run.
	simple bool

	// number counts the session's portals in the order of their making.
	number int
	// hold says that it is a cursor that outlives its transaction.
	hold bool

	result *result // nil until it has run
}

func (p *portal) close() {
	if p.result != nil {
		p.result.close()
	}
}

// maxPortals is the most portals and cursors that a session may have.
const maxPortals = 1_000

// Bind makes a portal.
func (s *Session) Bind(ctx context.Context, name, statement string, values []pgdata.Param, formats []pgdata.Format) error {
	return s.serve(func() error {
		s.ClosePortal("")
		stmt, err := s.statement(statement)
		if err != nil {
			return err
		}
		if err := s.checkNotFailed(stmt.node); err != nil {
			return err
		}
		if len(values) != len(stmt.params) {
			return pgerr.New(pgerr.ProtocolViolation, "bind message supplies %d parameters, but prepared statement %q requires %d",
				len(values), statement, len(stmt.params))
		}
		params, err := s.bindParams(stmt, values)
		if err != nil {
			return err
		}
		if stmt, err = s.reshape(ctx, stmt, params); err != nil {
			return err
		}
		switch {
		case len(formats) == 0 || stmt.columns == nil:
			formats = nil
		case len(formats) == 1:
			formats = slices.Repeat(formats, len(stmt.columns))
		case len(formats) != len(stmt.columns):
			return pgerr.New(pgerr.ProtocolViolation, "bind message has %d result formats but query has %d columns", len(formats), len(stmt.columns))
		}
		for i, format := range formats {
			if err := stmt.columns[i].Type.CheckFormat(format); err != nil {
				return err
			}
		}
		return s.addPortal(name, &portal{statement: stmt, params: params, formats: slices.Clone(formats)})
	})
}

func (s *Session) addPortal(name string, p *portal) error {
	switch {
	case s.portals[name] != nil:
		return pgerr.New(pgerr.DuplicateCursor, "cursor %q already exists", name)
	case len(s.portals) >= maxPortals:
		return pgerr.New(pgerr.ProgramLimitExceeded, "a session can have at most %d open cursors", maxPortals)
	}
	s.portalsMade++
	s.portals[name], p.number = p, s.portalsMade
	return nil
}

func (s *Session) portal(name string) (*portal, error) {
	if p := s.portals[name]; p != nil {
		return p, nil
	}
	return nil, pgerr.New(pgerr.InvalidCursorName, "cursor %q does not exist", name)
}

// DescribePortal returns the shape of a portal's rows.
func (s *Session) DescribePortal(_ context.Context, name string) (shape pgdata.Shape, err error) {
	err = s.serve(func() error {
		p, err := s.portal(name)
		if err == nil {
			shape = pgdata.Shape{Columns: p.statement.columns, Formats: p.formats}
		}
		return err
	})
	return shape, err
}

// ClosePortal forgets a portal, if there is one.
func (s *Session) ClosePortal(name string) {
	if p := s.portals[name]; p != nil {
		p.close()
		delete(s.portals, name)
	}
}

func (s *Session) closePortals(which func(*portal) bool) {
	for name, p := range s.portals {
		if which(p) {
			s.ClosePortal(name)
		}
	}
}

func anyPortal(*portal) bool { return true }

func endsWithTransaction(p *portal) bool { return !p.hold }

// Execute runs a portal, and sends up to maxRows of its rows, or all for zero.
// With last, nothing more will join its implicit transaction.
func (s *Session) Execute(ctx context.Context, name string, maxRows int, last bool) (suspended bool, err error) {
	err = s.serve(func() error {
		p, err := s.portal(name)
		if err == nil {
			suspended, err = s.execute(ctx, p, maxRows, last)
		}
		return err
	})
	return suspended, err
}

func (s *Session) execute(ctx context.Context, p *portal, maxRows int, last bool) (suspended bool, err error) {
	if p.statement.node == nil {
		return false, s.client.Complete("")
	}
	if err := s.checkNotFailed(p.statement.node); err != nil {
		return false, err
	}
	s.showActive(p.statement)
	if limit := s.settings.duration(statementTimeout); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, pgerr.New(pgerr.QueryCanceled, "canceling statement due to statement timeout"))
		defer cancel()
	}
	if p.result == nil {
		if p.result, err = s.start(ctx, p, maxRows > 0, last); err != nil {
			return false, err
		}
	} else if p.result.rows == nil {
		return false, pgerr.New(pgerr.NotInPrerequisiteState, "the portal has already run")
	}
	tag := p.result.tag
	if p.result.rows != nil {
		sent, err := s.send(ctx, p, maxRows)
		if err != nil {
			return false, err
		}
		if suspended = maxRows > 0 && sent == int64(maxRows); !suspended {
			p.result.close()
		}
		if p.result.counted {
			tag += " " + strconv.FormatInt(sent, 10)
		}
	}
	if err := s.finish(ctx, last); err != nil || suspended {
		return suspended, err
	}
	return false, s.atClient(func() error { return s.client.Complete(tag) })
}

// finish ends a statement, and its implicit transaction if it is the last.
func (s *Session) finish(ctx context.Context, last bool) error {
	if last && !s.block.explicit {
		if err := s.commit(ctx); err != nil {
			return err
		}
	}
	s.tx.EndStatement()
	return nil
}

// start runs a statement as far as its first row. A lone one that loses a race
// holds nothing, so it runs again, as if it had waited for the winner.
func (s *Session) start(ctx context.Context, p *portal, mayPause, last bool) (*result, error) {
	lone := last && !s.block.explicit && !s.block.worked
	if err := s.tx.Log().BeginStatement(ctx); err != nil {
		return nil, err
	}
	began, overtaken := time.Now(), 0
	for attempt := 1; ; attempt++ {
		s.begin()
		x := s.newExecution(ctx, p.statement, p.params)
		x.mayPause, x.followed = mayPause, !last && !p.simple
		r, err := x.attempt(lone, overtaken)
		if err == nil && x.wrote {
			// Its rows are in memory, so a slow client need not hold a lock.
			if err = s.finish(ctx, last); err != nil {
				r.close()
			}
		}
		conflicted := errors.Is(err, lake.ErrRunAgain)
		if !lone || x.consumed || !s.lostRace(err) || conflicted && lake.LastAttempt(overtaken) {
			return r, err
		}
		s.tx.Rollback()
		s.tx.EndStatement()
		s.block.worked = false
		if conflicted {
			overtaken++
		} else if err := s.backOff(ctx, attempt, began); err != nil {
			return nil, err
		}
	}
}

func (s *Session) lostRace(err error) bool {
	if pgerr.Is(err, pgerr.DeadlockDetected) {
		return len(s.advisory.session) == 0 // or else it would meet the same one again
	}
	return pgerr.Is(err, pgerr.SerializationFailure) || errors.Is(err, catalog.ErrKeyTaken)
}

// backOff waits before a statement tries again for a row of a heap table.
func (s *Session) backOff(ctx context.Context, attempt int, began time.Time) error {
	if limit := s.tx.LockTimeout; limit > 0 && time.Since(began) > limit {
		return locks.ErrTimeout
	}
	select {
	case <-time.After(rand.N(time.Duration(min(attempt, 50)) * 2 * time.Millisecond)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// send sends up to limit of a portal's rows, or all for zero.
func (s *Session) send(ctx context.Context, p *portal, limit int) (int64, error) {
	rows := p.result.rows
	shape := pgdata.Shape{Columns: rows.columns, Formats: p.formats, Zone: s.settings.zone}
	sameType := func(promised, actual pgdata.Column) bool {
		return promised.Type.OID() == actual.Type.OID() || actual.Type.Kind == pgdata.Null
	}
	if p.simple {
		if err := s.client.Describe(shape); err != nil {
			return 0, err
		}
	} else if !slices.EqualFunc(p.statement.columns, rows.columns, sameType) {
		return 0, pgerr.New(pgerr.FeatureNotSupported, "cached plan must not change result type")
	}
	return p.result.read(ctx, int64(limit), func(batch pgdata.Batch, from, to int) error {
		return s.atClient(func() error { return s.client.Rows(shape, batch, from, to) })
	})
}
