package retention

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// settler moves erasures on through their stages, in transactions of its own. What it
// cannot tell counts as an obstacle.
type settler struct{ tx *lake.Tx }

// briefly is how long a settler waits for the writer lock, if a later one can do its work.
const briefly = time.Second

// settle gives work a settler that waits so long for a lock.
func settle(l *lake.Lake, patience time.Duration, work func(settler) error) error {
	tx, err := l.NewTx("an erasure")
	if err != nil {
		return err
	}
	defer tx.Close()
	tx.LockTimeout = patience
	return work(settler{tx})
}

func (s settler) commit(ctx context.Context, step func() error) error {
	return s.tx.Atomically(ctx, func() error {
		if err := s.tx.Lock(ctx); err != nil {
			return err
		}
		return step()
	})
}

// sortErasures parts erasures into those that nothing is in the way of, and those with a new obstacle.
func sortErasures(open []catalog.OpenErasure, obstacle func(catalog.OpenErasure) string) (free []catalog.ErasureID, blocked []catalog.OpenErasure) {
	for _, e := range open {
		switch found := obstacle(e); found {
		case "":
			free = append(free, e.ID)
		case e.Obstacle:
		default:
			e.Obstacle = found
			blocked = append(blocked, e)
		}
	}
	return free, blocked
}

// clearErasures follows whatever may have deleted an erasure's last file. If the writer
// lock is long in coming, it leaves that to the scrub.
func clearErasures(ctx context.Context, l *lake.Lake) error {
	err := settle(l, briefly, func(s settler) error { return s.clear(ctx) })
	if pgerr.Is(err, pgerr.LockNotAvailable) {
		return nil
	}
	return err
}

// clear marks the erasures whose rows are in no file any more.
func (s settler) clear(ctx context.Context) error {
	open, err := s.tx.ErasuresToClear(ctx)
	if err != nil {
		return err
	}
	places, err := s.tx.CopiesOf(ctx, open)
	if err != nil {
		return err
	}
	// Such a write fails, and its files then go or become orphans, so this comes before any listing.
	writing, strays := map[catalog.ErasureID]bool{}, map[catalog.ID]string{}
	for _, e := range open {
		places[e.ID] = slices.Insert(places[e.ID], 0, e)
		writing[e.ID] = slices.ContainsFunc(places[e.ID], func(place catalog.OpenErasure) bool {
			return place.Storage != 0 && s.tx.Lake.WritingBefore(place.Folder, place.Commit)
		})
	}
	free, blocked := sortErasures(open, func(e catalog.OpenErasure) string {
		if writing[e.ID] {
			return "a write that began before it"
		}
		for _, place := range places[e.ID] {
			if _, looked := strays[place.Table]; !looked {
				strays[place.Table] = s.strays(ctx, place)
			}
			if found := strays[place.Table]; found != "" && place.Table != e.Table {
				return found + ", " + place.Folder
			} else if found != "" {
				return found
			}
		}
		return ""
	})
	if len(free)+len(blocked) == 0 {
		return nil
	}
	err = s.commit(ctx, func() error {
		unready, err := s.tx.RedactErasures(ctx, free)
		if err != nil {
			return err
		}
		free = slices.DeleteFunc(free, func(id catalog.ErasureID) bool { return slices.Contains(unready, id) })
		return s.tx.NoteObstacles(ctx, blocked)
	})
	if err != nil {
		return err
	}
	// A commit of its own, so that a backup which begins after the time that it records has all that went before.
	return s.commit(ctx, func() error { return s.tx.MarkCleared(ctx, free) })
}

// strays says what is in the way in a table's folder.
func (s settler) strays(ctx context.Context, e catalog.OpenErasure) string {
	place := s.tx.Lake.Catalog.Definitions().Storage(e.Storage)
	if place == nil {
		return ""
	}
	switch orphans, err := s.countOrphans(ctx, place, e); {
	case err != nil:
		return fmt.Sprintf("storage %q, which cannot be searched", place.Name)
	case orphans > 0:
		return Count(orphans, "orphan") + " in the table's folder"
	}
	return ""
}

// countOrphans counts those of any age. It also removes empty folders, whose names are partition values.
func (s settler) countOrphans(ctx context.Context, place *catalog.Storage, e catalog.OpenErasure) (orphans int64, err error) {
	store, err := s.tx.Lake.OwnedStore(ctx, place)
	if err != nil {
		return 0, err
	}
	files, empty := map[storage.Key]bool{}, map[storage.Key]bool{}
	for entry, err := range store.List(ctx, storage.Key(e.Folder)) {
		if err != nil {
			return 0, err
		}
		delete(empty, entry.Key.Dir())
		if entry.Kind == storage.Folder {
			empty[entry.Key] = true
		} else if entry.Kind == storage.File && ours(entry.Key) {
			files[entry.Key] = true
		}
	}
	if len(empty) > 0 {
		if err := store.Prune(ctx, slices.Collect(maps.Keys(empty))); err != nil {
			return 0, err
		}
	}
	if err := s.dropKnown(ctx, e, files); err != nil || len(files) == 0 {
		return 0, err
	}
	// A sweep or a rollback may have removed one since it was listed.
	_, outcomes := store.Stat(ctx, slices.Collect(maps.Keys(files)))
	for _, err := range outcomes {
		if !errors.Is(err, fs.ErrNotExist) {
			orphans++
		}
	}
	return orphans, nil
}

// dropKnown takes out of a listing what a running write or the catalog knows, in the order of withoutNewFiles.
func (s settler) dropKnown(ctx context.Context, e catalog.OpenErasure, files map[storage.Key]bool) error {
	for key := range s.tx.Lake.Writing() {
		delete(files, key)
	}
	defer s.tx.Rollback()
	if err := s.tx.Glance(ctx); err != nil {
		return err
	}
	t := s.tx.Definitions().Table(e.Table)
	if t == nil {
		return nil
	}
	return s.tx.EachKnown(ctx, []*catalog.Table{t}, func(k catalog.Known) { delete(files, lake.ObjectOf(t, k.File).Key) })
}

// askTime bounds the questions to buckets, so that a dead one does not hold up a checkpoint.
const askTime = 10 * time.Second

// complete marks the scrubbed erasures of which no copy is left, and returns their number.
func (s settler) complete(ctx context.Context) (int64, error) {
	open, err := s.tx.ErasuresToComplete(ctx)
	if err != nil || len(open) == 0 {
		return 0, err
	}
	asking, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	l, buckets := s.tx.Lake, map[catalog.ID]string{}
	backups, unlisted := l.Backups(asking)
	spilled, now := l.Spilled(), l.Catalog.Now()
	free, blocked := sortErasures(open, func(e catalog.OpenErasure) string {
		if _, asked := buckets[e.Storage]; !asked {
			buckets[e.Storage] = s.versioning(asking, e.Storage)
		}
		var found []string
		note := func(is bool, obstacle string) {
			if is {
				found = append(found, obstacle)
			}
		}
		// One from the future was made before the clock went back, and may be of any age.
		isOld := func(taken time.Time) bool { return !taken.After(e.Cleared) || taken.After(now) }
		note(buckets[e.Storage] != "", buckets[e.Storage])
		note(unlisted != nil, "the place of the scheduled backups, which cannot be searched")
		note(backups.Leftovers || slices.ContainsFunc(backups.Taken, isOld), "an older scheduled backup")
		note(backups.Versioned, "the bucket of the scheduled backups, which is or may be versioned")
		note(spilled, "what a query has spilled to disk")
		return strings.Join(found, "; ")
	})
	if len(free)+len(blocked) == 0 {
		return 0, nil
	}
	return int64(len(free)), s.commit(ctx, func() error {
		if err := s.tx.MarkCompleted(ctx, free); err != nil {
			return err
		}
		return s.tx.NoteObstacles(ctx, blocked)
	})
}

func (s settler) versioning(ctx context.Context, id catalog.ID) string {
	place := s.tx.Lake.Catalog.Definitions().Storage(id)
	if place == nil {
		return ""
	}
	if store, err := s.tx.Lake.Store(place); err == nil && !store.MayKeepDeleted(ctx) {
		return ""
	}
	return fmt.Sprintf("the bucket of storage %q, which is or may be versioned", place.Name)
}

// reportOpen tells the client what the erasures that it has committed wait for.
func reportOpen(ctx context.Context, tx *lake.Tx, done []Erased) error {
	if err := clearErasures(ctx, tx.Lake); err != nil {
		return err
	}
	ids := make([]catalog.ErasureID, len(done))
	for i, e := range done {
		ids[i] = e.ID
	}
	waiting, err := tx.WaitingFor(ctx, ids)
	for _, e := range done {
		if waiting[e.ID] != "" {
			tx.Notify(pgerr.Notice("erasure %d, of %s, is open and waits for: %s", e.ID, e.Table, waiting[e.ID]))
		}
	}
	return err
}

// completeEvery is how often the server looks again at what scrubbed erasures wait for.
const completeEvery = time.Minute

// keepErasures completes erasures when their last obstacle has gone, until ctx ends. Only
// a scrubbed one can get there with no call, and most do so when a backup replaces another.
func keepErasures(ctx context.Context, l *lake.Lake) {
	var looked, backup time.Time
	tick := time.NewTicker(schedulerTick)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		last := l.LastBackup()
		if last.Equal(backup) && time.Since(looked) < completeEvery {
			continue
		}
		looked, backup = time.Now(), last
		err := pgerr.Catch(l.Logger, func() error {
			return settle(l, 0, func(s settler) error {
				_, err := s.complete(ctx)
				return err
			})
		})
		if err != nil && ctx.Err() == nil {
			l.Logger.Warn("cannot look at the open erasures", "sqlstate", pgerr.From(err).Code)
		}
	}
}
