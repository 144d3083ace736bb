package pgcatalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/locks"
)

// Lock is a row of pg_locks. The server's own work has the process id 0.
type Lock struct {
	locks.Claim
	ProcessID int32
	// Blockers is those for whom it waits, and nil if it is granted.
	Blockers []int32
}

func (c *Catalog) locks() []Lock {
	if c.Locks == nil {
		return nil
	}
	return c.Locks()
}

// lockType names a lock as pg_locks does, and as pg_stat_activity names a wait for it.
func (l Lock) lockType() string {
	switch l.Kind {
	case locks.Writer:
		return "writer"
	case locks.Advisory, locks.AdvisoryPair:
		return "advisory"
	case locks.Rows, locks.Sequence:
		return "page"
	}
	return "relation"
}

// mode returns PostgreSQL's mode that keeps out the same others.
func (l Lock) mode() string {
	switch {
	case l.Kind == locks.Rewrite:
		return "ShareUpdateExclusiveLock"
	case l.Exclusive:
		return "ExclusiveLock"
	case l.Kind == locks.Heap:
		return "RowExclusiveLock"
	}
	return "ShareLock"
}

func (c *Catalog) pgLocks() (rows []row) {
	for _, l := range c.locks() {
		r := row{"locktype": l.lockType(), "database": databaseOID, "mode": l.mode(), "granted": l.Blockers == nil, "fastpath": false}
		switch l.Kind {
		case locks.Writer:
		case locks.Advisory:
			r["classid"], r["objid"], r["objsubid"] = uint32(l.First>>32), uint32(l.First), 1
		case locks.AdvisoryPair:
			r["classid"], r["objid"], r["objsubid"] = uint32(l.First), uint32(l.Second), 2
		default:
			r["relation"] = oidOf(catalog.ID(l.First))
		}
		rows = append(rows, r.with(l.ProcessID != 0, "pid", l.ProcessID))
	}
	return rows
}

// waits returns the lock for which each session waits.
func (c *Catalog) waits() map[int32]Lock {
	waits := map[int32]Lock{}
	for _, l := range c.locks() {
		if l.Blockers != nil && l.ProcessID != 0 {
			waits[l.ProcessID] = l
		}
	}
	return waits
}

func (c *Catalog) blockingPIDs(args arguments) string {
	sql, waits := "CASE "+args[0].SQL+" WHEN NULL THEN NULL", c.waits()
	for _, pid := range slices.Sorted(maps.Keys(waits)) {
		sql += fmt.Sprintf(" WHEN %d THEN [%s]", pid, duck.Join(waits[pid].Blockers, func(pid int32) string { return fmt.Sprint(pid) }))
	}
	return sql + " ELSE []::INTEGER[] END"
}
