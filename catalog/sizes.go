package catalog

import (
	"context"

	"github.com/dredge/dredge/duck"
)

// Size is how much a table holds. A heap table has no files of its own, so it
// has no bytes, and its rows are the engine's estimate.
type Size struct{ Rows, Bytes int64 }

// Sizes returns the size of every lake table and heap table.
func (tx *Tx) Sizes(ctx context.Context) (map[ID]Size, error) {
	if _, err := tx.View(ctx); err != nil {
		return nil, err
	}
	sizes := map[ID]Size{}
	defer tx.addPending(sizes)
	return sizes, tx.conn.Each(ctx, `
		SELECT table_id, record_count, file_size_bytes FROM pga_table_stats
		UNION ALL
		SELECT regexp_extract(table_name, '\d+$')::BIGINT, estimated_size, 0
		FROM duckdb_tables() WHERE schema_name = 'heap' AND regexp_full_match(table_name, 'relation_\d+')`,
		func(r duck.Row) error {
			sizes[ID(r.Int(0))] = Size{r.Int(1), r.Int(2)}
			return nil
		})
}
