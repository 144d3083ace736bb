package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/server"
)

func statusCommand() *cobra.Command {
	var url, dir, listen string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where a lake's bytes are, and what holds files back",
		Long: "Connect to a running server, and show each table's bytes, the last runs, and what holds files back.\n" +
			"Without --url it connects to --listen, as PGUSER or postgres, with PGPASSWORD, ~/.pgpass or the password in --data.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := connectForStatus(cmd.Context(), url, dir, listen)
			if err != nil {
				return fmt.Errorf("%w\nName the server with --url postgres://USER@HOST:PORT, and give the password in PGPASSWORD", err)
			}
			defer conn.Close(cmd.Context())
			r, err := readReport(cmd.Context(), conn)
			if err != nil {
				return err
			}
			return r.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&url, "url", "", "the server, as a PostgreSQL connection string")
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the address on which the server listens")
	cmd.Flags().StringVar(&dir, "data", defaultData, "the server's data folder, which may hold its password")
	return cmd
}

func connectForStatus(ctx context.Context, url, dir, listen string) (*pgx.Conn, error) {
	own := url == ""
	if own {
		if url = "postgres://" + reachable(listen) + "/postgres"; os.Getenv("PGUSER") == "" {
			url += "?user=" + lake.FirstRole
		}
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if own && config.Password == "" {
		saved, _ := os.ReadFile(filepath.Join(dir, server.PasswordFile)) // without it, the login fails and says so
		config.Password = strings.TrimSpace(string(saved))
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	config.RuntimeParams["application_name"] = "dredge status"
	return pgx.ConnectConfig(ctx, config)
}
