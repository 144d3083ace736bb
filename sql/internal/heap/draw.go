package heap

import (
	"context"
	"fmt"
	"math"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/redo"
	"github.com/dredge/dredge/pgdata"
)

// Memory is a temporary sequence that remembers a value for its session. DuckDB's
// own currval is whatever any connection drew last.
type Memory string

// LastDrawn is the memory of lastval.
const LastDrawn Memory = "temp.drawn"

// DrawnFrom returns the memory of a sequence's currval.
func DrawnFrom(sequence *catalog.Relation) Memory {
	return Memory(fmt.Sprintf("%s_%d", LastDrawn, sequence.ID))
}

func (m Memory) object() redo.Object { return redo.Object{Name: string(m), Temporary: true} }

func (m Memory) create() string {
	return fmt.Sprintf("CREATE TEMP SEQUENCE IF NOT EXISTS %s MINVALUE %d START 1", m, math.MinInt64)
}

// Move returns an expression that moves a sequence, with its value kept in some memories.
func (d Door) Move(ctx context.Context, sequence *catalog.Relation, value string, memories ...Memory) (string, error) {
	if _, err := d.tx.Look(ctx); err != nil {
		return "", err
	}
	log := d.tx.Log()
	for _, m := range memories {
		if !log.Knows(string(m)) {
			if err := log.Remember(ctx, m.object(), m.create()); err != nil {
				return "", err
			}
		}
		value = "setval(" + duck.Quote(string(m)) + ", " + value + ")"
	}
	return value, log.Draw(ctx, sequence.EngineObject())
}

// Recall returns an expression for what a memory holds, which fails if it is nothing.
func (d Door) Recall(ctx context.Context, m Memory) (string, error) {
	if _, err := d.tx.Look(ctx); err != nil {
		return "", err
	}
	// An empty memory is the same as none, so making one is no write.
	_, err := d.tx.Conn().Exec(ctx, m.create())
	return "currval(" + duck.Quote(string(m)) + ")", err
}

// Position returns a sequence as a table of one row, from which setval can bring it to where it stands.
func Position(sequence *catalog.Relation) ([]pgdata.Column, string) {
	columns := []pgdata.Column{
		{Name: "last_value", Type: pgdata.Int64.Type()}, {Name: "log_cnt", Type: pgdata.Int64.Type()}, {Name: "is_called", Type: pgdata.Bool.Type()},
	}
	return columns, `(
		SELECT if(called, previous, next)::BIGINT AS last_value, 0::BIGINT AS log_cnt, called AS is_called FROM (
			SELECT next, next::HUGEINT - increment_by AS previous,
			       next NOT BETWEEN min_value AND max_value OR previous IS NOT DISTINCT FROM last_value AS called
			FROM ` + redo.Sequences + ` WHERE name = ` + duck.Quote(sequence.EngineName()) + `))`
}

// Forget empties every memory.
func (d Door) Forget(ctx context.Context) error {
	memories, err := duck.Collect(ctx, d.tx.Conn(), `
		SELECT 'temp.' || sequence_name AS name FROM duckdb_sequences() WHERE temporary AND starts_with(name, `+duck.Quote(string(LastDrawn))+`)`,
		func(r duck.Row) Memory { return Memory(r.Text(0)) })
	if err != nil || len(memories) == 0 {
		return err
	}
	if _, err := d.tx.Look(ctx); err != nil {
		return err
	}
	for _, m := range memories {
		if err := d.tx.Log().Define(ctx, m.object(), "DROP SEQUENCE IF EXISTS "+string(m)); err != nil {
			return err
		}
	}
	return nil
}
