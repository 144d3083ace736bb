package lake

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/dredge/dredge/duck"
)

// The engine takes a time that grows with the square of the partitions in one COPY. So
// rows that may have many are staged, and copied out some partitions at a time.
const (
	partitionsAtOnce = 500
	// mostStaged is the number of rows beyond which staging them would cost more than it can save.
	mostStaged = 4_000_000
)

// inBatches calls write with queries that together have the rows of one, each of
// few partitions. Those are told apart by groupColumn.
func inBatches(ctx context.Context, conn *duck.Conn, query string, write func(batch int64, query string) error) error {
	expected, err := expectedRows(ctx, conn, query)
	if err != nil {
		return err
	}
	if expected > mostStaged {
		return write(0, query)
	}
	const staged = "temp.partitioned"
	if _, err := conn.Exec(ctx, "CREATE OR REPLACE TEMP TABLE "+staged+" AS "+query); err != nil {
		return err
	}
	defer func() { _ = conn.Do("DROP TABLE " + staged) }() // or else the rollback does
	partitions, err := conn.Int(ctx, "SELECT approx_count_distinct("+groupColumn+") FROM "+staged)
	if err != nil {
		return err
	}
	batches := partitions/partitionsAtOnce + 1
	for batch := range batches {
		if err := write(batch, fmt.Sprintf("FROM %s WHERE hash(%s) %% %d = %d", staged, groupColumn, batches, batch)); err != nil {
			return err
		}
	}
	return nil
}

type planStep struct {
	Children []planStep `json:"children"`
	Info     struct {
		Rows json.Number `json:"Estimated Cardinality"`
	} `json:"extra_info"`
}

// expectedRows returns the engine's guess of a query's rows.
func expectedRows(ctx context.Context, conn *duck.Conn, query string) (rows float64, err error) {
	err = conn.Each(ctx, "EXPLAIN (FORMAT JSON) "+query, func(r duck.Row) error {
		var steps []planStep
		err := json.Unmarshal([]byte(r.Text(1)), &steps)
		rows = rowsOfSteps(steps)
		return err
	})
	return rows, err
}

func rowsOfSteps(steps []planStep) (all float64) {
	for _, step := range steps {
		rows, err := step.Info.Rows.Float64()
		if err != nil {
			rows = rowsOfSteps(step.Children)
		}
		all += rows
	}
	return all
}
