package functions

import (
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/storage"
)

const topicLooking = "Looking"

func lookingFunctions() []*Function {
	return []*Function{{
		Name: "list_files", Topic: topicLooking,
		Doc:     "Lists the data files of a version. It needs the right to read the table.",
		Params:  []Param{theTable, {Name: "snapshot_id", Kind: Number, Default: "current"}},
		Counts:  "files",
		Columns: []pgdata.Column{bigint("data_file_id"), text("path"), bigint("record_count"), bigint("file_size_bytes")},
		run:     listFiles,
	}}
}

func listFiles(ctx context.Context, c *Call) (Result, error) {
	v, err := c.version(ctx)
	if err != nil {
		return Result{}, err
	}
	store, err := c.Tx.StoreOf(v.Table)
	if err != nil {
		return Result{}, err
	}
	// Staged, so that the rows are those of now, whatever else the statement does.
	table, count, err := c.Tx.Stage(ctx, catalog.FileList(v.Table, v.At, store.URI(storage.Key(v.Table.Path))))
	return Result{Count: count, Rows: "FROM " + table}, err
}

// version returns the version that a call names, if the role may read it.
func (c *Call) version(ctx context.Context) (lake.Version, error) {
	t, err := c.Tx.TableOrDropped(ctx, c.table())
	if err != nil {
		return lake.Version{}, err
	}
	if err := c.Tx.Require(catalog.Select, catalog.Object{Table: t}); err != nil {
		return lake.Version{}, err
	}
	if c.has("snapshot_id") {
		return c.Tx.VersionAt(ctx, t, catalog.SnapshotID(c.number("snapshot_id")))
	}
	return lake.Version{Table: t, At: catalog.Current}, nil
}
