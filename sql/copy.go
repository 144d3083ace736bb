package sql

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
)

func (x *execution) copy(stmt *pg.CopyStmt) (*result, error) {
	if stmt.IsProgram {
		return nil, pgerr.Unsupported("COPY with PROGRAM").WithHint(`psql's \copy runs a program on the client.`)
	}
	direction, run := copyformat.To, x.copyTo
	if stmt.IsFrom {
		direction, run = copyformat.From, x.copyFrom
		if file, err := wholeFileOf(copyOptions(stmt.Options)); err != nil {
			return nil, err
		} else if file != nil {
			count, err := x.copyFile(stmt, file)
			return affected("COPY", count, err)
		}
	}
	options, err := copyformat.NewOptions(direction, copyOptions(stmt.Options))
	if err != nil {
		return nil, err
	}
	count, err := run(stmt, options)
	return affected("COPY", count, err)
}

// copyOptions reads options, to which the parser gives one form in either syntax.
func copyOptions(nodes []*pg.Node) []copyformat.Option {
	options := make([]copyformat.Option, len(nodes))
	for i, node := range nodes {
		option, element := &options[i], node.GetDefElem()
		option.Name = element.Defname
		switch arg := element.Arg.GetNode().(type) {
		case *pg.Node_String_:
			option.Value = &arg.String_.Sval
		case *pg.Node_Boolean:
			option.Value = new(strconv.FormatBool(arg.Boolean.Boolval))
		case *pg.Node_Integer:
			option.Value = new(strconv.Itoa(int(arg.Integer.Ival)))
		case *pg.Node_Float:
			option.Value = &arg.Float.Fval
		case *pg.Node_AStar:
			option.Star = true
		case *pg.Node_List:
			for _, item := range arg.List.Items {
				option.Columns = append(option.Columns, item.GetString_().GetSval())
			}
		}
	}
	return options
}

// copiedColumns returns the columns that a statement lists, or all if it lists none.
func copiedColumns(stmt *pg.CopyStmt, all []catalog.Column) (columns []catalog.Column, err error) {
	if len(stmt.Attlist) == 0 {
		return all, nil
	}
	for _, node := range stmt.Attlist {
		name := node.GetString_().GetSval()
		named := func(c catalog.Column) bool { return c.Name == name }
		i := slices.IndexFunc(all, named)
		switch {
		case i < 0:
			return nil, pgerr.New(pgerr.UndefinedColumn, "column %q of relation %q does not exist", name, stmt.Relation.Relname)
		case slices.ContainsFunc(columns, named):
			return nil, pgerr.New(pgerr.DuplicateColumn, "column %q specified more than once", name)
		}
		columns = append(columns, all[i])
	}
	return columns, nil
}
