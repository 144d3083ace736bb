package sql

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
	"github.com/dredge/dredge/sql/internal/heap"
	"github.com/dredge/dredge/sql/translate"
)

// copyIn is one COPY FROM.
type copyIn struct {
	*execution
	stmt   *pg.CopyStmt
	object catalog.Object
	load   copyformat.Load
}

// beginCopyIn also returns the columns that are copied.
func (x *execution) beginCopyIn(stmt *pg.CopyStmt) (*copyIn, []catalog.Column, error) {
	if err := x.mayWrite("COPY FROM"); err != nil {
		return nil, nil, err
	}
	object, err := x.beginWrite(tableName(stmt.Relation), catalog.Insert)
	if err != nil {
		return nil, nil, err
	}
	columns, err := copiedColumns(stmt, object.Columns())
	return &copyIn{execution: x, stmt: stmt, object: object, load: copyformat.Load{
		Table: stmt.Relation.Relname, Columns: catalog.Shape(columns), Zone: x.session.settings.zone, Notify: x.tx.Notify,
		Order: x.session.settings.dateOrder(),
	}}, columns, err
}

func (x *execution) copyFrom(stmt *pg.CopyStmt, options *copyformat.Options) (int64, error) {
	c, _, err := x.beginCopyIn(stmt)
	if err != nil {
		return 0, err
	}
	c.load.Options = options
	if err := options.CheckColumns(c.load.Columns); err != nil {
		return 0, err
	}
	return c.fromStream()
}

// spooledRow is about the fewest bytes that a row takes in a spool.
const spooledRow = 16

func (c *copyIn) fromStream() (int64, error) {
	spool, err := c.tx.Lake.NewSpool()
	if err != nil {
		return 0, err
	}
	defer spool.Remove()
	// Translated first, so that a faulty statement fails before any data is sent.
	rows, err := c.rows(spool.Rows(), func(value string, column pgdata.Column) (string, error) {
		return castSpooled(value, column.Type), nil
	})
	if err != nil {
		return 0, err
	}
	var gathered int64
	if c.stmt.WhereClause == nil && c.tx.Gathers(c.object.Table) {
		c.load.Few = func(given [][]parquet.Value) (taken bool, err error) {
			gathered, err = c.gather(given)
			return gathered > 0, err
		}
	}
	if err := c.receive(spool); err != nil || gathered > 0 {
		return gathered, lake.FileFailure(err)
	}
	if err := c.checkCasts(spool.Rows()); err != nil {
		return 0, err
	}
	info, err := spool.Stat()
	if err != nil {
		return 0, lake.FileFailure(err)
	}
	c.scannedRows += info.Size() / spooledRow
	return c.writing(rows, func() (int64, error) { return c.store(rows) })
}

func (c *copyIn) receive(spool io.Writer) error {
	if c.stmt.Filename != "" {
		file, err := c.tx.OpenFile(c.stmt.Filename)
		if err != nil {
			return err
		}
		defer file.Close()
		return c.load.Spool(c.ctx, file, spool)
	}
	c.consumed = true
	input, err := c.session.client.CopyIn(c.load.Options.Format.Wire(), len(c.load.Columns))
	if err != nil {
		return err
	}
	c.tx.Unpin()
	return c.load.Spool(c.ctx, idleReader{c.session, input}, spool)
}

// idleReader counts the wait for a client's data as idling, so that one that stalls
// cannot keep what its transaction holds.
type idleReader struct {
	session *Session
	input   io.Reader
}

func (r idleReader) Read(p []byte) (n int, err error) {
	err = r.session.atClient(func() (err error) {
		n, err = r.input.Read(p)
		return err
	})
	return n, err
}

func castSpooled(value string, t pgdata.Type) string {
	if t.Nested() && !t.IsArray() {
		value = duck.Cast(value, pgdata.JSON.Type())
	}
	return duck.Cast(value, t)
}

// copyLine names the column that holds the line from which a row came. No
// table's column has a name so long.
const copyLine = "the line of the input of COPY on which the row begins, counted from one"

func copyValue(i int) string { return fmt.Sprintf("input.c%d", i) }

// input names the columns of a query that has the copied ones, and then the line.
func (c *copyIn) input(source string) string {
	var aliases strings.Builder
	for i := range c.load.Columns {
		fmt.Fprintf(&aliases, "c%d, ", i)
	}
	return "(" + source + ") AS input(" + aliases.String() + "line)"
}

// rows returns a query for the rows to be stored: copyLine, and then every column
// of the table by name.
func (c *copyIn) rows(source string, convert func(value string, column pgdata.Column) (string, error)) (string, error) {
	target := c.target(c.object)
	items := []string{"input.line AS " + duck.Ident(copyLine)}
	for _, column := range target.Columns {
		value, err := "NULL", error(nil)
		if i := slices.IndexFunc(c.load.Columns, func(given pgdata.Column) bool { return given.Name == column.Name }); i >= 0 {
			value, err = convert(copyValue(i), column.Column)
			if err == nil && column.Type.ValueEnum() != nil {
				value, err = translate.Coerce(translate.Expr{SQL: value}, column.Column)
			}
		} else if column.Default != nil {
			value, err = column.Default()
		}
		if err != nil {
			return "", err
		}
		items = append(items, duck.Cast(value, column.Type)+" AS "+duck.Ident(column.Name))
	}
	rows := "SELECT " + strings.Join(items, ", ") + " FROM " + c.input(source)
	if c.stmt.WhereClause == nil {
		return rows, nil
	}
	return c.where(rows, target)
}

// where keeps the rows that the statement's WHERE admits, which are those that a
// DELETE with that WHERE would return.
func (c *copyIn) where(rows string, target translate.Target) (string, error) {
	subquery := false
	translate.Visit(c.stmt.WhereClause, func(m proto.Message) bool {
		_, is := m.(*pg.SubLink)
		subquery = subquery || is
		return !subquery
	})
	if subquery {
		return "", pgerr.New(pgerr.FeatureNotSupported, "cannot use subquery in COPY FROM WHERE condition")
	}
	target.RowKey = []string{copyLine}
	target.Scan = func(filter.Condition) (string, error) { return "(" + rows + ")", nil }
	all := pg.MakeResTargetNodeWithVal(pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, -1), -1)
	return c.walk.LakeDelete(&pg.DeleteStmt{Relation: c.stmt.Relation, WhereClause: c.stmt.WhereClause, ReturningList: []*pg.Node{all}}, target)
}

// checkCasts blames the first value of each column that the engine cannot read.
func (c *copyIn) checkCasts(source string) error {
	for i, column := range c.load.Columns {
		if !copyformat.Unchecked(column.Type) {
			continue
		}
		query := fmt.Sprintf("SELECT input.line, CAST(%[1]s AS VARCHAR) FROM %[2]s WHERE %[1]s IS NOT NULL AND TRY(%[3]s) IS NULL ORDER BY 1 LIMIT 1",
			copyValue(i), c.input(source), castSpooled(copyValue(i), column.Type))
		err := c.tx.Conn().Each(c.ctx, query, func(r duck.Row) error {
			return c.load.Blame(copyformat.Invalid(r.Text(1), column.Type), r.Int(0), column.Name, r.OptionalText(1))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkNotNull blames the first NULL in a column that refuses it. Defaults are
// left to the write itself, because they must be evaluated only once.
func (c *copyIn) checkNotNull(rows string) error {
	var required []catalog.Column
	for _, column := range c.object.Columns() {
		given := slices.ContainsFunc(c.load.Columns, func(given pgdata.Column) bool { return given.Name == column.Name })
		if column.NotNull && (given || column.Default == "") {
			required = append(required, column)
		}
	}
	if len(required) == 0 {
		return nil
	}
	nulls := make([]string, len(required))
	for i, column := range required {
		nulls[i] = duck.Ident(column.Name) + " IS NULL"
	}
	query := fmt.Sprintf("SELECT %s, list_position([%s], true) FROM (%s) WHERE %s ORDER BY 1 LIMIT 1",
		duck.Ident(copyLine), strings.Join(nulls, ", "), rows, strings.Join(nulls, " OR "))
	return c.tx.Conn().Each(c.ctx, query, func(r duck.Row) error {
		name := required[r.Int(1)-1].Name
		failure := pgerr.New(pgerr.NotNullViolation, "null value in column %q of relation %q violates not-null constraint", name, c.load.Table)
		return c.load.Blame(failure, r.Int(0), name, nil)
	})
}

func (c *copyIn) store(rows string) (int64, error) {
	if err := c.checkNotNull(rows); err != nil {
		return 0, err
	}
	names := duck.Join(c.object.Columns(), func(column catalog.Column) string { return duck.Ident(column.Name) })
	rows = "SELECT " + names + " FROM (" + rows + ")"
	if c.object.Table != nil {
		return c.tx.Append(c.ctx, c.object.Table, rows)
	}
	count, err := c.heap().Exec(c.ctx, c.object.Relation, heap.Adds, "INSERT INTO "+c.object.Relation.EngineName()+" ("+names+") "+rows)
	if err != nil {
		return 0, c.heapError(c.object.Relation, err)
	}
	return count, c.checkWritten(c.object.Relation)
}

// asPlainJSON says that what was read for a jsonb is not yet in canonical form.
func asPlainJSON(t pgdata.Type) pgdata.Type {
	if t.Kind == pgdata.JSON {
		t.Declared = 0
	}
	return t
}
