package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// A storage's watermark is a commit that its catalog is known to have reached. A
// catalog that is behind it has been put back from a plain copy of its file,
// which unlike a backup does not say so itself.
const (
	watermarkKey   storage.Key = ".dredge-commit"
	watermarkEvery             = time.Minute
	watermarkTime              = 5 * time.Second // for one round of reading or writing
)

// watermarks is what this process knows of them.
type watermarks struct {
	mu     sync.Mutex
	opened catalog.CommitID
	// written has an entry for each storage whose watermark is known not to be ahead.
	written map[catalog.ID]catalog.CommitID
}

// stored returns the file of a storage's watermark, if this process has written it.
func (w *watermarks) stored(id catalog.ID) catalog.Tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.written[id] == 0 {
		return catalog.Tally{}
	}
	return catalog.Tally{Files: 1, Bytes: int64(len(fmt.Appendln(nil, w.written[id])))}
}

// Behind reports whether a storage has seen commits that the catalog lacks.
func (l *Lake) Behind(ctx context.Context, s *catalog.Storage) (bool, error) {
	l.watermarks.mu.Lock()
	defer l.watermarks.mu.Unlock()
	if _, known := l.watermarks.written[s.ID]; known {
		return false, nil
	}
	store, err := l.Store(s)
	if err != nil {
		return false, err
	}
	content, err := store.Read(ctx, watermarkKey)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, store.Failure(ctx, err)
	}
	mark, _ := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64)
	return catalog.CommitID(mark) > l.watermarks.opened, nil
}

// raiseWatermarks brings each storage's watermark up to date. If one is ahead, it
// first records in the catalog that it was restored.
func (l *Lake) raiseWatermarks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, watermarkTime)
	defer cancel()
	for _, s := range l.Catalog.Definitions().Storages {
		// On a full disk it stays behind until there is room, which is no news.
		err := pgerr.Catch(l.Logger, func() error { return l.raiseWatermark(ctx, s) })
		if err != nil && !errors.Is(err, syscall.ENOSPC) {
			l.Logger.Warn("cannot use a storage", "storage", s.Name, "error", err)
		}
	}
}

func (l *Lake) raiseWatermark(ctx context.Context, s *catalog.Storage) error {
	l.watermarks.mu.Lock()
	written := l.watermarks.written[s.ID]
	l.watermarks.mu.Unlock()
	if written == l.Catalog.LastCommit() {
		return nil
	}
	store, err := l.OwnedStore(ctx, s)
	if err != nil {
		return err
	}
	behind, err := l.Behind(ctx, s)
	if behind {
		l.Logger.Warn("the catalog is older than a storage, so orphan removal needs force", "storage", s.Name)
		err = l.markRestored(ctx)
	}
	if err != nil {
		return err
	}
	commit := l.Catalog.LastCommit()
	l.watermarks.mu.Lock()
	defer l.watermarks.mu.Unlock()
	if err := store.Replace(ctx, watermarkKey, fmt.Appendln(nil, commit)); err != nil {
		l.watermarks.written[s.ID] = 0 // the next round tries again
		return err
	}
	l.watermarks.written[s.ID] = commit
	return nil
}

func (l *Lake) markRestored(ctx context.Context) error {
	tx, err := l.NewTx("start-up")
	if err != nil {
		return err
	}
	defer tx.Close()
	return tx.Atomically(ctx, func() error {
		if err := tx.Lock(ctx); err != nil {
			return err
		}
		return tx.SetRestored(ctx, true)
	})
}

// keepWatermarks raises them now, from time to time, and when the lake closes.
func (l *Lake) keepWatermarks(ctx context.Context) {
	l.watermarks.opened, l.watermarks.written = l.Catalog.LastCommit(), map[catalog.ID]catalog.CommitID{}
	l.raiseWatermarks(ctx)
	l.Go(func(ctx context.Context) {
		for ctx.Err() == nil {
			select {
			case <-time.After(watermarkEvery):
			case <-ctx.Done():
			}
			l.raiseWatermarks(context.WithoutCancel(ctx))
		}
	})
}
