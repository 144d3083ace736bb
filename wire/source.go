package wire

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"
)

const (
	// watchAfter is how long a call runs, at least, before its client is watched.
	watchAfter = 100 * time.Millisecond
	// maxAhead bounds what is read ahead. A client that leaves with more than
	// this unread is noticed only when the call reads, writes or ends.
	maxAhead = 1 << 20
)

// source is the bytes from a client. Between calls, Read goes straight to the
// socket. During a slow call or COPY a pump reads ahead, so that the client's
// leaving is seen and a waiting Read can be cancelled. The pump is never
// interrupted: it hands over the first bytes that come after the call, and ends.
type source struct {
	socket    io.Reader
	terminate func(cause error)
	pumps     sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	ahead   bytes.Buffer
	pumping bool
	gone    bool
	call    context.Context // nil between calls

	// Quick calls share one run of the timer, as setting it can wake a thread.
	timer        *time.Timer
	armed        bool
	calls, timed uint64
}

func newSource(socket io.Reader, terminate func(cause error)) *source {
	s := &source{socket: socket, terminate: terminate}
	s.changed.L = &s.mu
	return s
}

func (s *source) Read(p []byte) (int, error) {
	if n, err := s.readAhead(p); n > 0 || err != nil {
		return n, err
	}
	n, err := s.socket.Read(p)
	if n == 0 && err != nil {
		return 0, errGone
	}
	return n, nil
}

// readAhead takes what the pump has read. It returns nothing if there is no pump.
func (s *source) readAhead(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ahead.Len() == 0 {
		switch {
		case s.gone:
			return 0, errGone
		case s.call != nil && s.call.Err() != nil:
			return 0, context.Cause(s.call)
		case !s.pumping:
			s.ahead = bytes.Buffer{}
			return 0, nil
		}
		s.changed.Wait()
	}
	s.changed.Broadcast()
	return s.ahead.Read(p)
}

// begin notes the start of a call. Until end, Read may be used only after watch.
func (s *source) begin(call context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.call = call
	s.calls++
	if !s.armed {
		s.arm()
	}
}

func (s *source) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.call = nil
	s.changed.Broadcast()
}

func (s *source) arm() {
	s.armed, s.timed = true, s.calls
	s.timer = time.AfterFunc(watchAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch s.armed = false; {
		case s.call == nil:
		case s.timed == s.calls:
			s.startPump()
		default:
			s.arm()
		}
	})
}

// watch starts the pump at once, and lets the end of the call's context free a Read.
func (s *source) watch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startPump()
	context.AfterFunc(s.call, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})
}

func (s *source) startPump() {
	if s.gone {
		s.terminate(errGone)
	} else if !s.pumping {
		s.pumping = true
		s.pumps.Go(s.pump)
	}
}

func (s *source) pump() {
	chunk := make([]byte, 64<<10)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.call != nil && !s.gone {
		if s.ahead.Len() >= maxAhead {
			s.changed.Wait()
			continue
		}
		s.mu.Unlock()
		n, err := s.socket.Read(chunk)
		s.mu.Lock()
		s.ahead.Write(chunk[:n])
		s.gone = err != nil
		s.changed.Broadcast()
	}
	s.pumping = false
	s.changed.Broadcast()
	if s.call != nil {
		s.terminate(errGone)
	}
}

// wait returns when nothing reads the socket, which must be closed.
func (s *source) wait() {
	s.mu.Lock()
	if s.armed {
		s.timer.Stop()
	}
	s.mu.Unlock()
	s.pumps.Wait()
}
