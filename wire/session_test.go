package wire_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unsafe"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// toy is a session with a few statements, one statement slot and one portal.
type toy struct {
	client  pgdata.Client
	startup pgdata.Startup
	status  pgdata.TxStatus
	sql     string
	shape   pgdata.Shape
	params  []pgdata.Param
	sent    int
}

func numbers() pgdata.Shape {
	return pgdata.Shape{Columns: []pgdata.Column{{Name: "n", Type: pgdata.Int64.Type()}}}
}

func (s *toy) Query(ctx context.Context, sql string) error {
	for s.sql = range strings.SplitSeq(sql, ";") {
		s.shape, s.sent = numbers(), 0
		if strings.HasPrefix(s.sql, "rows") {
			if err := s.client.Describe(s.shape); err != nil {
				return err
			}
		}
		if _, err := s.Execute(ctx, "", 0, false); err != nil {
			return err
		}
	}
	return nil
}

func (s *toy) Execute(ctx context.Context, _ string, maxRows int, last bool) (bool, error) {
	verb, argument, _ := strings.Cut(s.sql, " ")
	tag := verb
	switch verb {
	case "":
	case "rows":
		total, _ := strconv.Atoi(argument)
		return s.rows(total, maxRows)
	case "begin":
		s.status = pgdata.TxOpen
	case "last":
		tag = strconv.FormatBool(last)
	case "params":
		tag = ""
		for _, p := range s.params {
			tag += fmt.Sprintf("%d:%s:%t;", p.Format, p.Data, p.Data == nil)
		}
	case "startup":
		tag = fmt.Sprint(s.startup.Database, s.startup.Parameters)
	case "wait":
		s.client.Notice(pgerr.Notice("waiting"))
		<-ctx.Done()
		return false, ctx.Err()
	case "mismatch":
		return false, s.client.Rows(s.shape, pgdata.Batch{Rows: 1, Vectors: []pgdata.Vector{{Type: pgdata.Bool.Type()}}}, 0, 1)
	case "panic":
		panic("on purpose")
	case "fatal":
		return false, pgerr.New(pgerr.DiskFull, "full").As(pgerr.SeverityFatal)
	case "quit":
		s.startup.Terminate(pgerr.New(pgerr.IdleInTransactionTimeout, "idle"))
		return false, ctx.Err()
	case "in":
		return false, s.copyIn(argument)
	case "out":
		w, err := s.client.CopyOut(pgdata.TextFormat, 1)
		if err != nil {
			return false, err
		}
		if _, err = io.WriteString(w, "1\n"); cmp.Or(err, w.Close()) != nil {
			return false, err
		}
	default:
		return false, pgerr.New(pgerr.SyntaxError, "bad\x00\xff")
	}
	return false, s.client.Complete(tag)
}

func (s *toy) rows(total, maxRows int) (bool, error) {
	end := total
	if maxRows > 0 {
		end = min(total, s.sent+maxRows)
	}
	values := make([]int64, max(0, min(2048, end-s.sent)))
	for s.sent < end {
		n := min(len(values), end-s.sent)
		for i := range n {
			values[i] = int64(s.sent + i)
		}
		vector := pgdata.Vector{Type: pgdata.Int64.Type(), Data: unsafe.Pointer(&values[0]), Len: n}
		if err := s.client.Rows(s.shape, pgdata.Batch{Rows: n, Vectors: []pgdata.Vector{vector}}, 0, n); err != nil {
			return false, err
		}
		s.sent += n
	}
	if end < total {
		return true, nil
	}
	return false, s.client.Complete("SELECT")
}

func (s *toy) copyIn(mode string) error {
	reader, err := s.client.CopyIn(pgdata.TextFormat, 1)
	switch {
	case err != nil:
		return err
	case mode == "unread":
		return s.client.Complete("COPY 0")
	}
	var n int64
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = io.Copy(io.Discard, reader)
		done <- err
	}()
	if mode == "abandoned" {
		return pgerr.New(pgerr.BadCopyFormat, "bad data")
	}
	if err := <-done; err != nil {
		return err
	}
	return s.client.Complete(fmt.Sprint("COPY ", n))
}

func (s *toy) Parse(_ context.Context, _, sql string, _ []pgdata.OID) error {
	s.sql = sql
	return nil
}

func (s *toy) DescribeStatement(context.Context, string) ([]pgdata.OID, []pgdata.Column, error) {
	if !strings.HasPrefix(s.sql, "rows") {
		return nil, nil, nil
	}
	return nil, numbers().Columns, nil
}

func (s *toy) Bind(_ context.Context, _, _ string, params []pgdata.Param, results []pgdata.Format) error {
	s.shape, s.params, s.sent = numbers(), params, 0
	s.shape.Formats = results
	return nil
}

func (s *toy) DescribePortal(context.Context, string) (pgdata.Shape, error) { return s.shape, nil }
func (s *toy) CloseStatement(string)                                        {}
func (s *toy) ClosePortal(string)                                           {}
func (s *toy) Sync(context.Context) error                                   { return nil }
func (s *toy) Status() pgdata.TxStatus                                      { return s.status }
func (s *toy) Close()                                                       {}

func (s *toy) Fail() {
	if s.status == pgdata.TxOpen {
		s.status = pgdata.TxFailed
	}
}
