// Package backups names and finds the scheduled backups in a place. A backup is one
// file, whose name says all that is known of it, so that it is there whole or not at all.
package backups

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/dredge/dredge/storage"
)

// Name is the name of a scheduled backup.
type Name struct {
	// Number orders a catalog's backups in one place, whatever the clocks did.
	Number   int64
	Taken    time.Time
	Catalog  string
	Checksum uint32 // CRC-32 of the file
}

const timeLayout = "20060102T150405Z"

var namePattern = regexp.MustCompile(`^backup-(\d{8,18})-(\d{8}T\d{6}Z)-([0-9a-f-]{36})-([0-9a-f]{8})\.duckdb$`)

// Key returns the file's key in its place.
func (n Name) Key() storage.Key {
	return storage.Key(fmt.Sprintf("backup-%08d-%s-%s-%08x.duckdb", n.Number, n.Taken.UTC().Format(timeLayout), n.Catalog, n.Checksum))
}

// Parse undoes Key. It reports false for any key that Key would not have made.
func Parse(key storage.Key) (Name, bool) {
	match := namePattern.FindStringSubmatch(string(key))
	if match == nil {
		return Name{}, false
	}
	// What fails to parse does not give the key back.
	number, _ := strconv.ParseInt(match[1], 10, 64)
	taken, _ := time.Parse(timeLayout, match[2])
	checksum, _ := strconv.ParseUint(match[4], 16, 32)
	name := Name{Number: number, Taken: taken, Catalog: match[3], Checksum: uint32(checksum)}
	return name, name.Key() == key
}

// List returns the backups that lie directly in a place, the newest first. They may
// be of several catalogs.
func List(ctx context.Context, place storage.Store) (names []Name, err error) {
	for entry, err := range place.List(ctx, "") {
		// A folder below that cannot be read, such as lost+found, hides no backup.
		if err != nil && (entry.Key == "" || ctx.Err() != nil) {
			return nil, err
		}
		if name, ok := Parse(entry.Key); ok && entry.Kind == storage.File {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b Name) int { return cmp.Or(cmp.Compare(b.Number, a.Number), b.Taken.Compare(a.Taken)) })
	return names, nil
}
