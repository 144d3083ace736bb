// Package duck is the adapter for DuckDB. It works on DuckDB's C API, because
// database/sql holds a whole result in memory, and hands out results as
// batches that point into the engine's own vectors.
package duck

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Config says how a database is opened.
type Config struct {
	Path        string // empty for a database in memory
	SpillDir    string // where work that outgrows MemoryLimit goes
	MemoryLimit int64  // in bytes; zero for DuckDB's default
	// OnFatal is called when DuckDB has invalidated the database, which then
	// refuses all work until it is opened again.
	OnFatal func(error)
}

// DB is an open database. It is safe for concurrent use.
type DB struct {
	handle  bindings.Database
	onFatal func(error)
	folder  folder
	widths  sync.Map // the number of columns of each table that has been appended to
}

// Open opens or creates a database.
func Open(config Config) (*DB, error) {
	settings := map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"allow_community_extensions":   "false",
		// The cache is keyed by path, and a user's source file can change.
		"enable_external_file_cache": "false",
		"integer_division":           "true",
		// BEGIN fixes what a transaction sees, not its first read.
		"immediate_transaction_mode": "true",
		// On macOS a plain fsync leaves a commit in the drive's cache, where it could
		// be lost while the unlinks that it allowed are kept.
		"fsync_mode":         "FULL",
		"default_null_order": "nulls_last_on_asc_first_on_desc",
		"temp_directory":     config.SpillDir,
	}
	if config.MemoryLimit > 0 {
		settings["memory_limit"] = strconv.FormatInt(config.MemoryLimit, 10) + "B"
	}
	var options bindings.Config
	if bindings.CreateConfig(&options) == bindings.StateError {
		return nil, errors.New("cannot configure DuckDB")
	}
	defer bindings.DestroyConfig(&options)
	for name, value := range settings {
		if bindings.SetConfig(options, name, value) == bindings.StateError {
			return nil, fmt.Errorf("DuckDB refuses %s = %q", name, value)
		}
	}
	db := &DB{onFatal: config.OnFatal}
	var message string
	if bindings.OpenExt(config.Path, &db.handle, options, &message) == bindings.StateError {
		return nil, errors.New(message)
	}
	if err := errors.Join(db.folder.open(config.Path), db.setUp()); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// setUp adds the functions written in Go, and keeps the host's zone and calendar out of every result.
func (db *DB) setUp() error {
	conn, err := db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.registerScalar(); err != nil {
		return err
	}
	return conn.Do("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
}

// Close closes the database. Its connections must be closed first.
func (db *DB) Close() {
	bindings.Close(&db.handle)
	db.folder.close()
}

// Version returns DuckDB's version.
func Version() string { return bindings.LibraryVersion() }
