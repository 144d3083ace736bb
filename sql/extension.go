package sql

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/pgcatalog"
)

func (x *execution) createExtension(stmt *pg.CreateExtensionStmt) (err error) {
	name, schema := stmt.Extname, ""
	for _, node := range stmt.Options {
		if option := node.GetDefElem(); option.Defname == "schema" {
			schema = option.Arg.GetString_().GetSval()
		}
	}
	switch {
	case pgcatalog.Offers(name) == "":
		return pgerr.Unsupported("the extension %q", name).WithHint("pg_available_extensions lists those that can be created.")
	case name == pgcatalog.Language || x.tx.Definitions().ExtensionNamed(name) != nil:
		return x.skip(stmt.IfNotExists, pgerr.DuplicateObject, pgerr.New(pgerr.DuplicateObject, "extension %q already exists", name))
	}
	if err := x.mayChangeExtension(name); err != nil {
		return err
	}
	extension := catalog.Extension{ID: x.tx.Lake.Catalog.NewID(), Name: name}
	if schema != pgcatalog.SystemSchema {
		in, err := x.tx.CreationSchema(schema)
		if err != nil {
			return err
		}
		extension.Schema = in.ID
	}
	x.session.notify(pgerr.Notice("of extension %q, Dredge has only %s", name, pgcatalog.Offers(name)))
	return x.tx.AddExtension(x.ctx, extension)
}

func (x *execution) mayChangeExtension(name string) error {
	if !x.tx.Definitions().Allows(x.tx.Role, catalog.Create, catalog.Database) {
		return pgerr.New(pgerr.InsufficientPrivilege, "permission denied for extension %q", name).WithHint("This needs CREATE on the database.")
	}
	return nil
}

// extension returns an extension that the role may change.
func (x *execution) extension(name string) (*catalog.Extension, error) {
	switch e := x.tx.Definitions().ExtensionNamed(name); {
	case name == pgcatalog.Language:
		return nil, pgerr.Unsupported("changing the extension %q", name)
	case e == nil:
		return nil, pgerr.New(pgerr.UndefinedObject, "extension %q does not exist", name)
	default:
		return e, x.mayChangeExtension(name)
	}
}

func (x *execution) dropExtensions(stmt *pg.DropStmt) error {
	for _, node := range stmt.Objects {
		e, err := x.extension(node.GetString_().GetSval())
		if err == nil {
			err = x.tx.RemoveExtension(x.ctx, e)
		}
		if err := x.skip(stmt.MissingOk, pgerr.UndefinedObject, err); err != nil {
			return err
		}
	}
	return nil
}
