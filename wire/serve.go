package wire

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// serve answers messages, and returns the reason why the connection ends.
func (c *conn) serve() error {
	for c.ctx.Err() == nil {
		kind, err := c.in.next()
		if err == nil {
			err = c.dispatch(kind)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(c.ctx)
}

// dispatch answers one message. An error from it ends the connection.
func (c *conn) dispatch(kind byte) error {
	if !c.inBatch {
		c.cancelled.Store(nil)
	}
	c.inBatch = kind == parseMessage || kind == bindMessage || kind == describeMessage || kind == executeMessage || kind == closeMessage
	var handle func(body []byte) error
	switch kind {
	case queryMessage:
		handle = c.query
	case functionMessage:
		handle = func([]byte) error { return raised{pgerr.Unsupported("the fast-path function call interface")} }
	case parseMessage:
		handle = c.parse
	case bindMessage:
		handle = c.bind
	case describeMessage:
		handle = c.describe
	case executeMessage:
		handle = c.execute
	case closeMessage:
		handle = c.close
	case syncMessage:
		return c.sync()
	case flushMessage:
		return c.out.flush()
	case copyDataMessage, copyDoneMessage, copyFailMessage:
		return nil // the rest of a COPY that has failed
	case terminateMessage:
		return errGone
	default:
		return violation("invalid frontend message type %d", kind)
	}
	if c.skipping {
		return nil
	}
	body, err := c.in.body()
	if err != nil {
		return err
	}
	failure := handle(body)
	aborted, err := c.fail(failure)
	simple := kind == queryMessage || kind == functionMessage
	switch {
	case err != nil:
		return err
	case simple && aborted:
		return c.sync()
	case simple:
		return c.ready()
	case failure != nil:
		// The client may be waiting for this answer before it sends Sync.
		c.skipping = true
		return c.out.flush()
	}
	return nil
}

// fail reports a message's failure, if it had one, and says whether the session
// had to be told of it. It returns an error if the connection must end instead.
func (c *conn) fail(failure error) (aborted bool, err error) {
	if failure == nil {
		return false, nil
	}
	if c.ctx.Err() != nil || isFatal(failure) || errors.Is(failure, errGone) {
		return false, failure
	}
	c.report(pgerr.From(failure).As(pgerr.SeverityError))
	if _, aborted = errors.AsType[raised](failure); aborted {
		c.session.Fail()
	}
	return aborted, nil
}

func (c *conn) sync() error {
	c.skipping = false
	if _, err := c.fail(c.call(c.session.Sync)); err != nil {
		return err
	}
	return c.ready()
}

func (c *conn) ready() error {
	return c.out.sendNow(&pgproto3.ReadyForQuery{TxStatus: byte(c.session.Status())})
}

// decode reads a message, and checks the encoding of the given fields of it.
func decode(body []byte, message pgproto3.FrontendMessage, texts ...*string) error {
	if err := message.Decode(body); err != nil {
		return raised{violation("invalid message format")}
	}
	for _, text := range texts {
		if err := pgdata.CheckText(*text); err != nil {
			return raised{err}
		}
	}
	return nil
}

func (c *conn) query(body []byte) error {
	var m pgproto3.Query
	if err := decode(body, &m, &m.String); err != nil {
		return err
	}
	return c.call(func(ctx context.Context) error { return c.session.Query(ctx, m.String) })
}
