package translate

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgerr"
)

// locking checks FOR UPDATE and FOR SHARE. They lock nothing, which is tolerable
// only for heap tables: there, the second of two writers of a row fails.
func (w *walker) locking(clauses []*pg.Node, grouped bool) {
	for _, node := range clauses {
		c := node.GetLockingClause()
		w.refuse(c.WaitPolicy != pg.LockWaitPolicy_LockWaitBlock, nowhere, "NOWAIT or SKIP LOCKED")
		w.refuse(grouped, nowhere, "FOR UPDATE or FOR SHARE with DISTINCT, grouping or window functions")
		locked := w.scope.sources
		if len(c.LockedRels) > 0 {
			locked = nil
		}
		for _, named := range c.LockedRels {
			r := named.GetRangeVar()
			i := slices.IndexFunc(w.scope.sources, func(s *source) bool { return s.name == r.Relname })
			if i < 0 {
				w.failf(r.Location, pgerr.UndefinedTable, "relation %q in locking clause not found in FROM clause", r.Relname)
			}
			locked = append(locked, w.scope.sources[i])
		}
		for _, s := range locked {
			// The source without a name stands for a join, whose parts follow it.
			join := s.name == "" && slices.ContainsFunc(locked, func(s *source) bool { return s.qualified })
			w.refuse(s.hold == nil && !join, nowhere, "FOR UPDATE or FOR SHARE on anything but a heap table")
			if s.hold != nil && !w.Describing {
				if err := s.hold(); err != nil {
					fail(err)
				}
			}
		}
	}
}
