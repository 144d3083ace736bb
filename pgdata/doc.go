// Package pgdata is what passes between the protocol and a session: column
// types, batches of values, their PostgreSQL text and binary forms, and the
// client as a session sees it. It knows neither sockets nor lakes.
package pgdata
