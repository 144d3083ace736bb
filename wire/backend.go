package wire

import (
	"context"

	"github.com/dredge/dredge/pgdata"
)

// Backend is the database behind a Server. Here and in Session, a context lasts
// only as long as the call that it is passed to.
type Backend struct {
	// Verifier returns a role's SCRAM verifier in PostgreSQL's
	// "SCRAM-SHA-256$iter:salt$stored:server" form, or "" if it cannot log in.
	Verifier func(ctx context.Context, user string) (string, error)
	// IsAdmin, if set, says who may take the last few of Limits.Connections.
	IsAdmin func(user string) bool
	// Open starts a session, which reports its settings through
	// client.Parameter before it returns.
	Open func(ctx context.Context, startup pgdata.Startup, client pgdata.Client) (Session, error)
}

// Session runs one client's statements. Its methods are called one at a time.
// An error of severity FATAL ends the connection.
type Session interface {
	// Query runs a simple query of any number of statements, and answers
	// through the client's Describe, Rows and Complete.
	Query(ctx context.Context, sql string) error
	// Parse prepares a statement.
	Parse(ctx context.Context, name, sql string, paramTypes []pgdata.OID) error
	// DescribeStatement returns nil columns if the statement returns no rows.
	DescribeStatement(ctx context.Context, name string) (params []pgdata.OID, columns []pgdata.Column, err error)
	// Bind makes a portal. Each parameter has its own format, and the session
	// may keep its data. There are as many results as were sent: none, one for
	// all columns, or one for each.
	Bind(ctx context.Context, portal, statement string, params []pgdata.Param, results []pgdata.Format) error
	// DescribePortal returns nil Columns if the portal returns no rows.
	DescribePortal(ctx context.Context, name string) (pgdata.Shape, error)
	// Execute answers through the client's Rows and Complete, with at most
	// maxRows rows unless that is 0. last says that the client's next message
	// is Sync, so the session may commit before it completes.
	Execute(ctx context.Context, portal string, maxRows int, last bool) (suspended bool, err error)
	// CloseStatement forgets a statement, if it exists.
	CloseStatement(name string)
	// ClosePortal forgets a portal, if it exists.
	ClosePortal(name string)
	// Sync ends the implicit transaction. It is called for every Sync, also
	// after an error, and after Fail for a message that has no Sync to follow.
	Sync(ctx context.Context) error
	// Fail aborts the transaction after an error that the session did not
	// return itself: a bad message or a panic.
	Fail()
	// Status says whether a transaction is open.
	Status() pgdata.TxStatus
	// Close ends the session.
	Close()
}
