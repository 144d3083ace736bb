package lake

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// refuseTables fails if a file was found in the folder of a Delta or Iceberg table,
// where only the table's log knows which rows still count.
func refuseTables(ctx context.Context, sources []source) error {
	seen := map[string]bool{}
	for _, s := range sources {
		if s.root >= len(s.name) {
			continue
		}
		for folder := path.Dir(s.key); !seen[folder]; folder = path.Dir(folder) {
			seen[folder] = true
			var kind string
			switch name := path.Base(folder); {
			case strings.Contains(name, "="):
			case s.holds(ctx, path.Join(folder, "_delta_log"), ".json"):
				kind = "a Delta"
			case name == "data" && s.holds(ctx, path.Join(folder, "../metadata"), ".metadata.json"):
				kind = "an Iceberg"
			}
			if kind != "" {
				return s.failure(pgerr.New(pgerr.WrongObjectType, "it belongs to %s table, whose folder also holds rows that were deleted or replaced", kind).
					WithHint("Export the table with an engine that reads its log, and load that. A file that is named by itself still loads."))
			}
		}
	}
	return nil
}

// holds reports whether a folder of the source's store or disk can be seen to have a file whose name ends so.
func (s source) holds(ctx context.Context, folder, suffix string) bool {
	if s.store == nil {
		entries, _ := os.ReadDir(folder) // it seldom exists
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), suffix) })
	}
	for entry, err := range s.store.List(ctx, storage.Key(folder)) {
		if err != nil || strings.HasSuffix(string(entry.Key), suffix) {
			return err == nil
		}
	}
	return false
}
