package duck

import (
	"context"

	"github.com/dredge/dredge/pgdata"
)

// kept is what a connection keeps of its statements, by their text, since planning
// one takes longer than running a small one.
type kept[T interface{ Close() }] map[string]T

const maxKept = 64

// get returns what is kept for a statement, or else makes it. That is good until
// the next call.
func (k kept[T]) get(sql string, build func() (T, error)) (T, error) {
	if known, ok := k[sql]; ok {
		return known, nil
	}
	made, err := build()
	if err == nil {
		if len(k) == maxKept {
			k.close()
		}
		k[sql] = made
	}
	return made, err
}

func (k kept[T]) close() {
	for _, each := range k {
		each.Close()
	}
	clear(k)
}

type constant struct {
	*Result
	row pgdata.Batch
}

// Constant returns the one small row of a query whose result can never differ.
// It is good until the next call.
func (c *Conn) Constant(ctx context.Context, sql string) ([]pgdata.Column, pgdata.Batch, error) {
	known, err := c.constants.get(sql, func() (made constant, err error) {
		if made.Result, err = c.Query(ctx, sql); err != nil {
			return made, err
		}
		if made.row, err = made.Next(ctx); err != nil {
			made.Close()
		}
		return made, err
	})
	if err != nil {
		return nil, pgdata.Batch{}, err
	}
	return known.columns, known.row, nil
}
