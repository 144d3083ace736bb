// Package catalog keeps the pga_* tables in DuckDB, and holds every statement
// that touches them.
//
// All work goes through a Tx. A Tx reads from a view, which pins the files that
// it can see. Its writes to lake tables are values until it commits, and the
// catalog's rows change only under the one writer lock. Whatever is small and
// changes rarely (names, columns, roles, options) is also held in memory, as
// Definitions. Whatever grows with the lake (files, versions, statistics) stays
// in DuckDB, and is worked on in sets, never row by row.
package catalog

import "github.com/dredge/dredge/catalog/internal/pga"

// The ids of things in the catalog. None is ever reused.
type (
	// ID identifies a storage, folder, schema, table, column, layout, relation or role.
	ID int64
	// SnapshotID identifies a committed transaction that changed the lake.
	SnapshotID int64
	// FileID identifies a data file.
	FileID int64
	// OperationID identifies a run of a retention function.
	OperationID int64
	// CommitID counts the commits to the catalog, with or without a snapshot.
	CommitID int64
)

// Current stands for the newest snapshot that a transaction sees, its own included.
const Current SnapshotID = 1<<63 - 1

// SchemaName is the schema that holds the pga_* tables.
const SchemaName = pga.Schema
