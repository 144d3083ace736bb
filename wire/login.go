package wire

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgerr"
)

// What a start-up packet can hold in place of a protocol version.
const (
	cancelRequest = 1234<<16 | 5678
	tlsRequest    = 1234<<16 | 5679
	gssRequest    = 1234<<16 | 5680
)

// login takes a connection from its first byte to its first ReadyForQuery.
func (c *conn) login() error {
	timer := time.AfterFunc(c.limits.LoginTime, func() {
		c.terminate(pgerr.New(pgerr.QueryCanceled, "canceling authentication due to timeout"))
	})
	defer timer.Stop()

	packet, err := c.negotiate()
	if err != nil {
		return err
	}
	startup, downgrade, err := parseStartup(packet)
	if err != nil {
		return err
	}
	if downgrade != nil {
		if err := c.out.send(downgrade); err != nil {
			return err
		}
	}
	if _, encrypted := c.out.socket.(*tls.Conn); c.server.RequireTLS && !encrypted && !isLocal(c.socket.RemoteAddr()) {
		return pgerr.New(pgerr.InvalidAuthorization, "connections from other machines must use TLS").
			WithHint("Connect with sslmode=require or stricter.")
	}
	if err := c.authenticate(startup.User); err != nil {
		return err
	}
	if err := c.server.registry.admit(c, c.limits.Connections, c.reservedFrom(startup.User)); err != nil {
		return err
	}
	c.in.limit = c.limits.MessageSize
	startup.ProcessID, startup.Address = c.id, c.socket.RemoteAddr().String()
	startup.Cancel, startup.Terminate = c.cancel, c.terminate
	err = c.call(func(ctx context.Context) error {
		session, err := c.server.Backend.Open(ctx, startup, client{c})
		if err == nil {
			c.session = session
		}
		return err
	})
	if err != nil {
		c.server.registry.leave(c) // before it hears of it, so that its slot is free for the next
		return err
	}
	if err := c.out.send(&pgproto3.BackendKeyData{ProcessID: uint32(c.id), SecretKey: c.secret[:]}); err != nil {
		return err
	}
	return c.ready()
}

// reservedConnections is how many are kept for admins, of a limit that leaves one for others.
const reservedConnections = 3

// reservedFrom returns how many connections a user must leave free.
func (c *conn) reservedFrom(user string) int {
	if isAdmin := c.server.Backend.IsAdmin; isAdmin == nil || isAdmin(user) {
		return 0
	}
	return min(reservedConnections, c.limits.Connections-1)
}

// negotiate answers the requests that can precede a start-up message, and returns that.
func (c *conn) negotiate() ([]byte, error) {
	var askedTLS, askedGSS bool
	for {
		packet, err := c.in.packet()
		if err != nil {
			return nil, err
		}
		if len(packet) < 4 {
			return nil, violation("invalid length of startup packet")
		}
		switch code := binary.BigEndian.Uint32(packet); {
		case code == cancelRequest:
			var m pgproto3.CancelRequest
			if m.Decode(packet) == nil {
				c.server.registry.cancel(int32(m.ProcessID), m.SecretKey)
			}
			return nil, errGone // no answer, so that a guess learns nothing
		case code == tlsRequest && !askedTLS:
			askedTLS, askedGSS = true, askedGSS || c.server.TLS != nil
			err = c.encrypt(c.server.TLS)
		case code == gssRequest && !askedGSS:
			askedGSS = true
			err = c.encrypt(nil)
		default:
			return packet, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// encrypt answers a request for encryption, which it declines if config is nil.
func (c *conn) encrypt(config *tls.Config) error {
	if len(c.in.arrived()) > 0 {
		return violation("received unencrypted data after a request for encryption").
			WithDetail("Either the client is at fault, or someone has tampered with the connection.")
	}
	if config == nil {
		return c.out.sendByte('N')
	}
	if err := c.out.sendByte('S'); err != nil {
		return err
	}
	secure := tls.Server(c.socket, c.notingBinding(config))
	if err := secure.Handshake(); err != nil {
		c.logger.Warn("TLS handshake failed", "address", c.socket.RemoteAddr().String(), "error", err)
		c.out.err = errGone // the client would take any message for TLS
		return errGone
	}
	c.source.socket, c.out.socket = secure, secure
	return nil
}

func isLocal(address net.Addr) bool {
	switch address := address.(type) {
	case *net.TCPAddr:
		return address.IP.IsLoopback()
	case *net.UnixAddr:
		return true
	}
	return false
}
