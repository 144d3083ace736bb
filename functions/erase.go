package functions

import (
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/retention"
)

func erasureFunctions() []*Function {
	return []*Function{{
		Name: "erase_rows", Topic: topicExpiry, Admin: true, Changes: true, Counts: "rows erased",
		Doc: "Deletes the rows for which `predicate` is true, expires all the table's history, and sweeps its files. It cannot be undone. " +
			"A WARNING names any tag or reader that still holds a copy.",
		Params: []Param{theTable, {Name: "predicate", Kind: Text, Required: true, Secret: true}},
		run: func(ctx context.Context, c *Call) (Result, error) {
			return counted(retention.Erase(ctx, c.Tx, c.scope(), func(t *catalog.Table) (int64, error) {
				return c.Session.Delete(ctx, t, c.text("predicate"))
			}))
		},
	}}
}
