package sql

import (
	"context"
	"strconv"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

// result is what a statement gives.
type result struct {
	tag  string
	rows *rows // nil for a statement that returns none
	// counted says that the tag ends with the number of rows sent.
	counted bool
	// fetch, if set, says that the rows are a cursor's, and how many more to take.
	fetch *int64
}

func tagged(tag string, err error) (*result, error) {
	if err != nil {
		return nil, err
	}
	return &result{tag: tag}, nil
}

func affected(command string, count int64, err error) (*result, error) {
	return tagged(command+" "+strconv.FormatInt(count, 10), err)
}

func (r *result) close() {
	if r.fetch != nil {
		*r.fetch = 0
	} else if r.rows != nil {
		r.rows.close()
	}
}

// read is rows.read, within the count of a FETCH.
func (r *result) read(ctx context.Context, limit int64, take func(batch pgdata.Batch, from, to int) error) (int64, error) {
	if r.fetch == nil {
		return r.rows.read(ctx, limit, take)
	}
	if limit == 0 || limit > *r.fetch {
		limit = *r.fetch
	}
	if limit == 0 {
		return 0, nil
	}
	count, err := r.rows.read(ctx, limit, take)
	*r.fetch -= count
	return count, err
}

// rows is a query's result, and how far it has been read.
type rows struct {
	columns []pgdata.Column
	source  *duck.Result // nil if batch is all that is left
	batch   pgdata.Batch
	next    int

	// A result that outlasts its statement has its own lease, and keeps the values that
	// the engine may still fetch.
	lease  lake.Lease
	params []translate.Param
}

// read passes on up to limit rows, or all for zero, and returns their number.
func (r *rows) read(ctx context.Context, limit int64, take func(batch pgdata.Batch, from, to int) error) (count int64, err error) {
	for (r.source != nil || r.next < r.batch.Rows) && (limit == 0 || count < limit) {
		if r.next == r.batch.Rows {
			if r.batch, err = r.source.Next(ctx); err != nil || r.batch.Rows == 0 {
				r.close()
				return count, err
			}
			r.next = 0
		}
		from, n := r.next, int64(r.batch.Rows-r.next)
		if limit > 0 {
			n = min(n, limit-count)
		}
		r.next, count = from+int(n), count+n
		if err := take(r.batch, from, r.next); err != nil {
			return count, err
		}
	}
	return count, nil
}

func (r *rows) close() {
	if r.source != nil {
		r.source.Close()
	}
	r.lease.Release()
	*r = rows{columns: r.columns}
}

// maxConstantQuery is the length up to which a query of constants is answered from
// memory. Pools and health checks send the same one all day.
const maxConstantQuery = 500

// fewRows is as many as one batch of a stream holds.
const fewRows = 2048

// open starts a query. A connection has only one stream, which ends with its
// transaction, so a result that may be left half read streams on a connection of
// its own if it reads only files, and is else held in memory. So is an admin's look
// at the server, which must not wait for others' cursors.
func (x *execution) open(query translate.Query) (_ *rows, err error) {
	conn, err := x.conn()
	if err != nil {
		return nil, err
	}
	r := &rows{params: x.walk.Params}
	x.tx.Unpin() // the query's scans have pins of their own
	switch {
	case x.wrote:
		r.source, err = conn.Query(x.ctx, query.SQL)
	case x.mayPause && (x.readsEngine || !x.apart() && x.byAdmin() && x.scannedRows == 0):
		r.source, err = conn.Gather(x.ctx, query.SQL)
	case x.mayPause:
		r.source, err = x.tx.Conn().StreamApart(x.ctx, query.SQL)
	case query.Size == translate.Constant && len(query.SQL) <= maxConstantQuery:
		r.columns, r.batch, err = conn.Constant(x.ctx, query.SQL)
	case query.Size == translate.OneRow, query.Size == translate.AsScanned && x.scannedRows <= fewRows: // a stream is planned twice
		r.source, err = conn.Query(x.ctx, query.SQL)
	default:
		r.source, err = conn.Stream(x.ctx, query.SQL)
	}
	if x.mayPause && !x.wrote {
		r.lease = x.tx.TakeLease()
	}
	if err == nil && r.source != nil {
		r.columns, err = r.source.Columns()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	r.columns = resultColumns(query, r.columns)
	return r, nil
}

// answer is the result of a statement that is a query.
func (x *execution) answer(tag string, counted bool, query translate.Query) (*result, error) {
	r, err := x.open(query)
	if err != nil {
		return nil, err
	}
	return &result{tag: tag, rows: r, counted: counted}, nil
}

// resultColumns gives the engine's columns PostgreSQL's names, and the types
// that they were declared with.
func resultColumns(query translate.Query, engine []pgdata.Column) []pgdata.Column {
	columns := make([]pgdata.Column, len(query.Columns))
	for i, c := range query.Columns {
		if actual := engine[i].Type; actual.Kind != pgdata.Null && !actual.Equal(c.Type) {
			c.Type = actual
		}
		columns[i] = c
	}
	return columns
}

// textRows returns a query for rows of one text column.
func textRows(column string, lines ...string) translate.Query {
	return translate.Query{
		SQL:     "SELECT unnest(" + duck.Texts(lines) + ")",
		Columns: []pgdata.Column{{Name: column, Type: pgdata.Text.Type()}},
	}
}
