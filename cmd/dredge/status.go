package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/server"
)

func statusCommand() *cobra.Command {
	var server target
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where a lake's bytes are, and what holds files back",
		Long:  "Connect to a running server, and show each table's bytes, the last runs, and what holds files back.\n" + targetHelp,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := server.connect(cmd, nil)
			if err != nil {
				return err
			}
			defer conn.Close(cmd.Context())
			r, err := readSummary(cmd.Context(), conn)
			if err != nil {
				return err
			}
			return r.print(cmd.OutOrStdout())
		},
	}
	server.addFlags(cmd)
	return cmd
}

// target is the running server to which a command connects.
type target struct{ url, dir, listen string }

const targetHelp = "Without --url it connects to --listen, as PGUSER or postgres, with PGPASSWORD, ~/.pgpass or the password in --data."

func (t *target) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.url, "url", "", "the server, as a PostgreSQL connection string")
	cmd.Flags().StringVar(&t.listen, "listen", defaultListen, "the address on which the server listens")
	cmd.Flags().StringVar(&t.dir, "data", defaultData, "the server's data folder, which may hold its password")
}

func (t *target) connect(cmd *cobra.Command, hear pgconn.NoticeHandler) (_ *pgx.Conn, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\nName the server with --url postgres://USER@HOST:PORT, and give the password in PGPASSWORD", err)
		}
	}()
	url := t.url
	own := url == ""
	if own {
		if url = "postgres://" + reachable(t.listen) + "/postgres"; os.Getenv("PGUSER") == "" {
			url += "?user=" + lake.FirstRole
		}
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if own && config.Password == "" {
		saved, _ := os.ReadFile(filepath.Join(t.dir, server.PasswordFile)) // without it, the login fails and says so
		config.Password = strings.TrimSpace(string(saved))
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	config.RuntimeParams["application_name"] = cmd.CommandPath()
	config.OnNotice = hear
	return pgx.ConnectConfig(cmd.Context(), config)
}
