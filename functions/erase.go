package functions

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const topicErasure = "Erasing"

func erasureFunctions() []*Function {
	reference := optional("reference", Text)
	return []*Function{{
		Name: "erase_rows", Topic: topicErasure, Admin: true, Changes: true, Counts: "rows erased",
		Doc: "Deletes the rows of a lake or heap table for which `predicate` is true, expires all the table's history, and sweeps its files. " +
			"It cannot be undone. If the predicate names a column and matches no row, in history and queue either, nothing changes. " +
			"Dropped tables of that name lose their history if a row of theirs matches. `reference` is your ticket. See [Erasure](erasure.md).",
		Params: []Param{theTable, {Name: "predicate", Kind: Text, Required: true, Secret: true}, dryRun, reference},
		run: erasing(func(ctx context.Context, c *Call, request retention.Erasure) ([]retention.Erased, error) {
			return request.Rows(ctx, c.Tx, c.text("predicate"))
		}),
	}, {
		Name: "erase_subject", Topic: topicErasure, Admin: true, Changes: true, Counts: "current rows erased",
		Doc: "`erase_rows` for `column_name = value`, in every lake, heap and dropped table that has or had such a column. A table without a match " +
			"does not change. One under a legal hold is left alone with a WARNING, and stays open until the call is repeated with the same `reference`.",
		Params: []Param{
			required("column_name", Identifier), {Name: "value", Kind: Text, Required: true, Secret: true},
			optional("schema_name", Identifier), dryRun, reference,
		},
		Columns: []pgdata.Column{bigint("erasure_id"), text(tableName), bigint("rows_erased"), bigint("versions_expired"), bigint("files")},
		run: erasing(func(ctx context.Context, c *Call, request retention.Erasure) ([]retention.Erased, error) {
			return request.Subject(ctx, c.Tx, retention.Subject{Column: c.text("column_name"), Value: c.text("value"), Schema: c.text("schema_name")})
		}),
	}, {
		Name: "scrub", Topic: topicErasure, Admin: true, Changes: true, Counts: "erasures completed",
		Doc: "Rewrites the catalog's file and log, so that nothing deleted stays in their bytes. Other statements pause meanwhile. " +
			"It cannot run inside a transaction (25001), and waits 10 seconds for open ones (55P03). `checkpoint` calls it when an erasure waits for it.",
		run: func(ctx context.Context, c *Call) (Result, error) { return counted(retention.Scrub(ctx, c.Tx)) },
	}}
}

func erasing(erase func(context.Context, *Call, retention.Erasure) ([]retention.Erased, error)) func(context.Context, *Call) (Result, error) {
	return func(ctx context.Context, c *Call) (Result, error) {
		predicates, ok := c.Session.(retention.Predicates)
		if !ok {
			return Result{}, pgerr.Unsupported("an erasure in this kind of session")
		}
		tables, err := erase(ctx, c, retention.Erasure{Scope: c.scope(), Reference: c.text("reference"), Predicates: predicates})
		if pgerr.Is(err, pgerr.InternalError) {
			// The message of an internal error is logged, and the engine's may quote what is to be erased.
			return Result{}, pgerr.New(pgerr.InternalError, "metastore.%s failed", c.Function.Name).WithDetail("%v", err)
		}
		if err != nil {
			return Result{}, err
		}
		var result Result
		for _, t := range tables {
			result.Count += t.Rows
		}
		if c.Function.Columns != nil {
			result.Rows = valuesOf(tables, func(t retention.Erased) string {
				return fmt.Sprintf("nullif(%d, 0), %s, %d, %d, %d", t.ID, duck.Quote(t.Table), t.Rows, t.Versions, t.Files)
			})
		}
		return result, nil
	}
}
