package duck

import (
	"context"
	"sync"
	"time"
)

// gate lets Rewrite have a database to itself. A connection is inside while it has a
// statement, a stream or a transaction.
//
// One piece of work may need several connections, one after another. So the gate stops
// nobody while anybody is inside, except those who ask by GiveWay.
type gate struct {
	mu sync.Mutex
	// Those who entered before the round began are counted in earlier too.
	inside, earlier, round int
	// reopened is nil unless the gate is draining or shut.
	reopened chan struct{}
	shut     bool
	// emptied is nil unless somebody waits for earlier to reach zero, or for the gate to shut.
	emptied chan struct{}
}

// presence is why a connection is inside the gate.
type presence struct {
	gate  *gate // nil if it need not pass one
	round int
	// stays counts its reasons, of which the next two are one each.
	stays         int
	inTransaction bool
	stream        *Result
}

// Stay keeps Rewrite waiting until leave is called. A statement does so by itself, and
// so does a transaction that Begin has started.
func (c *Conn) Stay(ctx context.Context) (leave func(), err error) {
	if err := c.presence.enter(ctx); err != nil {
		return nil, err
	}
	return c.presence.leave, nil
}

// GiveWay comes before work that nothing else waits for. It waits while Rewrite is
// waiting for the transactions that are open, which is never for long.
func (c *Conn) GiveWay(ctx context.Context) error {
	g := c.presence.gate
	if g == nil || c.presence.stays > 0 {
		return nil
	}
	g.mu.Lock()
	reopened := g.reopened
	g.mu.Unlock()
	if reopened == nil {
		return nil
	}
	return await(ctx, reopened)
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *presence) enter(ctx context.Context) error {
	if g := p.gate; g != nil && p.stays == 0 {
		g.mu.Lock()
		for g.shut {
			reopened := g.reopened
			g.mu.Unlock()
			if err := await(ctx, reopened); err != nil {
				return err
			}
			g.mu.Lock()
		}
		g.inside++
		p.round = g.round
		g.mu.Unlock()
	}
	p.stays++
	return nil
}

func (p *presence) leave() {
	p.stays--
	g := p.gate
	if g == nil || p.stays > 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	if p.round < g.round {
		g.earlier--
	}
	g.check()
}

func (p *presence) endTransaction() {
	if p.inTransaction {
		p.inTransaction = false
		p.leave()
	}
}

func (p *presence) endStream() {
	if p.stream != nil {
		p.stream = nil
		p.leave()
	}
}

// check tells the one who waits if its time has come.
func (g *gate) check() {
	draining := g.reopened != nil
	if g.emptied != nil && (draining && g.inside == 0 || !draining && g.earlier == 0) {
		close(g.emptied)
		g.emptied, g.shut = nil, draining
	}
}

// A drain is short at first, and longer each time that it is in vain.
const (
	firstDrain   = 50 * time.Millisecond
	longestDrain = time.Second
)

// close shuts the gate when nobody is inside, unless ctx ends first. It holds new work
// up only after all that was open has ended, so an idle transaction delays nobody else.
func (g *gate) close(ctx context.Context) error {
	for drain := firstDrain; ; drain = min(2*drain, longestDrain) {
		if err := g.wait(ctx, false); err != nil {
			return err
		}
		draining, cancel := context.WithTimeout(ctx, drain)
		err := g.wait(draining, true)
		cancel()
		if err == nil {
			return nil
		}
		g.open()
	}
}

// wait waits for those who are inside now, or with drain, until nobody is.
func (g *gate) wait(ctx context.Context, drain bool) error {
	emptied := make(chan struct{})
	g.mu.Lock()
	g.round++
	g.earlier, g.emptied = g.inside, emptied
	if drain {
		g.reopened = make(chan struct{})
	}
	g.check()
	g.mu.Unlock()
	select {
	case <-emptied:
		return nil
	default:
		return await(ctx, emptied)
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.reopened)
	g.reopened, g.emptied, g.shut = nil, nil, false
}
