// Package duck is the adapter for DuckDB. It works on DuckDB's C API, because
// database/sql holds a whole result in memory, and hands out results as
// batches that point into the engine's own vectors.
package duck

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Config says how a database is opened.
type Config struct {
	Path        string // empty for a database in memory
	SpillDir    string // where work that outgrows MemoryLimit goes
	MemoryLimit int64  // in bytes, for queries, and about half as much again for tables; zero for a share of the machine's
	// OnFatal is called when DuckDB has invalidated the database, which then
	// refuses all work until it is opened again.
	OnFatal func(error)
}

// DB is an open database. It is safe for concurrent use.
type DB struct {
	handle  bindings.Database
	config  Config
	onFatal func(error)
	folder  folder
	widths  sync.Map // the number of columns of each table that has been appended to

	limits limits
	apart  apart
	guard  guard
	kept   atomic.Int64 // of limits.kept

	gate gate
	// rewriting is full while Rewrite runs.
	rewriting chan struct{}
}

// Open opens or creates a database.
func Open(config Config) (*DB, error) {
	settings := map[string]string{"temp_directory": config.SpillDir}
	if config.MemoryLimit > 0 {
		settings["memory_limit"] = inBytes(limitsOf(config.MemoryLimit).own)
	}
	db, err := openInstance(config.Path, settings)
	if err != nil {
		return nil, err
	}
	db.onFatal, db.apart.spillDir = config.OnFatal, config.SpillDir
	db.config, db.rewriting = config, make(chan struct{}, 1)
	err = errors.Join(db.folder.open(config.Path), db.setUp(config.MemoryLimit), db.guard.open(db))
	if err == nil && config.Path != "" {
		err = removeDraft(config.Path)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func inBytes(size int64) string { return strconv.FormatInt(size, 10) + "B" }

func openInstance(path string, more map[string]string) (*DB, error) {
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
	}
	maps.Copy(settings, more)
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
	db := &DB{}
	var message string
	if bindings.OpenExt(path, &db.handle, options, &message) == bindings.StateError {
		return nil, errors.New(message)
	}
	return db, nil
}

// setUp shares out the memory, adds the functions written in Go, and keeps the host's zone
// and calendar out of every result.
func (db *DB) setUp(memory int64) error {
	conn, err := db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if memory <= 0 {
		if memory, err = conn.shareDefault(); err != nil {
			return err
		}
	}
	db.limits = limitsOf(memory)
	if err := errors.Join(conn.registerScalar(), conn.registerSizes(), conn.registerLarge(), conn.registerKept(), conn.registerHooks()); err != nil {
		return err
	}
	return conn.Do("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
}

// Close closes the database. Its connections must be closed first.
func (db *DB) Close() {
	db.guard.close()
	if db.apart.db != nil {
		db.apart.db.Close()
	}
	bindings.Close(&db.handle)
	db.folder.close()
}

// Version returns DuckDB's version.
func Version() string { return bindings.LibraryVersion() }
