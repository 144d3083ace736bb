package catalog

import (
	"context"
	"fmt"

	"github.com/dredge/dredge/catalog/internal/pga"
)

// Extension is the record of CREATE EXTENSION, which a dump must repeat. Its functions are built in.
type Extension struct {
	ID     ID
	Name   string
	Schema ID
}

func (d *Definitions) readExtension(r pga.Extension) error {
	d.Extensions = append(d.Extensions, &Extension{ID(r.ID), r.Name, ID(r.Schema)})
	return nil
}

// ExtensionNamed returns the extension with a name, or nil.
func (d *Definitions) ExtensionNamed(name string) *Extension {
	return find(d.Extensions, func(e *Extension) bool { return e.Name == name })
}

// AddExtension records an extension.
func (tx *Tx) AddExtension(ctx context.Context, e Extension) error {
	return declare(ctx, tx, pga.Extension{ID: int64(e.ID), Name: e.Name, Schema: int64(e.Schema)})
}

// RemoveExtension removes that record.
func (tx *Tx) RemoveExtension(ctx context.Context, e *Extension) error {
	return tx.define(ctx, "%s DELETE FROM pga_extension WHERE extension_id = %d", forget(fmt.Sprint(e.ID)), e.ID)
}
