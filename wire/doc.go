// Package wire serves the PostgreSQL protocol, version 3.0: start-up, TLS,
// SCRAM, simple and extended queries, COPY and cancellation. What a statement
// means is left to a Session, so the package knows nothing of lakes.
//
// One goroutine serves each connection, and reads, calls the session and writes
// in turn. A second reads ahead only during COPY or a slow statement, which is
// how a client that has gone is noticed.
package wire
