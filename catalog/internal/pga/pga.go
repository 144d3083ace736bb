// Package pga declares the rows of the pga_* tables that pass through Go, each
// once, for both writing and reading. A struct has every column of its table, in
// order. The tag gives the column's name, and after a comma "null" if the zero
// value stands for NULL, or "uuid" if the column is one.
package pga

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/dredge/dredge/duck"
)

// Schema is the schema that holds the tables.
const Schema = "axe_catalog"

// Row is a row of one of the tables.
type Row interface{ table() string }

type column struct {
	name       string
	null, uuid bool
}

func columnsOf[R Row]() []column {
	t := reflect.TypeFor[R]()
	columns := make([]column, t.NumField())
	for i := range columns {
		name, option, _ := strings.Cut(t.Field(i).Tag.Get("pga"), ",")
		columns[i] = column{name: name, null: option == "null", uuid: option == "uuid"}
	}
	return columns
}

// Insert adds rows to their table.
func Insert[R Row](ctx context.Context, conn *duck.Conn, rows []R) error {
	if len(rows) == 0 {
		return nil
	}
	columns := columnsOf[R]()
	return conn.Append(ctx, Schema, rows[0].table(), func(a *duck.Appender) {
		for i := range rows {
			row := reflect.ValueOf(&rows[i]).Elem()
			for j, c := range columns {
				c.write(a, row.Field(j))
			}
		}
	})
}

func (c column) write(a *duck.Appender, field reflect.Value) {
	if (c.null || field.Kind() == reflect.Pointer) && field.IsZero() {
		a.Null()
		return
	}
	switch value := field.Addr().Interface().(type) {
	case *int64:
		a.Int(*value)
	case *bool:
		a.Bool(*value)
	case *string:
		a.Text(*value)
	case **string:
		a.Text(**value)
	case **int64:
		a.Int(**value)
	case *time.Time:
		a.Time(*value)
	}
}

// Each calls visit for the rows of a table. The clauses are those after FROM.
func Each[R Row](ctx context.Context, conn *duck.Conn, clauses string, visit func(R) error) error {
	var row R
	return each(ctx, conn, row.table()+" "+clauses, visit)
}

// EachOf is Each for a query that has the table's columns.
func EachOf[R Row](ctx context.Context, conn *duck.Conn, query string, visit func(R) error) error {
	return each(ctx, conn, "("+query+")", visit)
}

func each[R Row](ctx context.Context, conn *duck.Conn, from string, visit func(R) error) error {
	var row R
	list := duck.Join(columnsOf[R](), func(c column) string {
		if c.uuid {
			return c.name + "::TEXT"
		}
		return duck.Ident(c.name)
	})
	fields := reflect.ValueOf(&row).Elem()
	return conn.Each(ctx, "SELECT "+list+" FROM "+from, func(r duck.Row) error {
		for i := range fields.NumField() {
			read(r, i, fields.Field(i))
		}
		return visit(row)
	})
}

func read(r duck.Row, i int, field reflect.Value) {
	switch value := field.Addr().Interface().(type) {
	case *int64:
		*value = r.Int(i)
	case *bool:
		*value = r.Bool(i)
	case *string:
		*value = r.Text(i)
	case **string:
		*value = r.OptionalText(i)
	case **int64:
		*value = nil
		if !r.Null(i) {
			*value = new(r.Int(i))
		}
	case *time.Time:
		*value = r.Time(i)
	}
}
