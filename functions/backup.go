package functions

import (
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
)

const topicBackups = "Backups"

func backupFunctions() []*Function {
	return []*Function{{
		Name: "backup", Topic: topicBackups, Admin: true, Changes: true, Counts: "bytes",
		Doc: "Writes a consistent copy of the catalog and the heap tables to a new file on the server, or to `s3://bucket/key`, while work goes on. " +
			"It cannot run inside a transaction. See [Backups](backups.md).",
		Params: append([]Param{required("path", Text)},
			namedOnly(optional("endpoint", Text), optional("region", Text), Param{Name: "path_style", Kind: Flag, Default: "false"})...),
		run: func(ctx context.Context, c *Call) (Result, error) {
			size, err := c.Tx.BackupTo(ctx, lake.Place{URI: c.text("path"), Endpoint: c.text("endpoint"), Region: c.text("region"), PathStyle: c.flag("path_style")})
			if err == nil {
				c.Tx.Notify(pgerr.Notice("copied the catalog; data files are not part of it"))
			}
			return counted(size, err)
		},
	}, {
		Name: "adopt_backups", Topic: topicBackups, Admin: true, Changes: true, Counts: "1",
		Doc: "Makes this data folder the owner of the place in `backup_to`, after it was restored, moved or copied. " +
			"The former owner can then no longer write or delete there. It cannot run inside a transaction.",
		run: func(ctx context.Context, c *Call) (Result, error) {
			return c.done(c.Tx.AdoptBackups(ctx), "the backups belong to this data folder")
		},
	}, {
		Name: "confirm_restore", Topic: topicBackups, Admin: true, Changes: true, Counts: "holds lifted",
		Doc: "Lifts the hold under which `dredge restore` puts a lake. Without `accept_losses` it fails, and says what the backup lacks: " +
			"the legal holds, tags and erasures that came after it.",
		Params: []Param{{Name: "accept_losses", Kind: Flag, Default: "false"}},
		run:    confirmRestore,
	}}
}

func confirmRestore(ctx context.Context, c *Call) (Result, error) {
	if err := c.Tx.Lock(ctx); err != nil {
		return Result{}, err
	}
	hold := c.Tx.Definitions().Unconfirmed()
	if hold == nil {
		c.Tx.Notify(pgerr.Notice("there is no restore to confirm"))
		return Result{}, nil
	}
	if !c.flag("accept_losses") {
		return Result{}, hold
	}
	if _, err := c.Tx.RecordOperation(ctx, catalog.Operation{Kind: c.Function.Name}); err != nil {
		return Result{}, err
	}
	c.Tx.Notify(pgerr.Warning("retention goes on, without the legal holds and erasures that came after the backup").WithDetail("%s", hold.Detail))
	return counted(1, c.Tx.ConfirmRestore(ctx))
}
