package functions

import (
	"context"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgerr"
)

const topicRecovery = "Recovering"

func recoveryFunctions() []*Function {
	return []*Function{{
		Name: "restore_table", Topic: topicRecovery, Admin: true, Changes: true, Counts: "its rows",
		Doc: "Commits a new version with the rows, origins and columns of a readable one, which exactly one of `snapshot_id`, `at_time` and `tag` names. " +
			"Grants, options, partitioning and history stay. A version that is older than an erasure is refused (55000).",
		Params: append(versionParams(), dryRun),
		run:    restoreTable,
	}, {
		Name: "undrop_table", Topic: topicRecovery, Admin: true, Changes: true, Counts: "its rows",
		Doc: "Brings back the table that was last dropped under a name, as it last was, with its partitioning, defaults, grants, comments and options, " +
			"while that version is readable. Views that were dropped with it stay dropped. A `new_name` without a schema is in the table's own.",
		Params: []Param{theTable, optional("new_name", Text)},
		run: func(ctx context.Context, c *Call) (_ Result, err error) {
			var name lake.Name
			if c.has("new_name") {
				if name, err = lake.ParseName(c.text("new_name")); err != nil {
					return Result{}, err
				}
			}
			return counted(retention.Undrop(ctx, c.Tx, c.scope(), name))
		},
	}}
}

func restoreTable(ctx context.Context, c *Call) (Result, error) {
	if c.versionsNamed() != 1 {
		return Result{}, pgerr.New(pgerr.InvalidParameterValue, "restore_table needs exactly one of snapshot_id, at_time and tag").
			WithHint("metastore.history lists the versions of each table.")
	}
	done, err := retention.Restore(ctx, c.Tx, c.scope(), func() (lake.Version, error) {
		t, err := c.Tx.TableOrDropped(ctx, c.table())
		if err == nil && t.Dropped != 0 {
			err = lake.ErrDropped(t)
		}
		if err != nil {
			return lake.Version{}, err
		}
		return c.version(ctx)
	}, c.Session.CheckViews)
	if err != nil {
		return Result{}, err
	}
	return Result{Count: done.Rows}, nil
}
