package sql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

const planColumn = "QUERY PLAN"

// explain returns a query for the engine's plan, laid out as PostgreSQL's is,
// and for the files that each scan reads.
func (x *execution) explain(stmt *pg.ExplainStmt) (translate.Query, error) {
	analyze, costs, err := explainOptions(stmt.Options)
	if err != nil {
		return translate.Query{}, err
	}
	changes := x.session.callsOf(x.statement).changing > 0
	if analyze && (changes || stmt.Query.GetSelectStmt() == nil || translate.Parts(stmt.Query) != nil) {
		return translate.Query{}, pgerr.Unsupported("EXPLAIN ANALYZE of a statement that changes something")
	}
	var scans []string
	describing := x.walk.Describing
	x.scans, x.walk.Describing = &scans, describing || changes
	query, err := x.shape(stmt.Query)
	switch x.scans, x.walk.Describing = nil, describing; {
	case err != nil:
		return translate.Query{}, err
	case query.SQL == "":
		return translate.Query{}, unsupportedStatement(stmt.Query)
	case describing || changes || x.probing:
		return textRows(planColumn, planNode{Name: "Function call, not run"}.lines(0, costs)...), nil
	}
	// The plan, its estimates and the files that are read all follow from the hidden values.
	lines := planNode{Name: "Query of a view, whose plan is hidden"}.lines(0, costs)
	if !x.readsHidden {
		if lines, err = x.enginePlan(query.SQL, costs); err != nil {
			return translate.Query{}, err
		}
		slices.Sort(scans)
		lines = append(lines, slices.Compact(scans)...)
	}
	if analyze {
		measured, err := x.measure(query.SQL)
		if lines = append(lines, measured...); err != nil {
			return translate.Query{}, err
		}
	}
	return textRows(planColumn, lines...), nil
}

func explainOptions(options []*pg.Node) (analyze, costs bool, err error) {
	costs = true
	for _, node := range options {
		option, text := node.GetDefElem(), "on"
		if option.Arg != nil {
			if text, err = settingText(option.Arg); err != nil {
				return false, false, err
			}
		}
		switch on, isBool := pgdata.ParseBool(text); {
		case isBool && option.Defname == "analyze":
			analyze = on
		case isBool && option.Defname == "costs":
			costs = on
		case isBool && (option.Defname == "verbose" || !on):
		case option.Defname == "format" && text == "text":
		default:
			return false, false, pgerr.Unsupported("EXPLAIN (%s %s)", strings.ToUpper(option.Defname), text)
		}
	}
	return analyze, costs, nil
}

// planNode is an operator of the engine's plan.
type planNode struct {
	Name     string     `json:"name"`
	Children []planNode `json:"children"`
	Info     struct {
		Rows json.Number `json:"Estimated Cardinality"`
	} `json:"extra_info"`
}

func (x *execution) enginePlan(sql string, costs bool) (lines []string, err error) {
	err = x.tx.Conn().Each(x.ctx, "EXPLAIN (FORMAT JSON) "+sql, func(r duck.Row) error {
		var roots []planNode
		if err := json.Unmarshal([]byte(r.Text(1)), &roots); err != nil {
			return err
		}
		for _, root := range roots {
			lines = append(lines, root.lines(0, costs)...)
		}
		return nil
	})
	return lines, err
}

// estimate returns the rows that the engine expects of an operator, and of it
// and all below it together, which stands for its cost.
func (n planNode) estimate() (rows, work int64) {
	rows, err := n.Info.Rows.Int64()
	for _, child := range n.Children {
		childRows, childWork := child.estimate()
		if work += childWork; err != nil {
			rows += childRows
		}
	}
	return max(rows, 1), work + max(rows, 1)
}

func (n planNode) lines(depth int, costs bool) []string {
	name := strings.ReplaceAll(strings.TrimSpace(n.Name), "_", " ")
	line := name[:min(len(name), 1)] + strings.ToLower(name[min(len(name), 1):])
	if depth > 0 {
		line = strings.Repeat("      ", depth-1) + "  ->  " + line
	}
	if rows, work := n.estimate(); costs {
		line += fmt.Sprintf("  (cost=0.00..%.2f rows=%d width=0)", float64(work)/100, rows)
	}
	lines := []string{line}
	for _, child := range n.Children {
		lines = append(lines, child.lines(depth+1, costs)...)
	}
	return lines
}

// measure runs a query, and throws its rows away.
func (x *execution) measure(sql string) ([]string, error) {
	began := time.Now()
	conn, err := x.conn()
	if err != nil {
		return nil, err
	}
	source, err := conn.Stream(x.ctx, sql)
	if err != nil {
		return nil, err
	}
	r := rows{source: source}
	count, err := r.read(x.ctx, 0, discard)
	return []string{fmt.Sprintf("Rows: %d", count), fmt.Sprintf("Execution Time: %.3f ms", time.Since(began).Seconds()*1000)}, err
}
