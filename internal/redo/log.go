// Package redo keeps what a transaction has done in the engine, so that it can be
// rolled back and done again: up to a savepoint, or whole on a newer view. DuckDB
// has no savepoints, its view cannot move, and any error aborts its transaction.
//
// What is kept is effects, never a user's statements, so that now(), random() and
// nextval do not run twice. Rows are copied only when a Mark is asked for.
package redo

import (
	"context"
	"maps"
	"slices"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
	"github.com/dredge/dredge/pgerr"
)

// Step changes the engine's database in a way that depends only on the steps before it.
type Step func(context.Context) error

// Object is a heap table or a sequence.
type Object struct {
	ID int64
	// Name is schema.name in the engine, and needs no quotes.
	Name      string
	Temporary bool
}

// Log is the effects of one connection's open transaction.
type Log struct {
	conn    *duck.Conn
	shelf   shelf
	latches *locks.Stack

	steps     []Step
	tables    map[string]*table
	sequences map[string]*sequence
	// changes counts the attempts to change something, and marks the Marks.
	changes, marks int
	// unrecorded says that the transaction may have done more than the log has.
	unrecorded bool
	// marked says that it has a mark, and drew that its sequences may have moved since
	// their positions were noted.
	marked, drew bool
	// broken says that a Restore has failed half-way.
	broken bool
}

// New returns the log of a connection. It opens another if it has rows to keep.
func New(conn *duck.Conn, connect func() (*duck.Conn, error), owner *locks.Owner) *Log {
	return &Log{
		conn: conn, shelf: shelf{connect: connect}, latches: owner.NewStack(),
		tables: map[string]*table{}, sequences: map[string]*sequence{},
	}
}

// ErrLost says that the transaction's work cannot be shown to come out the same.
var ErrLost = pgerr.New(pgerr.SerializationFailure, "could not serialize access due to concurrent update").
	WithDetail("The transaction's earlier work could not be applied again with the same result.").WithHint("Run the transaction again.")

// Run takes a step, and keeps it if it succeeds.
func (l *Log) Run(ctx context.Context, step Step) error {
	l.changes++
	if err := step(ctx); err != nil {
		return err
	}
	l.steps = append(l.steps, step)
	return nil
}

// Exec is Run for statements.
func (l *Log) Exec(ctx context.Context, sql string) error {
	return l.Run(ctx, func(ctx context.Context) error {
		_, err := l.conn.Exec(ctx, sql)
		return err
	})
}

// Define is Exec for statements that make or drop an object, after which nothing
// that was done to its namesake matters.
func (l *Log) Define(ctx context.Context, o Object, sql string) error {
	delete(l.tables, o.Name)
	delete(l.sequences, o.Name)
	return l.Exec(ctx, sql)
}

// Unrecorded says that the transaction may write past the log, so that it cannot
// be done again from here on.
func (l *Log) Unrecorded() { l.unrecorded = true }

// Empty reports whether the transaction has done nothing that a commit must keep.
func (l *Log) Empty() bool {
	return !l.unrecorded && !l.broken && len(l.steps)+len(l.tables)+len(l.sequences) == 0
}

// WroteRows reports whether the transaction has written to a table that is not temporary.
func (l *Log) WroteRows() bool {
	for _, t := range l.tables {
		if !t.Temporary {
			return true
		}
	}
	return false
}

// Broken reports whether the engine's transaction has only a part of what the log says.
func (l *Log) Broken() bool { return l.broken }

// Changes returns a number that grows with every change.
func (l *Log) Changes() int { return l.changes }

// BeginStatement notes where the last one has left its sequences, as an error of the
// engine would make that unknown.
func (l *Log) BeginStatement(ctx context.Context) error {
	if !l.marked || !l.drew || !l.alive() {
		return nil
	}
	return l.notePositions(ctx)
}

// EndStatement lets go of the sequences that the statement drew from.
func (l *Log) EndStatement() { l.latches.Truncate(0) }

// Reset empties the log, when its transaction has ended.
func (l *Log) Reset() {
	l.EndStatement()
	l.shelf.close()
	l.steps, l.unrecorded, l.broken, l.marked = nil, false, false, false
	clear(l.tables)
	clear(l.sequences)
}

// Mark is a point in a transaction. It is good until an earlier one is restored.
type Mark struct {
	number, changes, steps int
	tables                 []tableMark
	sequences              map[string]*sequence
	lost                   bool
}

// Mark returns the point that the transaction has reached.
func (l *Log) Mark(ctx context.Context) (*Mark, error) {
	l.marks++
	l.marked = true
	m := &Mark{number: l.marks, changes: l.changes, steps: len(l.steps), sequences: maps.Clone(l.sequences), lost: l.unrecorded || l.broken}
	for _, name := range slices.Sorted(maps.Keys(l.tables)) {
		t := l.tables[name]
		if err := l.capture(ctx, t, m.number); err != nil {
			return nil, err
		}
		m.tables = append(m.tables, tableMark{t, len(t.added), len(t.removed)})
		m.lost = m.lost || t.lost
	}
	return m, l.notePositions(ctx)
}

// At reports whether the engine's transaction is alive, and as it was at a mark.
func (l *Log) At(m *Mark) bool { return l.changes == m.changes && l.alive() }

func (l *Log) alive() bool { return l.conn.Do("SELECT 1") == nil }

// Restore has restart roll the engine's transaction back and begin another, and
// brings that to a mark. The temporary tables in carry, of which the log knows
// nothing, come through as they are now. After an error the transaction is
// unusable until another Restore succeeds.
func (l *Log) Restore(ctx context.Context, m *Mark, carry []string, restart func() error) error {
	if m.lost {
		return ErrLost
	}
	if len(l.sequences) > 0 && l.alive() {
		if err := l.notePositions(ctx); err != nil {
			return err
		}
	}
	carried, err := l.shelf.putTables(ctx, l.conn, carry)
	if err != nil {
		return err
	}
	// The rows that the transaction has removed are its own until it ends. Nobody
	// may take them in the moment between the rollback and their removal again.
	defer l.latches.Truncate(l.latches.Len())
	var claims []locks.Claim
	for _, t := range m.tables {
		if t.removedRows > 0 && !t.Temporary {
			claims = append(claims, locks.Claim{Key: locks.Key{Kind: locks.Rows, First: t.ID}, Exclusive: true})
		}
	}
	if err := l.latches.Acquire(ctx, 0, claims...); err != nil {
		return err
	}
	l.changes++
	l.broken = true
	if err := restart(); err != nil {
		return err
	}
	if err := l.replay(ctx, m); err != nil {
		return err
	}
	if err := l.shelf.takeTables(ctx, l.conn, carried); err != nil {
		return err
	}
	// Later marks are void, so their numbers of changes can be used again.
	l.changes, l.unrecorded, l.broken = m.changes, false, false
	return nil
}

func (l *Log) replay(ctx context.Context, m *Mark) error {
	later := l.sequences
	l.steps, l.sequences = l.steps[:m.steps], maps.Clone(m.sequences)
	for name, s := range later {
		// A number that was drawn stays drawn.
		if !l.Knows(name) && (!s.made || s.remake != nil) {
			l.sequences[name] = s
			if s.made {
				l.steps = append(l.steps, s.remake)
			}
		}
	}
	for _, step := range l.steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	clear(l.tables)
	for _, t := range m.tables {
		l.tables[t.Name] = t.table
		if err := l.restoreRows(ctx, t, m.number); err != nil {
			return err
		}
	}
	return l.restorePositions(ctx)
}
