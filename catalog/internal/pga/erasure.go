package pga

import "time"

// Erasure is what an erasure did to one table, and how far its copies are gone.
type Erasure struct {
	ID        int64     `pga:"erasure_id"`
	Reference string    `pga:"reference,null"`
	Table     int64     `pga:"table_id"`
	TableName string    `pga:"table_name"`
	Column    string    `pga:"column_name,null"`
	Rows      int64     `pga:"rows_erased"`
	Role      string    `pga:"role_name"`
	Requested time.Time `pga:"requested_at"`
	// Deferred says that a legal hold has kept it from changing the table.
	Deferred bool  `pga:"deferred"`
	Commit   int64 `pga:"commit_id"`
	// Snapshot is the first version of a lake table without the rows. The place of its
	// files is kept too, since orphans there can outlast a dropped table.
	Snapshot int64  `pga:"snapshot_id,null"`
	Storage  int64  `pga:"storage_id,null"`
	Folder   string `pga:"folder,null"`
	// Cleared is when no file and no row of the catalog was seen to hold them any more.
	Cleared   time.Time `pga:"cleared_at,null"`
	Scrubbed  time.Time `pga:"scrubbed_at,null"`
	Completed time.Time `pga:"completed_at,null"`
	// Obstacle is what the last look outside the catalog found.
	Obstacle string `pga:"obstacle,null"`
}

func (Erasure) table() string { return "pga_erasure" }

// ErasureCopy is a materialized view that may have copied an erasure's rows.
type ErasureCopy struct {
	Erasure   int64  `pga:"erasure_id"`
	Table     int64  `pga:"table_id"`
	TableName string `pga:"table_name"`
	Storage   int64  `pga:"storage_id"`
	Folder    string `pga:"folder"`
	// Refreshed is the first version that is free of them, or zero while there is none.
	Refreshed int64 `pga:"snapshot_id,null"`
}

func (ErasureCopy) table() string { return "pga_erasure_copy" }
