package pga

import "time"

// Commit is the counters as a commit left them. Only the newest row matters.
type Commit struct {
	ID            int64     `pga:"commit_id"`
	Definitions   int64     `pga:"definitions_id"`
	NextSnapshot  int64     `pga:"next_snapshot_id"`
	NextID        int64     `pga:"next_catalog_id"`
	NextFile      int64     `pga:"next_file_id"`
	NextOperation int64     `pga:"next_operation_id"`
	SnapshotTime  time.Time `pga:"snapshot_time"`
}

func (Commit) table() string { return "pga_commit" }

// Snapshot is a committed transaction that changed the lake.
type Snapshot struct {
	ID          int64     `pga:"snapshot_id"`
	Time        time.Time `pga:"snapshot_time"`
	Definitions int64     `pga:"schema_version"`
	NextID      int64     `pga:"next_catalog_id"`
	NextFile    int64     `pga:"next_file_id"`
	Visible     bool      `pga:"is_visible"`
	ExpiredAt   time.Time `pga:"expired_at,null"`
	ExpiredBy   int64     `pga:"expired_by,null"`
}

func (Snapshot) table() string { return "pga_snapshot" }

// SnapshotChanges is what a snapshot did, and who made it.
type SnapshotChanges struct {
	Snapshot int64  `pga:"snapshot_id"`
	Changes  string `pga:"changes_made"`
	Author   string `pga:"author"`
}

func (SnapshotChanges) table() string { return "pga_snapshot_changes" }

// Version is a snapshot that changed a table.
type Version struct {
	Table     int64     `pga:"table_id"`
	Snapshot  int64     `pga:"snapshot_id"`
	Rewrites  int64     `pga:"rewrites"`
	ExpiredAt time.Time `pga:"expired_at,null"`
	ExpiredBy int64     `pga:"expired_by,null"`
	Rows      int64     `pga:"record_count"`
}

func (Version) table() string { return "pga_table_version" }

// Operation is a run of a retention function.
type Operation struct {
	ID         int64     `pga:"operation_id"`
	Kind       string    `pga:"kind"`
	Role       string    `pga:"role_name"`
	State      string    `pga:"state"`
	Requested  time.Time `pga:"requested_at"`
	Completed  time.Time `pga:"completed_at,null"`
	FilesTotal int64     `pga:"files_total"`
	FilesDone  int64     `pga:"files_done"`
	BytesDone  int64     `pga:"bytes_done"`
	Error      string    `pga:"error,null"`
	Tables     int64     `pga:"table_count"`
	UndoneBy   int64     `pga:"undone_by,null"`
}

func (Operation) table() string { return "pga_operation" }

// OperationTable is what an expiry did to one table.
type OperationTable struct {
	Operation       int64 `pga:"operation_id"`
	Table           int64 `pga:"table_id"`
	Snapshot        int64 `pga:"snapshot_id,null"`
	VersionsExpired int64 `pga:"versions_expired"`
	RowsRemoved     int64 `pga:"rows_removed"`
}

func (OperationTable) table() string { return "pga_operation_table" }

// OperationDetail is what an operation was asked to do to a table, or a warning about it.
type OperationDetail struct {
	Operation   int64  `pga:"operation_id"`
	Table       int64  `pga:"table_id,null"`
	TableName   string `pga:"table_name,null"`
	Arguments   string `pga:"arguments,null"`
	RowsRemoved int64  `pga:"rows_removed"`
	Warning     string `pga:"warning,null"`
}

func (OperationDetail) table() string { return "pga_operation_detail" }

// Schedule is when the scheduler last ran for a table.
type Schedule struct {
	Table   int64     `pga:"table_id"`
	LastRun time.Time `pga:"last_run"`
	Outcome string    `pga:"last_outcome,null"`
}

func (Schedule) table() string { return "pga_schedule" }
