package functions

import (
	"context"

	"github.com/dredge/dredge/catalog"
)

const topicStorages = "Storages"

func storageFunctions() []*Function {
	name := required("name", Text)
	return []*Function{{
		Name: "add_storage", Topic: topicStorages, Admin: true, Changes: true, Counts: "1",
		Doc: "Claims a place for data files: a path, a `file:///` URI, or `s3://bucket/prefix` (see [S3](s3.md)). " +
			"It may not overlap another storage or hold the catalog. " +
			"Files are made in `tmp_uri`, a local folder, before they are moved in.",
		Params: append([]Param{name, required("uri", Text), optional("tmp_uri", Text)},
			namedOnly(optional("endpoint", Text), optional("region", Text), Param{Name: "path_style", Kind: Flag, Default: "false"})...),
		run: func(ctx context.Context, c *Call) (Result, error) {
			s := catalog.Storage{Name: c.text("name"), URI: c.text("uri"), TmpURI: c.text("tmp_uri")}
			s.Endpoint, s.Region, s.PathStyle = c.text("endpoint"), c.text("region"), c.flag("path_style")
			return c.done(c.Tx.AddStorage(ctx, s), "added storage %s", s.Name)
		},
	}, {
		Name: "remove_storage", Topic: topicStorages, Admin: true, Changes: true, Counts: "1",
		Doc:    "Gives a storage up. It is refused while the storage has a table, a file or a drop folder.",
		Params: []Param{name},
		run: func(ctx context.Context, c *Call) (Result, error) {
			return c.done(c.Tx.RemoveStorage(ctx, c.text("name")), "removed storage %s", c.text("name"))
		},
	}, {
		Name: "adopt_storage", Topic: topicStorages, Admin: true, Changes: true, Counts: "1",
		Doc: "Makes this data folder the owner of a storage outside it, after the folder was moved or copied. " +
			"The former owner can then no longer write or delete there.",
		Params: []Param{name},
		run: func(ctx context.Context, c *Call) (Result, error) {
			return c.done(c.Tx.AdoptStorage(ctx, c.text("name")), "storage %s belongs to this data folder", c.text("name"))
		},
	}, {
		Name: "add_folder", Topic: topicStorages, Admin: true, Changes: true, Counts: "1",
		Doc: "Declares a drop folder at `path` in a storage. A role with `SELECT` on it can load `name/...` with `add_files`. " +
			"It is never swept.",
		Params: []Param{name, required("storage", Text), required("path", Text)},
		run: func(ctx context.Context, c *Call) (Result, error) {
			return c.done(c.Tx.AddFolder(ctx, c.text("name"), c.text("storage"), c.text("path")), "added folder %s", c.text("name"))
		},
	}, {
		Name: "remove_folder", Topic: topicStorages, Admin: true, Changes: true, Counts: "1",
		Doc:    "Forgets a drop folder. Its files stay.",
		Params: []Param{name},
		run: func(ctx context.Context, c *Call) (Result, error) {
			if err := c.Tx.Lock(ctx); err != nil {
				return Result{}, err
			}
			f, err := c.Tx.Folder(c.text("name"))
			if err != nil {
				return Result{}, err
			}
			return c.done(c.Tx.RemoveFolder(ctx, f), "removed folder %s", f.Name)
		},
	}}
}
