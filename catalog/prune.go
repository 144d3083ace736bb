package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/pgdata"
)

// maxPruneTests bounds the work of pruning. A longer list of values or
// alternatives is not used.
const maxPruneTests = 256

// mayMatch returns a condition on pga_data_file that is false only for files in
// which no row meets c. A partition value is its column's one value in a file,
// so bounds prune partitions too.
func mayMatch(columns []Column, c filter.Condition) string {
	if len(c.Terms) > maxPruneTests || len(c.Values) > maxPruneTests {
		return "true"
	}
	if name, ok := soleColumn(c); ok {
		i := slices.IndexFunc(columns, func(column Column) bool { return column.Name == name })
		if i < 0 {
			return "true"
		}
		return fmt.Sprintf("data_file_id IN (SELECT data_file_id FROM pga_file_column_statistics WHERE column_id = %d AND %s)",
			columns[i].ID, statsMayMatch(columns[i], c))
	}
	return combine(c, func(term filter.Condition) string { return mayMatch(columns, term) })
}

// soleColumn returns the column of a condition that tests just one.
func soleColumn(c filter.Condition) (string, bool) {
	name := c.Column
	for _, term := range c.Terms {
		other, ok := soleColumn(term)
		if !ok || name != "" && other != name {
			return "", false
		}
		name = other
	}
	return name, name != ""
}

func combine(c filter.Condition, each func(filter.Condition) string) string {
	if len(c.Terms) == 0 {
		return "true"
	}
	terms := make([]string, len(c.Terms))
	for i, term := range c.Terms {
		terms[i] = each(term)
	}
	if c.Op == filter.Or {
		return "(" + strings.Join(terms, " OR ") + ")"
	}
	return "(" + strings.Join(terms, " AND ") + ")"
}

// statsMayMatch returns a condition on one column's row of statistics.
func statsMayMatch(column Column, c filter.Condition) string {
	switch c.Op {
	case filter.Always, filter.And, filter.Or:
		return combine(c, func(term filter.Condition) string { return statsMayMatch(column, term) })
	case filter.IsNull:
		return "null_count > 0"
	}
	if c.Op == filter.IsNotNull || !Bounded(column.Type) || len(c.Values) == 0 || len(c.Values) > maxPruneTests {
		return "value_count > 0"
	}
	low, high := boundValue("min_value", column.Type), boundValue("max_value", column.Type)
	// NaN is outside the bounds, and greater than every number. TRY, since a bound
	// that no row has may fail a conversion that every row would pass.
	tests := []string{"contains_nan"}
	for _, value := range c.Values {
		var test string
		switch c.Op {
		case filter.Less:
			test = fmt.Sprintf("%s < (%s)", low, value)
		case filter.LessOrEqual:
			test = fmt.Sprintf("%s <= (%s)", low, value)
		case filter.Greater:
			test = fmt.Sprintf("%s > (%s)", high, value)
		case filter.GreaterOrEqual:
			test = fmt.Sprintf("%s >= (%s)", high, value)
		default:
			test = fmt.Sprintf("%s <= (%[3]s) AND %[2]s >= (%[3]s)", low, high, value)
		}
		tests = append(tests, "coalesce(TRY("+test+"), true)", reordered(column.Type, low, high, value))
	}
	return "(value_count > 0 AND (" + strings.Join(tests, " OR ") + "))"
}

// reordered returns a condition that is true where comparing a column with a
// value converts the column in a way that need not keep its order: text to
// anything else, or local times to instants around a change of the clocks.
func reordered(t pgdata.Type, low, high, value string) string {
	switch t.Kind {
	case pgdata.Text:
		return "typeof(" + value + ") <> 'VARCHAR'"
	case pgdata.Timestamp, pgdata.TimestampS, pgdata.TimestampMS, pgdata.TimestampNS:
		return fmt.Sprintf(`typeof(%[3]s) = 'TIMESTAMP WITH TIME ZONE' AND current_setting('TimeZone') <> 'UTC'
			AND coalesce(TRY((%[3]s) BETWEEN %[1]s - INTERVAL 1 DAY AND %[2]s + INTERVAL 1 DAY), true)`, low, high, value)
	}
	return "false"
}
