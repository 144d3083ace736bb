package wire

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func columnFormats(format pgdata.Format, columns int) []uint16 {
	return slices.Repeat([]uint16{uint16(format)}, columns)
}

func (c client) CopyIn(format pgdata.Format, columns int) (io.Reader, error) {
	running := c.running.Load()
	reader := &copyReader{conn: c.conn, call: running}
	if running == nil || !running.copying.CompareAndSwap(nil, reader) {
		return nil, pgerr.New(pgerr.InternalError, "COPY must start within a statement of its own")
	}
	// A client that is asked for data sends another Sync after it. The first must
	// go unanswered even if the statement fails before it reads anything.
	if err := c.in.dropSyncs(); err != nil {
		c.terminate(err)
		return nil, err
	}
	c.source.watch()
	err := c.out.sendNow(&pgproto3.CopyInResponse{OverallFormat: byte(format), ColumnFormatCodes: columnFormats(format, columns)})
	if err != nil {
		return nil, err
	}
	return reader, nil
}

// copyReader streams the bodies of CopyData messages. It may be read from any
// goroutine, and fails once its call's context has ended.
type copyReader struct {
	conn *conn
	call *call

	mu     sync.Mutex
	inData bool // whether the current message is CopyData
	err    error
}

func (r *copyReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil && n == 0 && len(p) > 0 {
		switch {
		case r.call.ctx.Err() != nil:
			r.err = context.Cause(r.call.ctx)
		case r.inData && r.conn.in.unread > 0:
			n, r.err = r.conn.in.Read(p)
		default:
			r.err = r.advance()
		}
	}
	return n, r.err
}

func (r *copyReader) advance() error {
	kind, err := r.conn.in.next()
	if err != nil {
		if pgerr.Is(err, pgerr.ProtocolViolation) {
			r.conn.terminate(err)
		}
		return err
	}
	switch r.inData = kind == copyDataMessage; kind {
	case copyDataMessage, flushMessage, syncMessage:
		return nil
	case copyDoneMessage:
		return io.EOF
	case copyFailMessage:
		reason, err := r.conn.in.body()
		if err == nil {
			err = pgerr.New(pgerr.QueryCanceled, "COPY from stdin failed: %s", strings.TrimSuffix(string(reason), "\x00"))
			r.call.cancel(err)
		}
		return err
	case terminateMessage:
		err = errGone
	default:
		err = violation("unexpected message type 0x%02X during COPY from stdin", kind)
	}
	r.conn.terminate(err)
	return err
}

// wait returns when no Read uses the input. The call's context must have ended.
func (r *copyReader) wait() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inData = false
}

func (c client) CopyOut(format pgdata.Format, columns int) (io.WriteCloser, error) {
	err := c.out.send(&pgproto3.CopyOutResponse{OverallFormat: byte(format), ColumnFormatCodes: columnFormats(format, columns)})
	if err != nil {
		return nil, err
	}
	return &copyWriter{out: &c.out}, nil
}

type copyWriter struct {
	out     *output
	message pgproto3.CopyData // kept here so that a row costs no allocation
	closed  bool
}

func (w *copyWriter) Write(p []byte) (int, error) {
	if w.closed {
		return 0, io.ErrClosedPipe
	}
	w.message.Data = p
	if err := w.out.send(&w.message); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *copyWriter) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	return w.out.send(&pgproto3.CopyDone{})
}
