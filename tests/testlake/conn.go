package testlake

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dredge/dredge/functions/lake"
)

// Conn is a client's connection, closed when its test ends. Its methods take a
// format, as fmt.Sprintf does, if they are given arguments.
type Conn struct {
	*pgx.Conn
	T testing.TB
	// Notices has the notices of the last statement that Try ran.
	Notices []*pgconn.Notice
}

// Connect logs in as the first role.
func (l *Lake) Connect() *Conn {
	l.T.Helper()
	return l.ConnectAs(lake.FirstRole)
}

// ConnectAs logs in as a role.
func (l *Lake) ConnectAs(user string) *Conn {
	l.T.Helper()
	return Dial(l.T, l.URL(user))
}

// Dial connects to a server.
func Dial(t testing.TB, url string) *Conn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	Must(t, err)
	c := &Conn{T: t}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { c.Notices = append(c.Notices, n) }
	c.Conn, err = pgx.ConnectConfig(context.Background(), config)
	Must(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func sprintf(format string, args []any) string {
	if len(args) == 0 {
		return format
	}
	return fmt.Sprintf(format, args...)
}

// Try runs a simple query, and returns the rows of its last statement: one line
// for each, with "|" between the values.
func (c *Conn) Try(sql string, args ...any) (string, error) {
	c.Notices = nil
	results, err := c.PgConn().Exec(context.Background(), sprintf(sql, args)).ReadAll()
	if err != nil || len(results) == 0 {
		return "", err
	}
	return strings.Join(Lines(results[len(results)-1]), "\n"), nil
}

// Lines returns a result's rows as Try does.
func Lines(result *pgconn.Result) []string {
	lines := make([]string, len(result.Rows))
	for i, row := range result.Rows {
		values := make([]string, len(row))
		for j, value := range row {
			if values[j] = string(value); value == nil {
				values[j] = "NULL"
			}
		}
		lines[i] = strings.Join(values, "|")
	}
	return lines
}

// Do is Try for a query that must succeed.
func (c *Conn) Do(sql string, args ...any) string {
	c.T.Helper()
	rows, err := c.Try(sql, args...)
	if err != nil {
		c.T.Fatalf("%.300s: %v", sprintf(sql, args), err)
	}
	return rows
}

// Int is Do for a query that gives one integer.
func (c *Conn) Int(sql string, args ...any) int64 {
	c.T.Helper()
	n, err := strconv.ParseInt(c.Do(sql, args...), 10, 64)
	Must(c.T, err)
	return n
}

// Want checks the rows of a query.
func (c *Conn) Want(rows, sql string, args ...any) {
	c.T.Helper()
	if got := c.Do(sql, args...); got != rows {
		c.T.Fatalf("%.300s:\n got %q\nwant %q", sprintf(sql, args), got, rows)
	}
}

// Fails checks that a query fails with a SQLSTATE, and returns the message.
func (c *Conn) Fails(code, sql string, args ...any) string {
	c.T.Helper()
	rows, err := c.Try(sql, args...)
	if Code(err) != code {
		c.T.Fatalf("%.300s: got %q and error %v, want SQLSTATE %s", sprintf(sql, args), rows, err, code)
	}
	return err.Error()
}

// Noticed checks that the last statement sent a notice that holds some text.
func (c *Conn) Noticed(severity, text string) {
	c.T.Helper()
	var all []string
	for _, n := range c.Notices {
		if all = append(all, n.Severity+": "+n.Message); n.Severity == severity && strings.Contains(n.Message, text) {
			return
		}
	}
	c.T.Fatalf("no %s with %q among %q", severity, text, all)
}

// Code returns the SQLSTATE of an error from the server, or "".
func Code(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}
