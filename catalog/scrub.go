package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// Scrub rewrites the catalog's file and log, so that nothing deleted stays in their bytes.
// It changes no row. It waits so long for open transactions, and returns for how long
// statements had to wait for it.
func (c *Catalog) Scrub(ctx context.Context, patience time.Duration) (pause time.Duration, err error) {
	used, err := c.usedSize(ctx)
	if err != nil {
		return 0, err
	}
	if err := c.checkRoomToScrub(used); err != nil {
		return 0, err
	}
	// The disk may fill during the wait.
	pause, err = c.db.Rewrite(ctx, patience, func() error { return c.checkRoomToScrub(used) })
	if errors.Is(err, duck.ErrBusy) {
		return 0, pgerr.New(pgerr.LockNotAvailable, "could not scrub the catalog, since a transaction stayed open for %v", patience).
			WithHint("pg_stat_activity shows the open transactions. A backup counts as one.")
	}
	return pause, c.copyFailure(err)
}

// copyFailure names the table whose check has failed in a copy of the catalog. Only one that an
// older release built is checked there, since it does not heed duck.Copying.
func (c *Catalog) copyFailure(err error) error {
	if !pgerr.Is(err, pgerr.CheckViolation) {
		return err
	}
	defs := c.Definitions()
	for _, r := range defs.Relations {
		if r.Heap != nil && strings.Contains(err.Error(), fmt.Sprintf(`table "relation_%d"`, r.ID)) {
			return pgerr.New(pgerr.CheckViolation, "cannot copy table %s, since a row of it does not meet a check constraint again", defs.AsTable(Object{Relation: r})).
				WithDetail("The check depends on the time zone, or on chance.").
				WithHint("Drop the constraint and add it again.")
		}
	}
	return err
}

// checkRoomToScrub asks for a checkpoint, which must not fail, and a copy with its log.
func (c *Catalog) checkRoomToScrub(used int64) error {
	if c.space.reserve == nil {
		return nil
	}
	needed := checkpointSize(used, c.logSize()) + 2*(used+c.logSize())
	if spare := c.space.reserve.Space().Spare(); spare < needed {
		return pgerr.New(pgerr.DiskFull, "a scrub needs %s free on the disk of the data folder, which has %s",
			humanize.Bytes(uint64(needed)), humanize.Bytes(uint64(max(spare, 0))))
	}
	return nil
}
