package duck

import (
	"context"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// Transfer adds the rest of another connection's result to a table whose columns
// have exactly its types. The values pass as the engine holds them, so none can
// change. The schema "temp" is that of the connection's temporary tables. Each
// batch is shown to seen, unless that is nil.
func (c *Conn) Transfer(ctx context.Context, from *Result, schema, table string, seen func(pgdata.Batch)) error {
	if err := c.presence.enter(ctx); err != nil {
		return err
	}
	defer c.presence.leave()
	var handle bindings.Appender
	defer bindings.AppenderDestroy(&handle)
	var database string
	if schema == "temp" {
		database, schema = schema, "main"
	}
	if bindings.AppenderCreateExt(c.handle, database, schema, table, &handle) == bindings.StateError {
		return c.appenderFailure(ctx, handle)
	}
	for {
		batch, err := from.Next(ctx)
		if err != nil {
			return err
		}
		if batch.Rows == 0 {
			break
		}
		if seen != nil {
			seen(batch)
		}
		if bindings.AppendDataChunk(handle, from.chunk) == bindings.StateError {
			return c.appenderFailure(ctx, handle)
		}
	}
	if bindings.AppenderClose(handle) == bindings.StateError {
		return c.appenderFailure(ctx, handle)
	}
	return nil
}

func (c *Conn) appenderFailure(ctx context.Context, handle bindings.Appender) error {
	data := bindings.AppenderErrorData(handle)
	defer bindings.DestroyErrorData(&data)
	return c.failure(ctx, bindings.ErrorDataMessage(data))
}
