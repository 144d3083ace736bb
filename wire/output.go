package wire

import (
	"net"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgerr"
)

const (
	// flushSize is how much output is gathered for one write.
	flushSize = 64 << 10
	// keepSize is the largest buffer that an idle connection keeps.
	keepSize = 4 * flushSize
)

// output gathers whole messages for a client. Any goroutine may use it.
type output struct {
	terminate func(cause error)

	mu     sync.Mutex
	socket net.Conn
	buffer []byte
	result *result // how the rows now being sent are encoded
	err    error   // once set, nothing more is written
}

// send queues a message.
func (o *output) send(message pgproto3.BackendMessage) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	buffer, err := message.Encode(o.buffer)
	if err != nil {
		return pgerr.New(pgerr.ProgramLimitExceeded, "cannot send the answer: %w", err)
	}
	return o.queued(buffer)
}

// sendNow writes a message, and all that was queued before it.
func (o *output) sendNow(message pgproto3.BackendMessage) error {
	if err := o.send(message); err != nil {
		return err
	}
	return o.flush()
}

// sendByte writes the answer to a request for encryption, which is no message.
func (o *output) sendByte(answer byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.buffer = append(o.buffer, answer)
	return o.write()
}

// queued takes the buffer back, with whole messages added.
func (o *output) queued(buffer []byte) error {
	if o.buffer = buffer; len(buffer) >= flushSize {
		return o.write()
	}
	return o.err
}

func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.write()
	if cap(o.buffer) > keepSize {
		o.buffer = nil
	}
	return err
}

// end flushes for the last time.
func (o *output) end() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.write()
	o.err = errGone
	return err
}

func (o *output) write() error {
	if o.err == nil && len(o.buffer) > 0 {
		if _, err := o.socket.Write(o.buffer); err != nil {
			o.err = errGone
			o.terminate(errGone)
		}
	}
	o.buffer = o.buffer[:0]
	return o.err
}

func errorResponse(e *pgerr.Error) *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{
		Severity:            string(e.Severity),
		SeverityUnlocalized: string(e.Severity),
		Code:                string(e.Code),
		Message:             clean(e.Message),
		Detail:              clean(e.Detail),
		Hint:                clean(e.Hint),
		Where:               clean(e.Where),
		Position:            int32(e.Position),
	}
}

// clean makes text fit for a field that ends at a NUL and is read as UTF-8.
func clean(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
