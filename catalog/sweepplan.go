package catalog

import (
	"context"
	"fmt"
	"time"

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
	files  string
	tables []*Table
}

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
	plan := &Sweep{}
	values := "(NULL::BIGINT, '', 0::BIGINT, '', '', NULL::TIMESTAMPTZ)"
	for _, s := range scopes {
		before := "NULL"
		if !s.QueuedBefore.IsZero() {
			before = duck.Instant(s.QueuedBefore)
		}
		t := s.Table
		values += fmt.Sprintf(", (%d, %s, %d, %s, %s, %s)", t.ID, duck.Quote(t.String()), t.Storage, duck.Quote(s.Root), duck.Quote(t.Path), before)
		plan.tables = append(plan.tables, t)
	}
	queued := fmt.Sprintf(`(
		SELECT data_file_id AS file_number, data_file_id, f.begin_snapshot, f.end_snapshot, q.table_id, s.table_name,
		       s.storage_id, s.root, s.folder || '/' || q.path AS key, f.file_size_bytes, q.commit_id,
		       c.operation_id AS claimed_by
		FROM pga_files_scheduled_for_deletion q
		JOIN (VALUES %s) s(table_id, table_name, storage_id, root, folder, queued_before) USING (table_id)
		JOIN pga_data_file f USING (data_file_id)
		LEFT JOIN %s c USING (data_file_id)
		WHERE s.queued_before IS NULL OR q.schedule_start < s.queued_before)`, values, claimedFiles)
	return plan, tx.stageSweep(ctx, plan, fmt.Sprintf(`
		SELECT *, if(detail IS NULL, '%s', '%s') AS status
		FROM (SELECT *, coalesce('operation ' || claimed_by || ' is deleting it', hold) AS detail FROM (%s))`,
		WouldDelete, Held, tx.withHolds(queued)))
}

func (tx *Tx) stageSweep(ctx context.Context, plan *Sweep, query string) (err error) {
	plan.files, _, err = tx.Stage(ctx, `
		SELECT file_number, data_file_id, begin_snapshot, end_snapshot, table_id, table_name, storage_id, root, key,
		       file_size_bytes, status, detail
		FROM (`+query+")")
	if err == nil && tx.Locked() {
		err = tx.depend(plan.tables...)
	}
	return err
}

// withHolds returns a query that adds the column hold to a relation of files:
// why the file must stay, or NULL. It is the one place that decides so. The
// transaction's own readers do not count, as they end before anything is deleted.
func (tx *Tx) withHolds(files string) string {
	defs, reasons, join := tx.view.defs, "", ""
	if hold := defs.LegalHold(nil); hold != "" {
		reasons = " WHEN true THEN " + duck.Quote(hold)
	}
	for _, t := range defs.Tables {
		if hold := defs.LegalHold(t); hold != "" {
			reasons += fmt.Sprintf(" WHEN f.table_id = %d THEN %s", t.ID, duck.Quote(hold))
		}
	}
	if len(defs.Tags) > 0 {
		join = "ASOF LEFT JOIN " + tx.activeTags() + " g ON f.table_id = g.table_id AND f.begin_snapshot <= g.snapshot_id"
		reasons += ` WHEN g.snapshot_id < f.end_snapshot THEN 'tag "' || g.tag_name || '"'`
	}
	if pin := tx.catalog.pins.oldest(tx.holder); pin != nil {
		readable := fmt.Sprintf("f.commit_id > %d", pin.commit)
		if len(defs.Tags) > 0 {
			// The reader may have begun under a tag that has since run out.
			join += " ASOF LEFT JOIN pga_tag l ON f.table_id = l.table_id AND f.begin_snapshot <= l.snapshot_id"
			readable += " OR l.snapshot_id < f.end_snapshot"
		}
		reasons += fmt.Sprintf(" WHEN %s THEN %s", readable, duck.Quote(pin.holder+" may still read it"))
	}
	return "SELECT f.*, CASE" + reasons + " WHEN false THEN '' END AS hold FROM " + files + " f " + join
}

// RequestSweep writes a plan's files to the journal. From then on no other
// sweep takes them.
func (tx *Tx) RequestSweep(ctx context.Context, kind string, plan *Sweep) error {
	total, err := tx.conn.Int(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE status = '%s'", plan.files, WouldDelete))
	if err != nil || total == 0 {
		return err
	}
	plan.Operation = tx.newOperation()
	err = tx.exec(ctx, `
		INSERT INTO pga_operation VALUES (%[1]d, %[2]s, %[3]s, '%[4]s', %[5]s, NULL, %[6]d, 0, 0, NULL, 0, NULL);
		INSERT INTO pga_operation_file
		SELECT %[1]d, * REPLACE ('%[8]s' AS status), NULL FROM %[7]s WHERE status = '%[9]s' ORDER BY file_number`,
		plan.Operation, duck.Quote(kind), duck.Quote(tx.Author), Requested, duck.Instant(tx.catalog.Now()), total,
		plan.files, Pending, WouldDelete)
	if err != nil {
		return err
	}
	_, err = tx.touchJournalled(ctx, plan.Operation)
	return err
}

// outcomes returns a relation of the plan's files as they stand now.
func (s *Sweep) outcomes() string {
	const columns = "file_number, table_name, root, key, file_size_bytes, status, detail"
	var planned, journalled string
	if s.files != "" {
		planned = fmt.Sprintf("SELECT %s FROM %s", columns, s.files)
	}
	if s.Operation != 0 {
		journalled = fmt.Sprintf("SELECT %s FROM %s.pga_operation_file WHERE operation_id = %d", columns, SchemaName, s.Operation)
	}
	if planned != "" && journalled != "" {
		planned += fmt.Sprintf(" WHERE status <> '%s' UNION ALL ", WouldDelete)
	}
	return "(" + planned + journalled + ")"
}

// Rows returns a query for the rows of the deleting functions.
func (s *Sweep) Rows() string {
	return fmt.Sprintf(`
		SELECT nullif(%d, 0)::BIGINT, table_name, root || '/' || key, file_size_bytes, status, detail
		FROM %s ORDER BY file_number`, s.Operation, s.outcomes())
}

// Outcome sums up the files of one table that share a status.
type Outcome struct {
	Table  string
	Status Status
	Tally
	// Detail is why they are held, or the error of one of those that failed.
	Detail string
}

// Outcomes sums up a sweep as it stands now.
func (tx *Tx) Outcomes(ctx context.Context, s *Sweep) ([]Outcome, error) {
	return duck.Collect(ctx, tx.conn, fmt.Sprintf(`
		SELECT table_name, status, count(*), sum(file_size_bytes), min(detail)
		FROM %s GROUP BY table_name, status, if(status = '%s', detail, NULL) ORDER BY ALL`, s.outcomes(), Held),
		func(r duck.Row) Outcome {
			return Outcome{r.Text(0), Status(r.Text(1)), Tally{r.Int(2), r.Int(3)}, r.Text(4)}
		})
}
