package lake

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/internal/backups"
	"github.com/dredge/dredge/storage"
)

// This file finds the copies of rows that the catalog has no account of.

// WritingBefore reports whether an open transaction has files in a folder that it wrote
// without seeing some commit.
func (l *Lake) WritingBefore(folder string, commit catalog.CommitID) (found bool) {
	l.writing.keys.Range(func(anyKey, anySeen any) bool {
		key, _ := anyKey.(storage.Key)
		seen, _ := anySeen.(catalog.CommitID)
		found = seen < commit && strings.HasPrefix(string(key), folder+"/")
		return !found
	})
	return found
}

// MayKeepDeleted reports whether the store keeps what is deleted, or does not say.
func (s *Store) MayKeepDeleted(ctx context.Context) bool {
	keeps, err := s.keepsDeleted(ctx)
	return keeps || err != nil
}

// Backups is what is known of the scheduled backups.
type Backups struct {
	// Taken has when each began, the one under way included.
	Taken []time.Time
	// Leftovers says that a crash has left part of one, which the next removes.
	Leftovers bool
	// Versioned says that their bucket keeps those that were removed, or may.
	Versioned bool
}

// Backups looks at the place in backup_to.
func (l *Lake) Backups(ctx context.Context) (found Backups, err error) {
	// One that ends after this is in the listing.
	l.backups.mu.Lock()
	if run := l.backups.running; run != nil {
		found.Taken = append(found.Taken, run.asked)
	}
	l.backups.mu.Unlock()
	defs := l.Catalog.Definitions()
	plan := backupPlanOf(defs)
	if plan.URI == "" {
		return found, nil
	}
	place, err := l.openScheduledPlace(defs, plan.Place)
	if err != nil {
		return found, err
	}
	defer place.Close()
	if owner, err := place.owner(ctx); err != nil {
		return found, err
	} else if owner == nil {
		return found, place.checkUnclaimed()
	}
	if place.location.Scheme == storage.SchemeFile {
		found.Leftovers = len(found.Taken) == 0 && len(leftovers(place.Scratch())) > 0
	}
	found.Versioned = place.MayKeepDeleted(ctx)
	names, err := backups.List(ctx, place)
	for _, name := range names {
		if name.Catalog == l.Catalog.UUID() {
			found.Taken = append(found.Taken, name.Taken)
		}
	}
	return found, err
}

// LastBackup returns when the last attempt at a scheduled backup was asked for, if one has ended.
func (l *Lake) LastBackup() time.Time {
	l.backups.mu.Lock()
	defer l.backups.mu.Unlock()
	if l.backups.last == nil {
		return time.Time{}
	}
	return l.backups.last.started
}

// spills returns the files in which the engines keep what outgrows their memory.
func (l *Lake) spills() (paths []string) {
	// The folder need not exist, and its files come and go.
	_ = filepath.WalkDir(filepath.Join(l.dir, spillFolder), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), "duckdb_temp") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// Spilled reports whether there is such a file. It keeps old bytes until all of it is free.
func (l *Lake) Spilled() bool { return len(l.spills()) > 0 }

// clearSpills removes those that were in use when the last server died.
func (l *Lake) clearSpills() {
	for _, path := range l.spills() {
		l.removeScratch(path)
	}
}
