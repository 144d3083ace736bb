package functions

import (
	"cmp"
	"context"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

const topicTables = "Tables and loading"

func tableFunctions() []*Function {
	column := required("column_name", Identifier)
	return []*Function{
		{
			Name: "add_schema", Topic: topicTables, Admin: true, Changes: true, Counts: "1",
			Doc:    "`CREATE SCHEMA`.",
			Params: []Param{required("name", Identifier)},
			run: func(ctx context.Context, c *Call) (Result, error) {
				return c.done(c.Tx.CreateSchema(ctx, c.text("name"), c.Tx.Role), "created schema %s", c.text("name"))
			},
		},
		{
			Name: "remove_schema", Topic: topicTables, Changes: true, Counts: "1",
			Doc:    "`DROP SCHEMA`. It must be empty.",
			Params: []Param{required("name", Identifier)},
			run: func(ctx context.Context, c *Call) (Result, error) {
				return c.done(c.Tx.DropSchema(ctx, c.text("name"), false), "dropped schema %s", c.text("name"))
			},
		},
		{
			Name: "add_table", Topic: topicTables, Changes: true, Counts: "1",
			Doc: "Makes an empty lake table with the columns of `source`: a table, or a path as `add_files` takes it. " +
				"Folders named `key=value` add their columns. The types in a CSV or JSON file are [guessed](loading.md#csv-and-json).",
			Params: append([]Param{theTable, required("storage", Text), required("source", Text), optional("partition_columns", NameList)}, dialectParams()...),
			run:    addTable,
		},
		{
			Name: "add_files", Topic: topicTables, Changes: true, Counts: "rows",
			Doc: "[Loads](loading.md) a Parquet, CSV or JSON file, a folder, a glob or `folder_name/...`, all or nothing. Columns match by name, in any order and letter case; " +
				"each value loads exactly or the load fails, and a missing nullable column is NULL. Hidden files, `_SUCCESS` and `.crc` files are passed over, " +
				"and so is a file without rows, and with `skip_loaded`, one that the table has had before.",
			Params: append([]Param{theTable, required("path", Text), {Name: "skip_loaded", Kind: Flag, Default: "false"}}, dialectParams()...),
			run:    addFiles,
		},
		{
			Name: "copy_table", Topic: topicTables, Changes: true, Counts: "rows",
			Doc: "Appends a query's result, which must have as many columns as the table. They match by name if they have the table's names, " +
				"and else by position.",
			Params: []Param{theTable, required("query", Text)},
			run:    copyTable,
		},
		{
			Name: "create_view", Topic: topicTables, Changes: true, Counts: "views made",
			Doc:    "Makes the table visible in another schema too. It is never needed after an expiry.",
			Params: []Param{theTable, {Name: "schema", Kind: Identifier, Default: "'public'"}},
			run:    createView,
		},
		alteration("add_column", "`ALTER TABLE ... ADD COLUMN`. `type` is a catalog type, in which `int8` is one byte.",
			func(ctx context.Context, c *Call, t *catalog.Table) error {
				columnType, err := c.columnType()
				if err != nil {
					return err
				}
				return c.Tx.AddColumn(ctx, t, catalog.Column{Name: c.text(column.Name), Type: columnType}, "")
			}, column, required("type", Text)),
		alteration("rename_column", "`ALTER TABLE ... RENAME COLUMN`.",
			func(ctx context.Context, c *Call, t *catalog.Table) error {
				return c.Tx.RenameColumn(ctx, t, c.text("old"), c.text("new"))
			}, required("old", Identifier), required("new", Identifier)),
		alteration("change_column_type", "`ALTER TABLE ... ALTER COLUMN ... TYPE`. A type only widens, unless the table is empty.",
			func(ctx context.Context, c *Call, t *catalog.Table) error {
				columnType, err := c.columnType()
				if err != nil {
					return err
				}
				return c.Tx.ChangeColumnType(ctx, t, c.text(column.Name), columnType)
			}, column, required("type", Text)),
		alteration("rename_table", "`ALTER TABLE ... RENAME TO`. A name with a schema also moves it there. Its folder stays.",
			func(ctx context.Context, c *Call, t *catalog.Table) error {
				return c.Tx.Rename(ctx, catalog.Object{Table: t}, c.args["new_name"].name)
			}, required("new_name", TableName)),
		{
			Name: "remove_table", Topic: topicTables, Changes: true, Counts: "1",
			Doc:    "`DROP TABLE`. Its files stay until its history expires.",
			Params: []Param{theTable},
			run: func(ctx context.Context, c *Call) (Result, error) {
				t, err := c.Tx.Alterable(ctx, c.table())
				if err != nil {
					return Result{}, err
				}
				return c.done(c.Tx.Drop(ctx, []catalog.Object{{Table: t}}, false), "dropped %s; its files stay until its history expires", t)
			},
		},
		alteration("delete_column", "`ALTER TABLE ... DROP COLUMN`.",
			func(ctx context.Context, c *Call, t *catalog.Table) error {
				return c.Tx.DropColumn(ctx, t, c.text(column.Name))
			}, column),
	}
}

// alteration declares a function that does what an ALTER TABLE does.
func alteration(name, doc string, alter func(context.Context, *Call, *catalog.Table) error, params ...Param) *Function {
	return &Function{
		Name: name, Topic: topicTables, Doc: doc, Changes: true, Counts: "1",
		Params: append([]Param{theTable}, params...),
		run: func(ctx context.Context, c *Call) (Result, error) {
			t, err := c.Tx.Alterable(ctx, c.table())
			if err != nil {
				return Result{}, err
			}
			if err := alter(ctx, c, t); err != nil {
				return Result{}, err
			}
			return c.done(c.Session.CheckViews(t.ID), "altered %s", t)
		},
	}
}

// done ends a function that does one thing, and says what that was.
func (c *Call) done(err error, format string, args ...any) (Result, error) {
	if err == nil {
		c.Tx.Notify(pgerr.Notice(format, args...))
	}
	return Result{Count: 1}, err
}

// columnType reads the argument type as the catalog names types, or else as SQL does.
func (c *Call) columnType() (pgdata.Type, error) {
	t, err := pgdata.ParseType(c.text("type"))
	if err != nil {
		if sqlType, sqlErr := c.Session.Type(c.text("type")); sqlErr == nil {
			return sqlType, nil
		}
	}
	return t, err
}

func addTable(ctx context.Context, c *Call) (Result, error) {
	dialect, err := c.dialect()
	if err != nil {
		return Result{}, err
	}
	columns, err := c.Tx.DeclaredColumns(ctx, c.text("source"), dialect)
	if err != nil {
		return Result{}, err
	}
	_, err = c.Tx.CreateTable(ctx, lake.TableSpec{
		Name: c.table(), Storage: c.text("storage"), Columns: columns, PartitionBy: c.args["partition_columns"].names,
	})
	return c.done(err, "created table %s with %s", c.table(), retention.Count(int64(len(columns)), "column"))
}

// loadable returns the table into which a call loads.
func (c *Call) loadable(ctx context.Context) (*catalog.Table, error) {
	if err := c.Tx.BeginWrite(ctx); err != nil {
		return nil, err
	}
	t, err := c.Tx.Table(ctx, c.table())
	if err != nil {
		return nil, err
	}
	return t, cmp.Or(c.Tx.Require(catalog.Insert, catalog.Object{Table: t}), t.CheckChangeable())
}

func addFiles(ctx context.Context, c *Call) (Result, error) {
	t, err := c.loadable(ctx)
	if err != nil {
		return Result{}, err
	}
	input, err := c.input(ctx, lake.ByName)
	if err != nil {
		return Result{}, err
	}
	rows, files, err := c.Tx.Load(ctx, t, input, c.flag("skip_loaded"))
	if err == nil {
		c.Tx.Notify(pgerr.Notice("loaded %s into %s, in %s", retention.Count(rows, "row"), t, retention.Count(int64(files), "file")))
	}
	return Result{Count: rows}, err
}

func copyTable(ctx context.Context, c *Call) (Result, error) {
	t, err := c.loadable(ctx)
	if err != nil {
		return Result{}, err
	}
	rows, err := c.Session.Insert(ctx, t, c.text("query"))
	if err == nil {
		c.Tx.Notify(pgerr.Notice("loaded %s into %s", retention.Count(rows, "row"), t))
	}
	return Result{Count: rows}, err
}

func createView(ctx context.Context, c *Call) (Result, error) {
	t, err := c.Tx.Alterable(ctx, c.table())
	if err != nil {
		return Result{}, err
	}
	schema := lake.DefaultSchema
	if c.has("schema") {
		schema = c.text("schema")
	}
	made, err := c.Tx.Expose(ctx, t, schema)
	if err == nil && !made {
		c.Tx.Notify(pgerr.Notice("%s is already visible in schema %s, and always shows its current files", t, schema))
		return Result{}, nil
	}
	return c.done(err, "%s is now also visible as %s.%s", t, schema, t.Name)
}
