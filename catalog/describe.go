package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// Described is a data file with its statistics and partition values, in the order
// of the table's columns and partition. Those that are dates and times count days
// or microseconds since 1970, unless they are infinite, and blobs are hexadecimal.
type Described struct {
	File
	Stats     []ColumnStats
	Partition []*string
}

// Describe describes some of a table's files, which are in the order of their ids.
func (tx *Tx) Describe(ctx context.Context, t *Table, files []File) ([]Described, error) {
	described, byID := make([]Described, len(files)), map[FileID]*Described{}
	for i, f := range files {
		described[i] = Described{f, make([]ColumnStats, len(t.Columns)), make([]*string, len(t.Partition))}
		byID[f.ID] = &described[i]
	}
	theirs := fmt.Sprintf("table_id = %d AND data_file_id BETWEEN %d AND %d", t.ID, files[0].ID, files[len(files)-1].ID)
	for i, c := range t.Columns {
		err := tx.conn.Each(ctx, fmt.Sprintf(`
			SELECT data_file_id, column_size, value_count, null_count, contains_nan, %s, %s
			FROM pga_file_column_statistics WHERE %s AND column_id = %d`,
			counted("min_value", c.Type), counted("max_value", c.Type), theirs, c.ID), func(r duck.Row) error {
			if d := byID[FileID(r.Int(0))]; d != nil {
				d.Stats[i] = ColumnStats{r.Int(1), r.Int(2), r.Int(3), r.Bool(4), r.OptionalText(5), r.OptionalText(6)}
			}
			return nil
		})
		if key := slices.Index(t.Partition, c.ID); err == nil && key >= 0 {
			err = tx.conn.Each(ctx, fmt.Sprintf("SELECT data_file_id, %s FROM pga_partition_value WHERE %s AND partition_key_index = %d",
				counted("partition_value", c.Type), theirs, key), func(r duck.Row) error {
				if d := byID[FileID(r.Int(0))]; d != nil {
					d.Partition[key] = r.OptionalText(1)
				}
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return described, nil
}

// counted returns an expression for a bound as Described has it.
func counted(bound string, t pgdata.Type) string {
	value := duck.Cast(bound, orderType(t))
	switch t.Kind {
	case pgdata.Blob:
		return "hex(" + value + ")"
	case pgdata.Time:
		return "epoch_us(" + value + ")::TEXT"
	case pgdata.Date:
		return fmt.Sprintf("if(isfinite(%[1]s), (%[1]s - DATE '1970-01-01')::TEXT, %[2]s)", value, bound)
	case pgdata.Timestamp, pgdata.TimestampTZ, pgdata.TimestampS, pgdata.TimestampMS:
		return fmt.Sprintf("if(isfinite(%[1]s), epoch_us(%[1]s)::TEXT, %[2]s)", value, bound)
	}
	return bound
}
