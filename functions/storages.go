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
		Doc: "Claims a folder for data files, given as a path or a `file:///` URI. It may not overlap another storage or hold the catalog. " +
			"Files are made in `tmp_uri`, a local folder, before they are moved in.",
		Params: []Param{name, required("uri", Text), optional("tmp_uri", Text)},
		run: func(ctx context.Context, c *Call) (Result, error) {
			s := catalog.Storage{Name: c.text("name"), URI: c.text("uri"), TmpURI: c.text("tmp_uri")}
			return c.done(c.Tx.AddStorage(ctx, s), "added storage %s", s.Name)
		},
	}}
}
