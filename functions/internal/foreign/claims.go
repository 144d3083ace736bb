package foreign

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dredge/dredge/duck"
)

// blockRows is the size of the runs of rows by which a row finds its row group.
const blockRows = 8192

// Summary is what a caller wants to know of each file, from the scan that checks it. Each must be one row group.
type Summary struct {
	// Values is a select list on the files' columns, which go by field0, field1 and so on.
	// Aggregates is a select list on those values.
	Values, Aggregates string
	// Take is given the file's place, followed by the aggregates.
	Take func(duck.Row) error
}

// Misleading returns the places among some files of those whose footers give a bound or
// a count of NULLs that their rows contradict. All have these columns. If there is anything
// to check and summary is not nil, it takes that too.
func Misleading(ctx context.Context, conn *duck.Conn, paths []string, columns []Column, summary *Summary) (map[int]bool, error) {
	groups := "SELECT *, place AS file, 0 AS row_group_id FROM scanned"
	if summary == nil {
		groups = "FROM scanned JOIN blocks ON place = file AND position // " + strconv.Itoa(blockRows) + " = block AND position >= start AND position < stop"
		summary = &Summary{Values: "NULL", Aggregates: "count(*)", Take: func(duck.Row) error { return nil }}
	}
	var aliases, facts, names, tests []string
	var visit func(c Column, value string)
	visit = func(c Column, value string) {
		for _, part := range c.parts {
			if part.Name != "" { // a struct's field
				visit(part, field(value, part.Name))
			}
		}
		if c.Type.Nested() || !c.Plain() {
			return
		}
		compared := value
		if c.Type.Kind.Float() {
			compared = fmt.Sprintf("CASE WHEN NOT isnan(%[1]s) THEN %[1]s END", value)
		}
		n := strconv.Itoa(c.number)
		claim := func(list string) string { return fmt.Sprintf("%s[%d]", list, c.number+1) }
		named := strings.NewReplacer("{n}", n, "{value}", value, "{compared}", compared, "{nulls}", claim("null_counts"),
			"{lowText}", claim("lows"), "{low}", try(claim("lows"), c.Type), "{highText}", claim("highs"), "{high}", try(claim("highs"), c.Type))
		facts = append(facts, named.Replace("min({compared}) AS min{n}, max({compared}) AS max{n}, count(*) - count({value}) AS missing{n}"))
		names = append(names, named.Replace("min{n}, max{n}, missing{n}"))
		tests = append(tests, named.Replace(`{nulls} <> missing{n} OR min{n} IS NOT NULL AND (
			{lowText} IS NOT NULL AND ({low} <= min{n}) IS NOT TRUE OR {highText} IS NOT NULL AND ({high} >= max{n}) IS NOT TRUE)`))
	}
	for i, c := range columns {
		aliases = append(aliases, "field"+strconv.Itoa(i))
		visit(c, Unpruned(aliases[i]))
	}
	if len(tests) == 0 || len(paths) == 0 {
		return nil, nil
	}
	query := strings.NewReplacer(
		"{facts}", strings.Join(facts, ", "), "{tests}", strings.Join(tests, ", "), "{block}", strconv.Itoa(blockRows),
		"{groups}", groups, "{values}", summary.Values, "{aggregates}", summary.Aggregates, "{factNames}", strings.Join(names, ", "),
		"{names}", duck.Texts(paths), "{paths}", Paths(paths...), "{files}", Read(paths...)+" AS files("+strings.Join(aliases, ", ")+")",
	).Replace(`
		WITH claims AS MATERIALIZED (
			SELECT place - 1 AS file, row_group_id, any_value(row_group_num_rows) AS size,
			       list(coalesce(stats_min_value, stats_min) ORDER BY column_id) AS lows,
			       list(coalesce(stats_max_value, stats_max) ORDER BY column_id) AS highs,
			       list(stats_null_count ORDER BY column_id) AS null_counts
			FROM parquet_metadata({paths}) JOIN unnest({names}) WITH ORDINALITY AS names(file_name, place) USING (file_name)
			GROUP BY place, row_group_id
		), blocks AS (
			SELECT file, row_group_id, stop - size AS start, stop, unnest(range((stop - size) // {block}, stop // {block} + 1)) AS block
			FROM (SELECT file, row_group_id, size, (sum(size) OVER (PARTITION BY file ORDER BY row_group_id))::BIGINT AS stop FROM claims)
		), scanned AS (
			SELECT *, file_index::BIGINT AS place, file_row_number AS position, {values} FROM {files}
		), facts AS (
			SELECT file, {aggregates}, row_group_id, {facts} FROM ({groups}) GROUP BY file, row_group_id)
		SELECT facts.* EXCLUDE ({factNames}), list_contains([{tests}], true) IS TRUE FROM facts JOIN claims USING (file, row_group_id)`)
	places := map[int]bool{}
	return places, conn.Each(ctx, query, func(r duck.Row) error {
		if r.Bool(len(r.Vectors) - 1) {
			places[int(r.Int(0))] = true
		}
		return summary.Take(r)
	})
}
