package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// fewColumns is the most whose statistics are quicker to update than to write anew.
const fewColumns = 24

// writeStats gives the same result as Recount after appends, in a time that does
// not grow with the tables. Planning is most of that time, so it uses one statement,
// with no join and no term that it can do without.
func (tx *Tx) writeStats(ctx context.Context, tables []*batchedTable) error {
	if len(tables) == 0 {
		return nil
	}
	var columns []columnChange
	for _, t := range tables {
		tx.write.stats[t.ID] = &t.stats
		for _, c := range t.Columns {
			before, recorded := t.before[c.ID]
			columns = append(columns, columnChange{t.ID, c.ID, recorded, before, t.stats.columns[c.ID]})
		}
	}
	theirs := "table_id IN (" + duck.Join(tables, func(t *batchedTable) string { return fmt.Sprint(t.ID) }) + ")"
	totals := "WITH totals AS (UPDATE pga_table_stats SET " + setTotals(tables) + " WHERE " + theirs + ") "
	if len(columns) > 0 && len(columns) <= fewColumns && !slices.ContainsFunc(columns, func(c columnChange) bool { return !c.recorded }) {
		return tx.exec(ctx, "%s UPDATE pga_table_column_stats SET %s WHERE %s", totals, setColumns(columns), theirs)
	}
	if err := tx.exec(ctx, "%s DELETE FROM pga_table_column_stats WHERE %s", totals, theirs); err != nil {
		return err
	}
	rows := make([]pga.TableColumnStats, len(columns))
	for i, c := range columns {
		s := c.after
		rows[i] = pga.TableColumnStats{
			Table: int64(c.table), Column: int64(c.column), Null: s.Nulls > 0, NaN: s.NaN, Min: s.Min, Max: s.Max, Values: s.Values,
		}
	}
	return insert(ctx, tx, rows...)
}

func setTotals(tables []*batchedTable) string {
	each := func(value func(*tableStats) int64) string {
		if len(tables) == 1 {
			return fmt.Sprint(value(&tables[0].stats))
		}
		cases := "CASE table_id"
		for _, t := range tables {
			cases += fmt.Sprintf(" WHEN %d THEN %d", t.ID, value(&t.stats))
		}
		return cases + " END"
	}
	return "record_count = " + each(func(s *tableStats) int64 { return s.rows }) +
		", next_row_id = " + each(func(s *tableStats) int64 { return s.nextRow }) +
		", file_size_bytes = " + each(func(s *tableStats) int64 { return s.size })
}

// columnChange is what appends have done to a column's statistics.
type columnChange struct {
	table, column ID
	// recorded says that the column has its row.
	recorded      bool
	before, after ColumnStats
}

func (c columnChange) added() int64 { return c.after.Values - c.before.Values }

// setColumns returns the assignments that bring some columns' rows up to date.
func setColumns(columns []columnChange) string {
	// differing returns an expression with a case for each column whose value is not the usual.
	differing := func(usual string, value func(columnChange) (sql string, differs bool)) string {
		var cases strings.Builder
		for _, c := range columns {
			if sql, differs := value(c); differs {
				fmt.Fprintf(&cases, " WHEN %d THEN %s", c.column, sql)
			}
		}
		if cases.Len() == 0 {
			return usual
		}
		return "CASE column_id" + cases.String() + " ELSE " + usual + " END"
	}
	usual := columns[0].added()
	set := "value_count = value_count + " + differing(fmt.Sprint(usual), func(c columnChange) (string, bool) {
		return fmt.Sprint(c.added()), c.added() != usual
	})
	assign := func(name string, sql func(ColumnStats) string) {
		value := differing(name, func(c columnChange) (string, bool) { return sql(c.after), sql(c.after) != sql(c.before) })
		if value != name {
			set += ", " + name + " = " + value
		}
	}
	assign("contains_null", func(s ColumnStats) string { return strconv.FormatBool(s.Nulls > 0) })
	assign("contains_nan", func(s ColumnStats) string { return strconv.FormatBool(s.NaN) })
	assign("min_value", func(s ColumnStats) string { return duck.QuoteOptional(s.Min) })
	assign("max_value", func(s ColumnStats) string { return duck.QuoteOptional(s.Max) })
	return set
}
