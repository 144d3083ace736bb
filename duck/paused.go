package duck

import (
	"context"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// paused is what a result holds so that it can wait for its reader.
type paused struct {
	db    *DB
	bytes int64 // taken of the database's limits.kept

	own *Conn // on which it streams, unless it is whole
	// whole says that chunks has all its remaining rows.
	whole  bool
	chunks []bindings.DataChunk
}

func (p *paused) take() (chunk bindings.DataChunk) {
	if len(p.chunks) > 0 {
		chunk, p.chunks = p.chunks[0], p.chunks[1:]
	}
	return chunk
}

func (p *paused) close() {
	for i := range p.chunks {
		bindings.DestroyDataChunk(&p.chunks[i])
	}
	if p.own != nil {
		p.own.Close()
	}
	p.db.kept.Add(-p.bytes)
}

// pausedStream is what a stream that waits is taken to hold.
const pausedStream = 1 << 20

// StreamApart is Stream for a query that reads no table, on a connection of its own
// like Apart's. The result stays valid whatever this connection does next.
func (c *Conn) StreamApart(ctx context.Context, sql string) (_ *Result, err error) {
	if err := c.db.keep(pausedStream); err != nil {
		return nil, err
	}
	p := &paused{db: c.db, bytes: pausedStream}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if p.own, err = c.db.connectApart(c.zone); err != nil {
		return nil, err
	}
	if err := p.own.Do("SET max_streaming_buffer_size = '512KiB'"); err != nil {
		return nil, err
	}
	result, err := p.own.Stream(ctx, sql)
	if err != nil {
		return nil, err
	}
	result.paused = p
	return result, nil
}

// smallResult is the size that is always kept, so that no one's cursors can take the
// catalog's views from an admin.
const smallResult = 256 << 10

// Gather is Query for a result that may wait for its reader, and so must fit in
// the memory for those.
func (c *Conn) Gather(ctx context.Context, sql string) (*Result, error) {
	result, err := c.Stream(ctx, sql)
	if err != nil {
		return nil, err
	}
	p := &paused{db: c.db}
	result.paused = p
	for size := int64(0); ; {
		batch, err := result.Next(ctx)
		for i := range batch.Vectors {
			size += sizeOf(&batch.Vectors[i])
		}
		if err == nil && size > smallResult {
			if err = c.db.keep(size - p.bytes); err == nil {
				p.bytes = size
			}
		}
		if err != nil {
			result.Close()
			return nil, err
		}
		if batch.Rows == 0 {
			p.whole = true
			return result, nil
		}
		p.chunks, result.chunk = append(p.chunks, result.chunk), bindings.DataChunk{}
	}
}

// sizeOf returns about the bytes that a vector holds, and no fewer.
func sizeOf(v *pgdata.Vector) int64 {
	const widest = 16
	size := int64(v.Len) * widest
	if k := v.Type.Kind; k == pgdata.Text || k == pgdata.Blob || k == pgdata.JSON {
		values := pgdata.Values[pgdata.String](v)
		for row := range values {
			if !v.IsNull(row) {
				size += int64(len(values[row].Bytes()))
			}
		}
	}
	for i := range v.Children {
		size += sizeOf(&v.Children[i])
	}
	return size
}
