package functions

import (
	"context"

	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgdata"
)

const topicSweep = "Deleting files"

func sweepColumns() []pgdata.Column {
	return []pgdata.Column{
		bigint("operation_id"), text(tableName), text("path"), bigint("file_size_bytes"), text("status"), text("detail"),
	}
}

func sweepFunctions() []*Function {
	return []*Function{{
		Name: "delete_expired_files", Topic: topicSweep, Admin: true, Changes: true,
		Doc: "Sweeps the whole queue. It deletes the files and their catalog rows, recalculates statistics and `column_order`, " +
			"and removes emptied folders and the last catalog rows of dropped tables.",
		Params: []Param{anyTable, dryRun},
		Counts: "files deleted", Columns: sweepColumns(),
		run: func(ctx context.Context, c *Call) (Result, error) {
			return sweepResult(retention.SweepQueue(ctx, c.Tx, c.scope(), nil))
		},
	}}
}

func sweepResult(swept retention.Swept, err error) (Result, error) {
	if err != nil {
		return Result{}, err
	}
	return Result{Count: swept.Freed().Files, Rows: swept.Rows()}, nil
}
