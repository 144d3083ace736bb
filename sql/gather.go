package sql

import (
	"cmp"
	"slices"

	"github.com/parquet-go/parquet-go"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/internal/fewrows"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/internal/plain"
)

// gather runs an INSERT of a few plain values into a lake table, without the engine.
// For any other statement it writes what has been gathered, and returns no result.
func (x *execution) gather(node *pg.Node) (*result, error) {
	if endsTransaction(node) {
		return nil, nil // which writes them or takes them back by itself
	}
	count, err := x.gatherInsert(node.GetInsertStmt())
	if err == nil && (count == 0 || !x.followed) {
		err = x.tx.WriteGathered(x.ctx)
	}
	if err != nil || count == 0 {
		return nil, err
	}
	return affected("INSERT 0", count, nil)
}

// gatherInsert returns the number of rows, or zero if it has left the statement alone.
func (x *execution) gatherInsert(stmt *pg.InsertStmt) (int64, error) {
	if plain.Lists(stmt) == nil || x.session.settings.readOnly() || x.isCatalogRelation(tableName(stmt.Relation)) {
		return 0, nil
	}
	if err := x.work(); err != nil {
		return 0, err
	}
	t, err := x.tx.GatheringTable(x.ctx, tableName(stmt.Relation))
	if t == nil {
		return 0, err
	}
	rows, ok := x.plainReader().Insert(stmt, t.Columns)
	if !ok {
		return 0, nil
	}
	count := int64(rows.Len())
	if taken, err := x.tx.Gather(x.ctx, t, rows); !taken {
		return 0, err
	}
	return count, x.mayWrite(string(catalog.Insert))
}

func (x *execution) plainReader() *plain.Reader {
	e := &env{execution: x}
	dates := e.Dates()
	dates.Order = cmp.Or(dates.Order, datetime.MDY)
	return &plain.Reader{Params: x.walk.Params, Dates: dates, Now: e.Now(), Parse: parseExpression}
}

// gather is for a COPY that has only a few rows. It returns their number, or zero if
// it has left them alone.
func (c *copyIn) gather(given [][]parquet.Value) (int64, error) {
	t, count := c.object.Table, len(given[0])
	rows := make(fewrows.Rows, len(t.Columns))
	for i, column := range t.Columns {
		if j := slices.IndexFunc(c.load.Columns, func(named pgdata.Column) bool { return named.Name == column.Name }); j >= 0 {
			rows[i] = given[j]
		}
	}
	if !c.plainReader().AddDefaults(rows, count, t.Columns) {
		return 0, nil
	}
	if taken, err := c.tx.Gather(c.ctx, t, rows); !taken {
		return 0, err
	}
	return int64(count), c.tx.WriteGathered(c.ctx)
}
