package redo

import (
	"context"
	"fmt"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
)

// shelf is a second connection, in whose temporary tables rows outlast a rollback
// of the first. They count against the engine's memory limit, and can spill.
type shelf struct {
	connect func() (*duck.Conn, error)
	conn    *duck.Conn // nil until it is needed
	tables  int
}

func (s *shelf) open() (_ *duck.Conn, err error) {
	if s.conn == nil {
		s.conn, err = s.connect()
	}
	return s.conn, err
}

func (s *shelf) close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

func (s *shelf) newName() string {
	s.tables++
	return fmt.Sprintf("temp.shelved_%d", s.tables)
}

// put adds a query's rows to a table on the shelf, which it makes if need be, and
// returns the rowid there of the first of them.
func (s *shelf) put(ctx context.Context, from *duck.Conn, query, table string, seen func(pgdata.Batch)) (first int64, err error) {
	conn, err := s.open()
	if err != nil {
		return 0, err
	}
	rows, err := from.Stream(ctx, query)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return 0, err
	}
	if first, err = conn.Int(ctx, "CREATE TEMP TABLE IF NOT EXISTS "+table+definition(columns)+"; SELECT count(*) FROM "+table); err != nil {
		return 0, err
	}
	return first, transfer(ctx, rows, conn, table, seen)
}

// take adds the rows of a query on the shelf to a table of another connection.
func (s *shelf) take(ctx context.Context, query string, to *duck.Conn, table string) error {
	rows, err := s.conn.Stream(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	return transfer(ctx, rows, to, table, nil)
}

func transfer(ctx context.Context, rows *duck.Result, to *duck.Conn, table string, seen func(pgdata.Batch)) error {
	schema, name, _ := strings.Cut(table, ".")
	return to.Transfer(ctx, rows, schema, name, seen)
}

func definition(columns []pgdata.Column) string {
	return " (" + duck.Join(columns, func(c pgdata.Column) string { return duck.Ident(c.Name) + " " + duck.TypeName(c.Type) }) + ")"
}

// shelved is a temporary table, and its copy on the shelf.
type shelved struct{ name, copy string }

func (s *shelf) putTables(ctx context.Context, from *duck.Conn, names []string) ([]shelved, error) {
	tables := make([]shelved, len(names))
	for i, name := range names {
		tables[i] = shelved{name, s.newName()}
		if _, err := s.put(ctx, from, "FROM "+name, tables[i].copy, nil); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func (s *shelf) takeTables(ctx context.Context, to *duck.Conn, tables []shelved) error {
	for _, t := range tables {
		columns, err := s.conn.Describe(ctx, "FROM "+t.copy)
		if err != nil {
			return err
		}
		if _, err := to.Exec(ctx, "CREATE OR REPLACE TEMP TABLE "+t.name+definition(columns)); err != nil {
			return err
		}
		if err := s.take(ctx, "FROM "+t.copy, to, t.name); err != nil {
			return err
		}
		if _, err := s.conn.Exec(ctx, "DROP TABLE "+t.copy); err != nil {
			return err
		}
	}
	return nil
}
