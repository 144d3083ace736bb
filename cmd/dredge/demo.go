package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/server"
)

func demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Load a month of events into a temporary lake, and expire the oldest",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "dredge-demo-")
			if err != nil {
				return err
			}
			if err := runDemo(cmd.Context(), dir, cmd.OutOrStdout()); err != nil || !keep {
				return errors.Join(err, os.RemoveAll(dir))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The lake is kept. Serve it with: dredge serve --data %s\n", dir)
			return nil
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the lake afterwards")
	return cmd
}

const (
	demoDays     = 30
	demoKeptDays = 7
	day          = 24 * time.Hour
)

// demo talks to a server whose clock it can set back, so that a month of nightly
// loads takes a moment.
type demo struct {
	out     io.Writer
	conn    *pgconn.PgConn
	daysAgo atomic.Int64
}

func (d *demo) now() time.Time { return time.Now().UTC().Add(-time.Duration(d.daysAgo.Load()) * day) }

func runDemo(ctx context.Context, dir string, out io.Writer) (err error) {
	d := &demo{out: out}
	d.daysAgo.Store(demoDays)
	s, err := server.Start(ctx, server.Config{
		Lake: lake.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler), Now: d.now}, Listen: "127.0.0.1:0", Version: version(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	secret, err := os.ReadFile(filepath.Join(dir, server.PasswordFile))
	if err != nil {
		return err
	}
	config, err := pgconn.ParseConfig(fmt.Sprintf("postgres://%s@%s/dredge?sslmode=disable", lake.FirstRole, s.Addr()))
	if err != nil {
		return err
	}
	config.Password, config.RuntimeParams = strings.TrimSpace(string(secret)), nil
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { fmt.Fprintf(out, "%s:  %s\n", n.Severity, n.Message) }
	if d.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return err
	}
	defer d.conn.Close(ctx)
	if err := d.load(ctx); err != nil {
		return err
	}
	return d.expire(ctx)
}

func (d *demo) load(ctx context.Context) error {
	err := d.show(ctx, "A lake table: its rows live in Parquet files.",
		"CREATE TABLE events (id bigint, at timestamptz, kind text, amount numeric(8,2)) USING parquet")
	for i := 0; i < demoDays && err == nil; i++ {
		d.daysAgo.Add(-1)
		insert := fmt.Sprintf(`INSERT INTO events
SELECT %d + n, timestamptz '%s' + n * interval '8 seconds', (ARRAY['view', 'click', 'buy'])[1 + n %% 3], n %% 997 / 10.0
FROM generate_series(0, 9999) AS n`, i*10_000, d.now().Add(-day).Format(time.DateOnly))
		if i == 0 {
			err = d.show(ctx, fmt.Sprintf("One load a night, for %d nights, each like this one.", demoDays), insert)
		} else {
			_, err = d.conn.Exec(ctx, insert).ReadAll()
		}
	}
	return err
}

func (d *demo) expire(ctx context.Context) error {
	const sizes = "SELECT table_name, record_count, file_count, live_bytes, scheduled_bytes FROM metastore.tables"
	cutoff := fmt.Sprintf("now() - interval '%d days'", demoKeptDays)
	for _, step := range [][2]string{
		{"The sizes before.", sizes},
		{"A dry run: what would keeping only the last week remove?", "SELECT * FROM metastore.expire_snapshot(" + cutoff + ", dry_run => true)"},
		{"The expiry. The rows leave at once, and their files are queued.", "SELECT metastore.expire_snapshot(" + cutoff + ")"},
		{"Nothing is deleted yet.", sizes},
		{"The deletion.", "SELECT metastore.delete_expired_files()"},
		{"The sizes after.", sizes},
		{"The statistics are exact.", `SELECT column_name, min_value, max_value
FROM pga_table_column_stats JOIN pga_column USING (column_id) ORDER BY column_order`},
		{"The files agree.", "SELECT count(id), min(id), max(id), min(at) AS oldest FROM events"},
		{"Each run is on record.", "SELECT operation_id, kind, state, files_done, bytes_done FROM metastore.operations"},
	} {
		if err := d.show(ctx, step[0], step[1]); err != nil {
			return err
		}
	}
	return nil
}

// show prints a statement, runs it, and prints its result.
func (d *demo) show(ctx context.Context, comment, sql string) error {
	fmt.Fprintf(d.out, "-- %s\n%s;\n", comment, sql)
	results, err := d.conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return err
	}
	result := results[0]
	if len(result.FieldDescriptions) == 0 {
		_, err := fmt.Fprintf(d.out, "%s\n\n", result.CommandTag)
		return err
	}
	table := tabwriter.NewWriter(d.out, 0, 0, 2, ' ', 0)
	for _, field := range result.FieldDescriptions {
		fmt.Fprintf(table, "\t%s", field.Name)
	}
	for _, row := range result.Rows {
		fmt.Fprintf(table, "\n\t%s", bytes.Join(row, []byte("\t")))
	}
	fmt.Fprint(table, "\n\n")
	return table.Flush()
}
