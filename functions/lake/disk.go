package lake

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/reserve"
	"github.com/dredge/dredge/pgerr"
)

const (
	defaultReserve = 60 << 20
	// The disk is looked at this often, and more often by a write of files to it.
	diskEvery      = 500 * time.Millisecond
	diskEveryWrite = 20 * time.Millisecond
)

func (l *Lake) openReserve() (err error) {
	l.reserve, err = reserve.Open(filepath.Join(l.dir, reserveFile), cmp.Or(l.config.Reserve, defaultReserve))
	return err
}

// Disk returns how the catalog's disk stands.
func (l *Lake) Disk() reserve.Space { return l.reserve.Space() }

// CheckDisk fails if the catalog's disk is full.
func (l *Lake) CheckDisk() error {
	if disk := l.Disk(); disk.Full() {
		return diskFull(disk)
	}
	return nil
}

func diskFull(disk reserve.Space) *pgerr.Error {
	return pgerr.New(pgerr.DiskFull, "the disk of the data folder is full").
		WithDetail("Writes go on when %s more is free.", humanize.Bytes(uint64(max(reserve.Floor-disk.Spare(), reserve.Floor)))).
		WithHint("Queries still work. An admin can drop or expire data and run metastore.delete_expired_files, out of a reserve.")
}

// watchDisk takes back the reserve, and what the server itself can spare of a full disk.
func (l *Lake) watchDisk(ctx context.Context) {
	var wasFull, failed bool
	tick := time.NewTicker(diskEvery)
	defer tick.Stop()
	for {
		if disk := l.Disk(); disk.Full() {
			l.cache.Shed(filepath.Join(l.dir, cacheFolder), disk.Size-disk.Spare())
		}
		l.Catalog.Tend(ctx)
		err := l.reserve.Fill()
		if err != nil && !failed {
			l.Logger.Warn("cannot keep a reserve of disk space", "error", err)
		}
		full := l.Disk().Full()
		if full && !wasFull {
			l.Logger.Warn("the disk of the data folder is full, so only an admin's work to free space can write")
		} else if wasFull && !full {
			l.Logger.Info("the disk of the data folder has room again")
		}
		wasFull, failed = full, err != nil
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// mayBorrow reports whether the transaction is an admin's, or the server's own.
func (tx *Tx) mayBorrow() bool { return tx.Role == 0 || tx.Definitions().IsAdmin(tx.Role) }

// commitCatalog commits if the disk has room for that. An admin's work that brings
// no rows is lent the reserve, since any of it may be a step to freeing space.
func (tx *Tx) commitCatalog(ctx context.Context) error {
	switch growth := tx.Growth(); {
	case growth == catalog.NoGrowth:
	case growth == catalog.Records && tx.mayBorrow():
		defer tx.Lake.reserve.Lend()()
	default:
		if err := tx.Lake.CheckDisk(); err != nil {
			return err
		}
	}
	return tx.Tx.Commit(ctx)
}

// withinRoom runs a write of files to a folder. If that is on the catalog's disk, it
// ends the write before it takes the reserve, which may be lent to another meanwhile.
// One that frees space may take half.
func (l *Lake) withinRoom(ctx context.Context, folder string, frees bool, write func(context.Context) error) error {
	if !l.reserve.Shares(folder) {
		return write(ctx)
	}
	check := l.CheckDisk
	if frees {
		defer l.reserve.Lend()()
		check = func() error {
			if disk := l.Disk(); disk.Spare() < -disk.Size/2 {
				return diskFull(disk).WithHint("There is no room to rewrite the files that also hold rows that stay. First expire whole files, or history.")
			}
			return nil
		}
	}
	if err := check(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(diskEveryWrite):
				if err := check(); err != nil {
					cancel(err)
				}
			}
		}
	}()
	switch err := write(ctx); {
	case err == nil:
		return check()
	case pgerr.Is(context.Cause(ctx), pgerr.DiskFull):
		return context.Cause(ctx)
	case pgerr.Is(FileFailure(err), pgerr.DiskFull):
		return diskFull(l.Disk())
	default:
		return err
	}
}
