package commit

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/dredge/dredge/pgdata"
)

// lake has table 1, which has had one rewrite.
type lake struct {
	columns []Column
	current []FileID
	asked   int
}

func (l *lake) Table(id TableID) (Table, bool) {
	return Table{Columns: l.columns, Rewrites: 1}, id == 1
}

func (l *lake) Current(_ context.Context, _ TableID, ids []FileID) (int, int64, error) {
	l.asked++
	return len(slices.DeleteFunc(slices.Clone(ids), func(id FileID) bool { return !slices.Contains(l.current, id) })), 0, nil
}

func TestNewFilesMustFitTheColumns(t *testing.T) {
	integer, bigint := pgdata.Int32.Type(), pgdata.Int64.Type()
	text := func(length int32) pgdata.Type { return pgdata.Type{Kind: pgdata.Text, Length: length} }
	for name, test := range map[string]struct {
		written Written
		now     Column
		fits    bool
	}{
		"the same":                       {Written{1, integer, true}, Column{ID: 1, Type: integer}, true},
		"another type":                   {Written{1, integer, false}, Column{ID: 1, Type: bigint}, false},
		"another length":                 {Written{1, text(9), false}, Column{ID: 1, Type: text(3)}, false},
		"another length of elements":     {Written{1, pgdata.ListOf(text(9)), false}, Column{ID: 1, Type: pgdata.ListOf(text(3))}, false},
		"now NOT NULL, and with none":    {Written{1, integer, false}, Column{ID: 1, Type: integer, NotNull: true}, true},
		"now NOT NULL, and with some":    {Written{1, integer, true}, Column{ID: 1, Type: integer, NotNull: true}, false},
		"one dropped, and another added": {Written{1, integer, false}, Column{ID: 2, Type: bigint}, true},
		"one added that needs a value":   {Written{1, integer, false}, Column{ID: 2, Type: integer, NotNull: true}, false},
		"one added that has a value":     {Written{1, integer, false}, Column{ID: 2, Type: integer, NotNull: true, HasInitial: true}, true},
	} {
		judge := Judge{Lake: &lake{columns: []Column{test.now}}}
		if err := judge.Admit(t.Context(), []Change{{Table: 1, Written: []Written{test.written}}}); errors.Is(err, ErrConflict) == test.fits {
			t.Errorf("%s: got %v", name, err)
		}
		if err := judge.Admit(t.Context(), []Change{{Table: 1, Inputs: []FileID{1}, Rewrites: 1}}); err != nil {
			t.Errorf("%s: a change without new files got %v", name, err)
		}
	}
}

func TestSetsOfOneGroupFollowEachOther(t *testing.T) {
	appending := Change{Table: 1, Written: []Written{}}
	ending := func(ids ...FileID) Change { return Change{Table: 1, Inputs: ids} }
	judge := Judge{Lake: &lake{current: []FileID{1, 2, 3}}}
	for i, test := range []struct {
		set      []Change
		admitted bool
	}{
		{[]Change{appending}, true},
		{[]Change{appending, appending}, true},
		{[]Change{ending(1)}, true},
		{[]Change{appending}, true},
		{[]Change{ending(2), ending(1)}, false},    // the set before has ended one
		{[]Change{ending(2), ending(3, 4)}, false}, // an earlier commit has
		{[]Change{ending(2), {Table: 2}}, false},   // its table is dropped
		{[]Change{ending(2, 3)}, true},             // those that were refused have ended nothing
	} {
		if err := judge.Admit(t.Context(), test.set); errors.Is(err, ErrConflict) == test.admitted {
			t.Errorf("set %d: got %v", i, err)
		}
	}
}

func TestInputsAreLookedUpOnlyAfterARewrite(t *testing.T) {
	l := &lake{current: []FileID{1, 2}}
	judge := Judge{Lake: l}
	err := judge.Admit(t.Context(), []Change{{Table: 1, Inputs: []FileID{1}, Rewrites: 1}, {Table: 1, Inputs: []FileID{2}}})
	if err != nil || l.asked != 1 {
		t.Errorf("got %v after %d lookups", err, l.asked)
	}
}
