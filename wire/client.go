package wire

import (
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// client is a connection as its session sees it. Methods without a result can
// drop a write's error, because a failed write ends the connection by itself.
type client struct{ *conn }

func (c client) Notice(notice *pgerr.Error) {
	_ = c.out.sendNow((*pgproto3.NoticeResponse)(errorResponse(notice)))
}

func (c client) Parameter(name, value string) {
	_ = c.out.send(&pgproto3.ParameterStatus{Name: clean(name), Value: clean(value)})
}

func (c client) Describe(shape pgdata.Shape) error { return c.out.send(rowDescription(shape)) }

func (c client) Rows(shape pgdata.Shape, batch pgdata.Batch, from, to int) error {
	return c.out.rows(shape, batch, from, to)
}

func (c client) Complete(tag string) error {
	c.out.endResult()
	// COPY data can mark its own end. What follows the mark must not be taken
	// for the data of a later COPY in the same query.
	if running := c.running.Load(); running != nil {
		if reader := running.copying.Load(); reader != nil {
			if _, err := io.Copy(io.Discard, reader); err != nil {
				return err
			}
			running.copying.Store(nil)
		}
	}
	if tag == "" {
		return c.out.send(&pgproto3.EmptyQueryResponse{})
	}
	return c.out.send(&pgproto3.CommandComplete{CommandTag: []byte(clean(tag))})
}
