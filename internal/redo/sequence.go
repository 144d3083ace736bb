package redo

import (
	"context"
	"fmt"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
)

// sequence is one that the transaction has made or drawn from. No rollback moves a
// sequence back, but one that a step makes is made anew, and the engine makes a
// position durable only with the commit of a transaction that has moved it.
type sequence struct {
	Object
	// made says that one of the steps makes it.
	made bool
	// remake is that step, for one that outlasts a Restore to a mark before it.
	remake Step
	position
}

// position is where a sequence stands, as statements that put it there.
type position struct {
	drawn bool
	set   string
	// exhausted says that nextval would fail.
	exhausted bool
}

// DefineSequence is Define for statements that make a sequence.
func (l *Log) DefineSequence(ctx context.Context, o Object, sql string) error {
	if err := l.Define(ctx, o, sql); err != nil {
		return err
	}
	l.sequences[o.Name] = &sequence{Object: o, made: true}
	return nil
}

// Remember is DefineSequence for one that going back to a mark does not take away.
// The statements must do nothing if it is there.
func (l *Log) Remember(ctx context.Context, o Object, sql string) error {
	if err := l.DefineSequence(ctx, o, sql); err != nil {
		return err
	}
	l.sequences[o.Name].remake = l.steps[len(l.steps)-1]
	return nil
}

// Knows reports whether the transaction has made or drawn from a sequence.
func (l *Log) Knows(name string) bool { return l.sequences[name] != nil }

// Draw says that the statement is about to move a sequence.
func (l *Log) Draw(ctx context.Context, o Object) error {
	l.drew = true
	if !l.Knows(o.Name) {
		l.sequences[o.Name] = &sequence{Object: o}
	}
	return l.latches.Acquire(ctx, 0, locks.Claim{Key: locks.Key{Kind: locks.Sequence, First: o.ID}})
}

// Sequences is the engine's list of sequences, with the name of each as an Object has it, and
// its next value, which the engine shows only in the definition.
const Sequences = `(
	SELECT *, if(temporary, 'temp', schema_name) || '.' || sequence_name AS name,
	       split_part(split_part(sql, ' START ', 2), ' ', 1)::BIGINT AS next
	FROM duckdb_sequences())`

// positions reads where the transaction's sequences stand.
func (l *Log) positions(ctx context.Context) (map[string]position, error) {
	positions := map[string]position{}
	if len(l.sequences) == 0 {
		return positions, nil
	}
	return positions, l.conn.Each(ctx, "SELECT name, last_value, next, next BETWEEN min_value AND max_value, cycle FROM "+Sequences, func(r duck.Row) error {
		name := r.Text(0)
		if !l.Knows(name) {
			return nil
		}
		var set strings.Builder
		if !r.Null(1) {
			fmt.Fprintf(&set, "SELECT setval(%s, %d);", duck.Quote(name), r.Int(1))
		}
		if r.Bool(3) {
			fmt.Fprintf(&set, "SELECT setval(%s, %d, false);", duck.Quote(name), r.Int(2))
		}
		positions[name] = position{drawn: !r.Null(1), set: set.String(), exhausted: !r.Bool(3) && !r.Bool(4)}
		return nil
	})
}

func (l *Log) notePositions(ctx context.Context) error {
	positions, err := l.positions(ctx)
	l.drew = l.drew && err != nil
	for name, p := range positions {
		l.sequences[name].position = p
	}
	return err
}

func (l *Log) restorePositions(ctx context.Context) error {
	alone := map[string]bool{}
	for name, s := range l.sequences {
		alone[name] = l.latches.Try(locks.Claim{Key: locks.Key{Kind: locks.Sequence, First: s.ID}, Exclusive: true})
	}
	now, err := l.positions(ctx)
	if err != nil {
		return err
	}
	var sql strings.Builder
	for name, p := range now {
		switch s := l.sequences[name]; {
		case s.made && !p.drawn:
			sql.WriteString(s.set)
		case s.Temporary:
		case alone[name] || p.exhausted:
			sql.WriteString(p.set)
		default:
			// Others are drawing from it, so its numbers have gaps for this session anyway.
			fmt.Fprintf(&sql, "SELECT nextval(%s);", duck.Quote(name))
		}
	}
	if sql.Len() == 0 {
		return nil
	}
	_, err = l.conn.Exec(ctx, sql.String())
	return err
}
