package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dredge/dredge/duck"
)

// Backup writes the catalog and the heap tables, as of one commit, to a new
// database file. The copy knows that it is one. Nothing waits for it.
func (c *Catalog) Backup(ctx context.Context, path string) (err error) {
	conn, err := c.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	names, err := duck.Collect(ctx, conn, "SELECT current_database()", func(r duck.Row) string { return r.Text(0) })
	if err != nil {
		return err
	}
	copied := fmt.Sprintf("backup_%d", c.NewID())
	if _, err := conn.Exec(ctx, "ATTACH "+duck.Quote(path)+" AS "+copied+" (TYPE duckdb)"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Do("DETACH "+copied)) }()
	_, err = conn.Exec(ctx, fmt.Sprintf(`
		BEGIN;
		COPY FROM DATABASE %[1]s TO %[2]s;
		UPDATE %[2]s.%[3]s.pga_catalog SET restored = true;
		COMMIT`, duck.Ident(names[0]), copied, SchemaName))
	if err != nil {
		_ = conn.Do("ROLLBACK") // unless the failure has ended the transaction
		return err
	}
	// The engine refuses until the transactions that began during the copy have
	// ended. Forcing it would hold up every new one meanwhile.
	for {
		err := conn.Do("CHECKPOINT " + copied)
		if err == nil || !strings.Contains(err.Error(), "transactions active") {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
