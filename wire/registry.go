package wire

import (
	"crypto/rand"
	"crypto/subtle"
	"math"
	"slices"
	"sync"

	"github.com/dredge/dredge/pgerr"
)

// registry knows a server's connections, to count them and to cancel by key.
type registry struct {
	mu       sync.Mutex
	arriving []*conn // not yet logged in, oldest first
	admitted map[int32]*conn
	lastID   int32
	secret   string
}

func tooManyClients() *pgerr.Error {
	return pgerr.New(pgerr.TooManyConnections, "sorry, too many clients already")
}

func (r *registry) arrive(c *conn, limit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.arriving = append(r.arriving, c); len(r.arriving) > limit {
		r.arriving[0].terminate(tooManyClients().WithDetail("Too many connections are waiting to log in."))
		r.arriving = slices.Delete(r.arriving, 0, 1)
	}
}

// admit counts a client that has proved who it is, and gives it its cancel key.
func (r *registry) admit(c *conn, limit, reserved int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.admitted) >= limit {
		return tooManyClients().WithDetail("The server takes at most %d connections.", limit)
	}
	if len(r.admitted) >= limit-reserved {
		return pgerr.New(pgerr.TooManyConnections, "remaining connection slots are reserved for admins").
			WithDetail("The server takes at most %d connections, and keeps %d for admins.", limit, reserved)
	}
	if r.admitted == nil {
		r.admitted = map[int32]*conn{}
	}
	for c.id == 0 || r.admitted[c.id] != nil {
		r.lastID = r.lastID%math.MaxInt32 + 1
		c.id = r.lastID
	}
	rand.Read(c.secret[:])
	r.admitted[c.id] = c
	r.stopWaiting(c)
	return nil
}

func (r *registry) leave(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.admitted, c.id)
	r.stopWaiting(c)
}

func (r *registry) stopWaiting(c *conn) {
	r.arriving = slices.DeleteFunc(r.arriving, func(other *conn) bool { return other == c })
}

func (r *registry) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.admitted)
}

func (r *registry) cancel(id int32, secret []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.admitted[id]; c != nil && subtle.ConstantTimeCompare(c.secret[:], secret) == 1 {
		c.cancel(pgerr.New(pgerr.QueryCanceled, "canceling statement due to user request"))
	}
}

// decoySecret returns the secret from which unknown users' salts are made.
func (r *registry) decoySecret() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.secret == "" {
		r.secret = rand.Text()
	}
	return r.secret
}
