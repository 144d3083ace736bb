package catalog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog/internal/pga"
	"github.com/dredge/dredge/duck"
)

// Status is what became, or would become, of a file in a sweep.
type Status string

// The statuses.
const (
	WouldDelete  Status = "would_delete"
	Pending      Status = "pending"
	Gone         Status = "deleted"
	Missing      Status = "missing"
	Held         Status = "held"
	Failed       Status = "failed"
	Unrecognized Status = "unrecognized"
)

// Counts reports whether a file with this status is in a call's count.
func (s Status) Counts() bool { return s == WouldDelete || s == Pending || s == Gone || s == Missing }

// Sweep is a plan to delete files. Making it changes nothing. To be requested,
// it must be made under the writer lock.
type Sweep struct {
	// Operation is zero until the plan is requested, and after if it has no work.
	Operation OperationID

	// files has the columns of pga_operation_file from file_number to detail.
	files string
	// before is the part that was swept before this one, if there is one.
	before *Sweep
	// last is the highest number of a queued file in the plan, if others come after it.
	last int64
}

// More reports whether queued files are left for a part that follows this one.
func (s *Sweep) More() bool { return s.last != 0 }

// Follow makes the plan the next part of a sweep, so that it reports on both.
func (s *Sweep) Follow(before *Sweep) { s.before = before }

// SweepScope is a table whose queued files a sweep is to delete.
type SweepScope struct {
	Table *Table
	// Root is the URI of the table's storage.
	Root string
	// QueuedBefore leaves out the files queued at or after it, unless it is zero.
	QueuedBefore time.Time
}

// PlanSweep plans a sweep of the queue.
func (tx *Tx) PlanSweep(ctx context.Context, scopes []SweepScope) (*Sweep, error) {
	return tx.PlanSweepPart(ctx, scopes, nil, 0)
}

// PlanSweepPart is PlanSweep for the files that come after those of a part, which may
// be nil, and no more of them than a limit, unless that is zero.
func (tx *Tx) PlanSweepPart(ctx context.Context, scopes []SweepScope, after *Sweep, limit int) (*Sweep, error) {
	plan := &Sweep{}
	var from int64
	if after != nil {
		from = after.last + 1
	}
	var first string
	if limit > 0 {
		first = fmt.Sprintf("ORDER BY data_file_id LIMIT %d", limit)
	}
	values := "(NULL::BIGINT, '', 0::BIGINT, '', '', NULL::TIMESTAMPTZ)"
	for _, s := range scopes {
		before := "NULL"
		if !s.QueuedBefore.IsZero() {
			before = duck.Instant(s.QueuedBefore)
		}
		t := s.Table
		values += fmt.Sprintf(", (%d, %s, %d, %s, %s, %s)", t.ID, duck.Quote(t.String()), t.Storage, duck.Quote(s.Root), duck.Quote(t.Path), before)
	}
	queued := fmt.Sprintf(`(
		SELECT data_file_id AS file_number, data_file_id, f.begin_snapshot, f.end_snapshot, q.table_id, s.table_name,
		       s.storage_id, s.root, s.folder || '/' || q.path AS key, f.file_size_bytes, q.commit_id,
		       c.operation_id AS claimed_by
		FROM pga_files_scheduled_for_deletion q
		JOIN (VALUES %s) s(table_id, table_name, storage_id, root, folder, queued_before) USING (table_id)
		JOIN pga_data_file f USING (data_file_id)
		LEFT JOIN %s c USING (data_file_id)
		WHERE data_file_id >= %d AND (s.queued_before IS NULL OR q.schedule_start < s.queued_before) %s)`,
		values, tx.claimedFiles(), from, first)
	withHolds, err := tx.withHolds(ctx, queued)
	if err != nil {
		return nil, err
	}
	err = tx.stageSweep(ctx, plan, fmt.Sprintf(`
		SELECT *, if(detail IS NULL, '%s', '%s') AS status
		FROM (SELECT *, coalesce('operation ' || claimed_by || ' is deleting it', hold) AS detail FROM (%s))`,
		WouldDelete, Held, withHolds))
	if err == nil && limit > 0 {
		plan.last, err = tx.conn.Int(ctx, fmt.Sprintf("SELECT max(file_number) FROM %s HAVING count(*) = %d", plan.files, limit))
	}
	return plan, err
}

func (tx *Tx) stageSweep(ctx context.Context, plan *Sweep, query string) (err error) {
	plan.files, _, err = tx.stage(ctx, `
		SELECT file_number, data_file_id, begin_snapshot, end_snapshot, table_id, table_name, storage_id, root, key,
		       file_size_bytes, status, detail
		FROM (`+query+")")
	return err
}

// RequestSweep writes a plan's files to the journal. From then on no other
// sweep takes them.
func (tx *Tx) RequestSweep(ctx context.Context, kind string, plan *Sweep) error {
	if err := tx.takeUpAbandoned(ctx); err != nil {
		return err
	}
	total, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE status = '%s'", plan.files, WouldDelete))
	if err != nil || total == 0 {
		return err
	}
	plan.Operation = tx.newOperation()
	tx.write.sweeps = append(tx.write.sweeps, plan.Operation)
	err = insert(ctx, tx, pga.Operation{
		ID: int64(plan.Operation), Kind: kind, Role: tx.Author, State: string(Requested), Requested: tx.Now(), FilesTotal: total,
	})
	if err != nil {
		return err
	}
	return tx.exec(ctx, `
		INSERT INTO pga_operation_file BY NAME
		SELECT %d AS operation_id, * REPLACE ('%s' AS status) FROM %s WHERE status = '%s' ORDER BY file_number`,
		plan.Operation, Pending, plan.files, WouldDelete)
}

// outcomes returns a relation of the files of the plan and of the parts before it, as they stand now.
func (s *Sweep) outcomes() string {
	var queries []string
	for part, age := s, 0; part != nil; part, age = part.before, age+1 {
		columns := fmt.Sprintf("%d AS age, nullif(%d, 0)::BIGINT AS operation_id, file_number, table_id, table_name, root, key, file_size_bytes, status, detail",
			age, part.Operation)
		if part.Operation == 0 {
			queries = append(queries, fmt.Sprintf("SELECT %s FROM %s", columns, part.files))
			continue
		}
		queries = append(queries, fmt.Sprintf("SELECT %s FROM %s.pga_operation_file j WHERE j.operation_id = %d", columns, SchemaName, part.Operation))
		if part.files != "" {
			queries = append(queries, fmt.Sprintf("SELECT %s FROM %s WHERE status <> '%s'", columns, part.files, WouldDelete))
		}
	}
	return "(" + strings.Join(queries, " UNION ALL ") + ")"
}

// Rows returns a query for the rows of the deleting functions.
func (s *Sweep) Rows() string {
	return fmt.Sprintf(`
		SELECT operation_id, table_name, root || '/' || key, file_size_bytes, status, detail
		FROM %s ORDER BY age DESC, file_number`, s.outcomes())
}

// Outcome sums up the files of one table that share a status.
type Outcome struct {
	Table  string
	Status Status
	Tally
	// Detail is why they are held, or the error of one of those that failed.
	Detail string
	// TableID is zero for a table that never committed.
	TableID ID
}

// Planned sums up one part of a sweep as it was planned.
func (tx *Tx) Planned(ctx context.Context, s *Sweep) ([]Outcome, error) {
	return tx.Outcomes(ctx, &Sweep{files: s.files})
}

// Outcomes sums up a sweep as it stands now.
func (tx *Tx) Outcomes(ctx context.Context, s *Sweep) ([]Outcome, error) {
	return duck.Collect(ctx, tx.conn, fmt.Sprintf(`
		SELECT table_name, status, count(*), sum(file_size_bytes), min(detail), table_id
		FROM %s GROUP BY table_name, table_id, status, if(status = '%s', detail, NULL) ORDER BY ALL`, s.outcomes(), Held),
		func(r duck.Row) Outcome {
			return Outcome{r.Text(0), Status(r.Text(1)), Tally{r.Int(2), r.Int(3)}, r.Text(4), ID(r.Int(5))}
		})
}
