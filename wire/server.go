package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// Server accepts PostgreSQL clients. Its fields must not change once it serves.
type Server struct {
	Backend Backend
	// TLS is offered to clients that ask for it, unless it is nil.
	TLS *tls.Config
	// RequireTLS refuses logins without TLS, except from this machine's loopback.
	RequireTLS bool
	// Logger gets failed logins and internal errors. Nil means slog.Default.
	Logger *slog.Logger
	Limits Limits

	registry registry
}

// Limits bounds what clients can take. Zero stands for a field's default.
type Limits struct {
	// LoginMessageSize is the largest message before login, 10 KB by default.
	LoginMessageSize int
	// MessageSize is the largest message after login, 256 MB by default.
	MessageSize int
	// Connections is the most clients logged in at once, 500 by default.
	Connections int
	// Logins is the most connections that have yet to log in, 500 by default.
	// One more ends the oldest, so that silent peers lock nobody out.
	Logins int
	// LoginTime is how long a login may take, a minute by default.
	LoginTime time.Duration
}

func (l Limits) orDefaults() Limits {
	return Limits{
		LoginMessageSize: cmp.Or(l.LoginMessageSize, 10<<10),
		MessageSize:      cmp.Or(l.MessageSize, 256<<20),
		Connections:      cmp.Or(l.Connections, 500),
		Logins:           cmp.Or(l.Logins, 500),
		LoginTime:        cmp.Or(l.LoginTime, time.Minute),
	}
}

// Connections returns the number of clients that are logged in.
func (s *Server) Connections() int { return s.registry.count() }

// acceptPause gives a shortage, such as of file descriptors, time to pass.
const acceptPause = 100 * time.Millisecond

// Serve accepts clients until ctx ends, when it returns nil, or the listener is
// closed. Either way it first cancels running statements, tells clients why
// and closes their sessions. It may be called for several listeners at once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	clients, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(pgerr.New(pgerr.AdminShutdown, "terminating connection due to administrator command"))
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	logger := cmp.Or(s.Logger, slog.Default())
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			c := newConn(clients, s, socket, logger)
			s.registry.arrive(c, c.limits.Logins)
			running.Go(c.run)
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accepting connections: %w", err)
		default:
			logger.Error("could not accept a connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}
