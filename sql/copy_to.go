package sql

import (
	"bufio"
	"errors"
	"io"
	"os"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
)

func (x *execution) copyTo(stmt *pg.CopyStmt, options *copyformat.Options) (count int64, err error) {
	query, err := copiedQuery(stmt)
	if err != nil {
		return 0, err
	}
	if stmt.Filename == "" && options.Format == copyformat.Parquet {
		return x.sendParquet(query)
	}
	if stmt.Filename == "" {
		return x.copyToClient(query, options)
	}
	if err := x.tx.CheckFileName(stmt.Filename); err != nil {
		return 0, err
	}
	if x.session.settings.readOnly() {
		return 0, pgerr.New(pgerr.ReadOnlyTransaction, "cannot execute COPY TO a file in a read-only transaction")
	}
	if options.Format == copyformat.Parquet {
		sql, columns, err := x.selectRows(query)
		if err != nil {
			return 0, err
		}
		return x.tx.ExportParquet(x.ctx, sql, columns, stmt.Filename)
	}
	err = x.tx.WriteFile(stmt.Filename, func(temporary string) error {
		file, err := os.OpenFile(temporary, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		buffered := bufio.NewWriterSize(file, 256<<10)
		count, err = x.copyRows(query, options, func(int) (io.Writer, error) { return buffered, nil })
		if err == nil {
			err = buffered.Flush()
		}
		return errors.Join(err, file.Close())
	})
	return count, err
}

// copiedQuery returns the statement whose rows COPY TO writes.
func copiedQuery(stmt *pg.CopyStmt) (*pg.Node, error) {
	if query := stmt.Query; query != nil {
		switch selected := query.GetSelectStmt(); {
		case selected.GetIntoClause() != nil:
			return nil, pgerr.Unsupported("COPY (SELECT INTO)")
		case selected == nil && query.GetInsertStmt().GetReturningList() == nil &&
			query.GetUpdateStmt().GetReturningList() == nil && query.GetDeleteStmt().GetReturningList() == nil:
			return nil, pgerr.New(pgerr.FeatureNotSupported, "COPY query must have a RETURNING clause")
		}
		return query, nil
	}
	fields := stmt.Attlist
	if len(fields) == 0 {
		fields = []*pg.Node{pg.MakeAStarNode()}
	}
	selected := &pg.SelectStmt{
		FromClause: []*pg.Node{{Node: &pg.Node_RangeVar{RangeVar: stmt.Relation}}},
		Op:         pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT,
	}
	for i, field := range fields {
		name := field.GetString_().GetSval()
		if slices.ContainsFunc(fields[:i], func(n *pg.Node) bool { return n.GetString_().GetSval() == name }) {
			return nil, pgerr.New(pgerr.DuplicateColumn, "column %q specified more than once", name)
		}
		selected.TargetList = append(selected.TargetList, pg.MakeResTargetNodeWithVal(pg.MakeColumnRefNode([]*pg.Node{field}, -1), -1))
	}
	return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: selected}}, nil
}

func (x *execution) copyToClient(query *pg.Node, options *copyformat.Options) (int64, error) {
	var output io.WriteCloser
	count, err := x.copyRows(query, options, func(columns int) (_ io.Writer, err error) {
		x.consumed = true // what was sent cannot be taken back
		output, err = x.session.client.CopyOut(options.Format.Wire(), columns)
		return output, err
	})
	if err != nil {
		return 0, err
	}
	return count, x.session.atClient(output.Close)
}

// copyRows runs a statement and writes its rows to what begin returns.
func (x *execution) copyRows(query *pg.Node, options *copyformat.Options, begin func(columns int) (io.Writer, error)) (int64, error) {
	x.mayPause = false
	r, err := x.run(query)
	if err != nil {
		return 0, err
	}
	defer r.close()
	columns := r.rows.columns
	if err := options.CheckColumns(columns); err != nil {
		return 0, err
	}
	output, err := begin(len(columns))
	if err != nil {
		return 0, err
	}
	writer, err := copyformat.NewWriter(output, options, columns, x.session.settings.zone)
	if err != nil {
		return 0, err
	}
	count, err := r.rows.read(x.ctx, 0, func(batch pgdata.Batch, from, to int) error {
		return x.session.atClient(func() error { return writer.Rows(batch, from, to) })
	})
	if err != nil {
		return 0, err
	}
	return count, x.session.atClient(writer.End)
}
