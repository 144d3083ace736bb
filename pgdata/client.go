package pgdata

import (
	"io"
	"time"

	"github.com/dredge/dredge/pgerr"
)

// Format is how a value travels.
type Format int16

// The protocol's two formats.
const (
	TextFormat   Format = 0
	BinaryFormat Format = 1
)

// Param is a parameter's value as the client sent it. Nil Data is NULL. Whoever is given
// it may keep Data, which must not change.
type Param struct {
	Format Format
	Data   []byte
}

// Shape describes the rows of a result and how they are to be encoded.
type Shape struct {
	Columns []Column
	Formats []Format       // one for each column; nil means all text
	Zone    *time.Location // in which instants are written as text
}

// TxStatus is where a session stands when it is ready for a query.
type TxStatus byte

// The protocol's three transaction states.
const (
	TxIdle   TxStatus = 'I'
	TxOpen   TxStatus = 'T'
	TxFailed TxStatus = 'E'
)

// Startup is what is known of a client once it has logged in.
type Startup struct {
	ProcessID  int32
	User       string
	Database   string
	Address    string
	Parameters map[string]string // the other start-up parameters, with "options" unpacked

	// Cancel ends the running statement, if any, with cause as its error.
	// Terminate ends the connection, sending cause as a FATAL error.
	// Both may be called from any goroutine.
	Cancel    func(cause error)
	Terminate func(cause error)
}

// Client is where a session sends its answers. An error from it means that
// the client is gone.
type Client interface {
	// Notice sends a NOTICE or WARNING at once. It may be called from any
	// goroutine while a statement runs.
	Notice(notice *pgerr.Error)
	// Parameter reports a setting's new value.
	Parameter(name, value string)
	// Describe announces the rows of a simple query.
	Describe(shape Shape) error
	// Rows sends rows from..to-1 of a batch.
	Rows(shape Shape, batch Batch, from, to int) error
	// Complete ends a statement with its command tag. The empty tag answers an
	// empty query.
	Complete(tag string) error
	// CopyIn asks the client for COPY data. The reader ends with io.EOF, or
	// with an error if the client gives up.
	CopyIn(format Format, columns int) (io.Reader, error)
	// CopyOut starts sending COPY data. Each Write is one message, and Close
	// says that all was sent.
	CopyOut(format Format, columns int) (io.WriteCloser, error)
}
