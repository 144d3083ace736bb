package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/password"
)

func restoreCommand() *cobra.Command {
	var from lake.Place
	var config lake.Config
	var resetPassword bool
	cmd := &cobra.Command{
		Use:   "restore --from PLACE --data DIR",
		Short: "Make a data folder from a backup",
		Long: "Make a data folder from the newest whole backup in a folder or in s3://bucket/prefix, or from one backup's file.\n" +
			"It changes nothing outside the data folder. In the restored lake, nothing expires or is deleted until an admin confirms.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from.URI == "" {
				return errors.New("say with --from where the backups are")
			}
			if resetPassword {
				secret := os.Getenv("DREDGE_ADMIN_PASSWORD")
				if secret == "" {
					return errors.New("--reset-password needs the new one in DREDGE_ADMIN_PASSWORD")
				}
				config.FirstVerifier = func() (string, error) { return password.NewVerifier(secret) }
			}
			config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			done, err := lake.Restore(cmd.Context(), from, config)
			for _, damaged := range done.Damaged {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: passed over %s, which is damaged: its checksum is wrong\n", damaged)
			}
			if err != nil {
				return err
			}
			printRestored(cmd.OutOrStdout(), config.Dir, done)
			return nil
		},
	}
	cmd.Flags().StringVar(&from.URI, "from", "", "the place of the option backup_to, or one backup's file")
	cmd.Flags().StringVar(&config.Dir, "data", defaultData, "the data folder to make")
	cmd.Flags().StringVar(&from.Endpoint, "endpoint", "", "the URL of the bucket's service (default from the standard AWS chain)")
	cmd.Flags().StringVar(&from.Region, "region", "", "the bucket's region (default from the standard AWS chain)")
	cmd.Flags().BoolVar(&from.PathStyle, "path-style", false, "put the bucket's name in the path, and not in the host's name")
	cmd.Flags().BoolVar(&resetPassword, "reset-password", false, "give the role postgres the password in DREDGE_ADMIN_PASSWORD")
	return cmd
}

func printRestored(w io.Writer, dir string, done lake.Restored) {
	fmt.Fprintf(w, "Restored %s\ninto %s, as of %s UTC. Roles and passwords are the backup's.\n\n", done.From, dir, done.Taken.UTC().Format(time.DateTime))
	for _, name := range done.Empty {
		fmt.Fprintf(w, "The storage %q was in the old data folder, and its files are not in this one. Until you copy them\n"+
			"to %s/%s, its tables cannot be read.\n\n", name, dir, done.Definitions.StorageNamed(name).URI)
	}
	fmt.Fprint(w, "All that came later is missing, legal holds, tags and erasures too. So nothing expires or is deleted\n"+
		"until an admin confirms. For a trial, start the server and run only verify. If this lake is to take\n"+
		"the old one's place for good, run all of this:\n\n")
	for _, name := range done.Outside {
		fmt.Fprintf(w, "  SELECT metastore.adopt_storage(%s);\n", duck.Quote(name))
	}
	fmt.Fprintln(w, "  SELECT * FROM metastore.verify();  -- If the old server ran on and has deleted files, restore again.")
	if _, scheduled := done.Definitions.Option(catalog.BackupTo, nil); scheduled {
		fmt.Fprintln(w, "  SELECT metastore.adopt_backups();")
	}
	fmt.Fprint(w, "  -- Set the later holds and tags again.\n  SELECT metastore.confirm_restore(accept_losses => true);\n  -- Repeat the later erasures.\n")
}
