package wire

import (
	"bufio"
	"encoding/binary"
	"io"
)

// The types of the messages that clients send.
const (
	bindMessage      = 'B'
	closeMessage     = 'C'
	describeMessage  = 'D'
	executeMessage   = 'E'
	functionMessage  = 'F'
	flushMessage     = 'H'
	parseMessage     = 'P'
	queryMessage     = 'Q'
	syncMessage      = 'S'
	terminateMessage = 'X'
	copyDoneMessage  = 'c'
	copyDataMessage  = 'd'
	copyFailMessage  = 'f'
	passwordMessage  = 'p'
)

const (
	lengthSize = 4
	headerSize = 1 + lengthSize
	inputSize  = 16 << 10
)

// input splits a client's bytes into messages. It stands in for pgproto3's
// reader, which allocates whatever length a client claims and cannot look ahead.
// If next or Read is interrupted, the place in the stream is kept.
type input struct {
	buffer *bufio.Reader
	limit  int
	unread int // of the current message's body
}

func newInput(r io.Reader, limit int) input {
	return input{buffer: bufio.NewReaderSize(r, inputSize), limit: limit}
}

// next drops the rest of the current message, and returns the next one's type.
func (in *input) next() (byte, error) {
	header, err := in.header(headerSize)
	if err != nil {
		return 0, err
	}
	return header[0], in.enter(header)
}

// packet returns the body of a start-up packet, which has no type.
func (in *input) packet() ([]byte, error) {
	header, err := in.header(lengthSize)
	if err != nil {
		return nil, err
	}
	if err := in.enter(header); err != nil {
		return nil, err
	}
	return in.body()
}

func (in *input) header(size int) ([]byte, error) {
	dropped, err := in.buffer.Discard(in.unread)
	if in.unread -= dropped; err != nil {
		return nil, err
	}
	return in.buffer.Peek(size)
}

func (in *input) enter(header []byte) error {
	length := int(binary.BigEndian.Uint32(header[len(header)-lengthSize:]))
	if length < lengthSize || length > in.limit {
		return violation("invalid message length").
			WithDetail("The message claims %d bytes, and must have from %d to %d.", length, lengthSize, in.limit)
	}
	in.unread = length - lengthSize
	_, err := in.buffer.Discard(len(header))
	return err
}

// Read reads from the current message's body, of which some must be unread.
func (in *input) Read(p []byte) (int, error) {
	n, err := in.buffer.Read(p[:min(len(p), in.unread)])
	in.unread -= n
	return n, err
}

// body returns a copy of the current message's body, which grows as bytes arrive.
func (in *input) body() ([]byte, error) {
	var body []byte
	for in.unread > 0 {
		if len(body) == cap(body) {
			body = append(make([]byte, 0, nextSize(len(body), len(body)+in.unread)), body...)
		}
		n, err := in.Read(body[len(body):cap(body)])
		if err != nil {
			return nil, err
		}
		body = body[:len(body)+n]
	}
	return body, nil
}

// nextSize returns the room for a body of which some has arrived. A claim alone gets
// little, and the steps before the last are a small part of the whole.
func nextSize(arrived, claimed int) int {
	const step = 16
	size := claimed
	for size > inputSize && size/step > arrived {
		size /= step
	}
	return size
}

// arrived returns the bytes that are at hand, without waiting for more.
func (in *input) arrived() []byte {
	data, _ := in.buffer.Peek(in.buffer.Buffered()) // cannot fail for what is buffered
	return data
}

// syncFollows waits for the next message, and reports whether it is Sync, or a
// Flush behind which a Sync has arrived. It consumes neither.
func (in *input) syncFollows() (bool, error) {
	header, err := in.header(1)
	if err != nil {
		return false, err
	}
	ahead := in.arrived()
	return header[0] == syncMessage ||
		header[0] == flushMessage && len(ahead) > headerSize && ahead[headerSize] == syncMessage, nil
}

// dropSyncs drops the Sync and Flush messages that are next and at hand.
func (in *input) dropSyncs() error {
	for in.unread == 0 {
		ahead := in.arrived()
		if len(ahead) < headerSize || ahead[0] != syncMessage && ahead[0] != flushMessage {
			break
		}
		if _, err := in.next(); err != nil {
			return err
		}
	}
	return nil
}
