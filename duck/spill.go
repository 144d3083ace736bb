package duck

import (
	"context"
	"fmt"
)

// LimitSpills sets how many bytes may be spilled, and reports whether it could, which
// is while none are. DuckDB's own limit is what was free at the first spill, so one
// that met a full disk would be the last.
func (db *DB) LimitSpills(ctx context.Context, bytes int64) bool {
	a := &db.apart
	a.mu.Lock()
	a.spills = bytes
	other := a.db
	a.mu.Unlock()
	own := db.limitOwnSpills(ctx, bytes)
	return (other == nil || other.limitOwnSpills(ctx, bytes)) && own
}

func (db *DB) limitOwnSpills(ctx context.Context, bytes int64) bool {
	conn, err := db.Connect()
	if err != nil {
		return false
	}
	defer conn.Close()
	if spilled, err := conn.Int(ctx, "SELECT sum(temporary_storage_bytes)::BIGINT FROM duckdb_memory()"); err != nil || spilled > 0 {
		return false
	}
	return conn.Do(fmt.Sprintf("SET GLOBAL max_temp_directory_size = '%dB'", bytes)) == nil
}
