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

// Misleading returns the places among some files of those whose footers give a bound or
// a count of NULLs that their rows contradict. All have these columns.
func Misleading(ctx context.Context, conn *duck.Conn, paths []string, columns []Column) (map[int]bool, error) {
	var aliases, facts, tests []string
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
		), facts AS (
			SELECT file, row_group_id, {facts}
			FROM (SELECT *, file_index::BIGINT AS place, file_row_number AS position FROM {files})
			JOIN blocks ON place = file AND position // {block} = block AND position >= start AND position < stop
			GROUP BY file, row_group_id)
		SELECT DISTINCT file FROM facts JOIN claims USING (file, row_group_id) WHERE list_contains([{tests}], true)`)
	places := map[int]bool{}
	return places, conn.Each(ctx, query, func(r duck.Row) error {
		places[int(r.Int(0))] = true
		return nil
	})
}
