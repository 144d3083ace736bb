package main

import (
	"bytes"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/dredge/dredge/cmd/dredge/internal/report"
)

func reportCommand() *cobra.Command {
	var server target
	var output string
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Write a page about the lake's retention, for whoever approves or audits it",
		Long: "Connect to a running server as a member of metastore_monitor or metastore_admin, and write one HTML file: what is stored\n" +
			"and was freed, the policy, what the next checkpoint will remove, holds, warnings and erasures. It changes nothing.\n" + targetHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var r report.Report
			conn, err := server.connect(cmd, r.Hear)
			if err != nil {
				return err
			}
			defer conn.Close(cmd.Context())
			if err := r.Read(cmd.Context(), conn); err != nil {
				return err
			}
			if output == "-" {
				return r.Write(cmd.OutOrStdout())
			}
			var page bytes.Buffer
			if err := r.Write(&page); err != nil {
				return err
			}
			if err := os.WriteFile(output, page.Bytes(), 0o644); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "Wrote", output)
			return err
		},
	}
	server.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "dredge-report.html", "the file to write, or - for standard output")
	return cmd
}
