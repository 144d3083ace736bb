package wire

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/xdg-go/scram"

	"github.com/dredge/dredge/pgerr"
)

// errGone stands for every way in which a client leaves. It hides io.EOF, which
// a reader of COPY data would take for the data's proper end.
var errGone error = pgerr.New(pgerr.ConnectionFailure, "connection to client lost")

// farewellTime is how long an ending connection waits for its client to read.
const farewellTime = time.Second

// conn is one client's connection.
type conn struct {
	server *Server
	limits Limits
	logger *slog.Logger
	socket net.Conn // beneath TLS, if there is any
	source *source
	in     input
	out    output
	// binding is zero unless a login can be bound to this connection's TLS.
	binding scram.ChannelBinding

	// ctx ends with the reason why the connection must.
	ctx       context.Context
	terminate context.CancelCauseFunc

	id     int32
	secret [4]byte

	session  Session
	running  atomic.Pointer[call]
	skipping bool // after an error in the extended protocol, until Sync

	// inBatch says that the client has sent messages, and not yet asked for their answers.
	inBatch bool
	// cancelled is the cause of a cancel that came since the batch began. It may have come between
	// two calls, or in one that was too short to notice, so the next Execute fails with it.
	cancelled atomic.Pointer[error]
}

// call is one call into the backend.
type call struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	copying atomic.Pointer[copyReader]
}

func newConn(ctx context.Context, server *Server, socket net.Conn, logger *slog.Logger) *conn {
	c := &conn{server: server, limits: server.Limits.orDefaults(), logger: logger, socket: socket}
	c.ctx, c.terminate = context.WithCancelCause(ctx)
	c.source = newSource(socket, c.terminate)
	c.in = newInput(c.source, c.limits.LoginMessageSize)
	c.out.socket, c.out.terminate = socket, c.terminate
	context.AfterFunc(c.ctx, func() {
		// These fail only if the socket is closed, which frees its users too.
		_ = socket.SetReadDeadline(time.Now())
		_ = socket.SetWriteDeadline(time.Now().Add(farewellTime))
	})
	return c
}

func (c *conn) run() {
	c.terminate(c.recovering(func() error {
		if err := c.login(); err != nil {
			return err
		}
		return c.serve()
	}))
	if cause := context.Cause(c.ctx); !errors.Is(cause, errGone) {
		c.report(pgerr.From(cause).As(pgerr.SeverityFatal))
	}
	flushed := c.out.end() == nil
	if c.session != nil {
		_ = c.recovering(func() error { // a panic is logged, and nobody is left to tell
			c.session.Close()
			return nil
		})
	}
	c.server.registry.leave(c)
	if flushed {
		_ = c.out.socket.Close() // lets TLS say goodbye
	}
	_ = c.socket.Close()
	c.source.wait()
}

// cancel ends the running call, if there is one, and the rest of its batch.
func (c *conn) cancel(cause error) {
	c.cancelled.Store(&cause)
	if running := c.running.Load(); running != nil {
		running.cancel(cause)
	}
}

// call runs f with a context that a cancel request or the client's leaving ends.
func (c *conn) call(f func(ctx context.Context) error) error {
	running := &call{}
	running.ctx, running.cancel = context.WithCancelCause(c.ctx)
	c.running.Store(running)
	c.source.begin(running.ctx)

	err := c.recovering(func() error { return f(running.ctx) })
	if err != nil && running.ctx.Err() != nil && !isFatal(err) {
		if _, panicked := errors.AsType[raised](err); panicked {
			err = raised{context.Cause(running.ctx)}
		} else {
			err = context.Cause(running.ctx)
		}
	}

	c.running.Store(nil)
	running.cancel(nil)
	if reader := running.copying.Load(); reader != nil {
		reader.wait()
	}
	c.source.end()
	c.out.endResult()
	return err
}

// raised marks an error of which the session knows nothing.
type raised struct{ error }

func (r raised) Unwrap() error { return r.error }

func violation(format string, args ...any) *pgerr.Error {
	return pgerr.New(pgerr.ProtocolViolation, format, args...)
}

func isFatal(err error) bool { return pgerr.From(err).Severity == pgerr.SeverityFatal }

func (c *conn) recovering(f func() error) error {
	err := pgerr.Catch(c.logger, f)
	if errors.Is(err, pgerr.ErrPanic) {
		return raised{err}
	}
	return err
}

// report queues an error for the client.
func (c *conn) report(e *pgerr.Error) {
	if e.Code == pgerr.InternalError {
		c.logger.Error("internal error", "pid", c.id, "error", e.Message)
	}
	_ = c.out.send(errorResponse(e)) // a failed write ends the connection by itself
}
