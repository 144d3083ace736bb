package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

const rowsPerFile = 100

// standardLake is one table, events, of 8 columns. Each of its files has 100 rows
// and was loaded by a snapshot of its own, a second after the one before. A tenth
// as many old orphans lie among them.
//
// The files are copies of one real file. Their bounds in the catalog step with the
// file's number, as those of real loads would, and so do not describe their content.
type standardLake struct {
	files       int
	dir, folder string // the data folder, and the table's
	incoming    string // a folder outside the lake, for files to load
	// The catalog and the data file that the first load left.
	catalog, parquet []byte
	firstLoad        int64
	began            time.Time

	// catalogs has a copy of the catalog for each history that has been made.
	catalogs     map[history]string
	filesChanged bool
}

// The statements that make a table like events, and load it with the 100 rows from an id on.
const (
	createEvents = `CREATE TABLE %s (id bigint, at timestamptz, day date, account integer, kind text,
		amount numeric(12,2), score double precision, paid boolean) USING parquet`
	loadEvents = `INSERT INTO %s
		SELECT n + %d, timestamptz '2025-01-01' + n * interval '1 second', date '2025-01-01', n, 'kind ' || n, n / 4.0, n * 0.5, n < 50
		FROM generate_series(0, 99) n`
)

// history is what has happened to the lake besides its loads.
type history int

const (
	// halfRemoved is a lake whose middle snapshot removed the older half of the files.
	halfRemoved history = iota
	// onlyLoads is a lake whose files are all current.
	onlyLoads
)

func newStandardLake(t testing.TB, files int) *standardLake {
	t.Helper()
	seed := testlake.New(t)
	l := &standardLake{files: files, dir: seed.Dir, began: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)}
	l.incoming, l.catalogs, l.filesChanged = filepath.Join(seed.Root, "incoming"), map[history]string{}, true
	seed.SetClock(l.began)
	c := seed.Start().Connect()
	c.Do(createEvents, "events")
	c.Do(loadEvents, "events", 0)
	l.firstLoad = c.Int("SELECT max(snapshot_id) FROM pga_snapshot")
	seed.Stop()

	var err error
	file := seed.Files()[0]
	l.folder = filepath.Dir(file)
	l.parquet, err = os.ReadFile(file)
	testlake.Must(t, err)
	l.catalog, err = os.ReadFile(filepath.Join(l.dir, lake.CatalogFile))
	testlake.Must(t, errors.Join(err, os.Remove(file)))
	return l
}

func (l *standardLake) half() int { return l.files / 2 }

// snapshot returns the snapshot that loaded a file. Files count from 0.
func (l *standardLake) snapshot(file int) int64 { return l.firstLoad + int64(file) }

// loadedAt returns, as SQL, when a file was loaded.
func (l *standardLake) loadedAt(file int) string {
	return duck.Quote(l.began.Add(time.Duration(file) * time.Second).Format(time.RFC3339))
}

// fileName is a format for Go and DuckDB alike. It takes a hash of the file's
// number, so that names are as scattered as real ones, and the number.
const fileName = "dredge-%08x" + nameMiddle + "%012x.parquet"

// nameMiddle is in no name that the server makes.
const nameMiddle = "-0000-4000-8000-"

const scatter = 2654435761

// path returns where a file is. The numbers after the last file's are orphans.
func (l *standardLake) path(file int) string {
	return filepath.Join(l.folder, fmt.Sprintf(fileName, uint32(file*scatter), file))
}

// restoreFiles removes the files that a workload added, and writes those that are
// missing.
func (l *standardLake) restoreFiles(t testing.TB) {
	t.Helper()
	testlake.Must(t, os.MkdirAll(l.folder, 0o700))
	entries, err := os.ReadDir(l.folder)
	testlake.Must(t, err)
	for _, entry := range entries {
		if !strings.Contains(entry.Name(), nameMiddle) {
			testlake.Must(t, os.Remove(filepath.Join(l.folder, entry.Name())))
		}
	}
	testlake.Must(t, inParallel(2, l.files+l.files/10, func(file int) error {
		path := l.path(file)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.WriteFile(path, l.parquet, 0o600); err != nil || file < l.files {
			return err
		}
		return os.Chtimes(path, l.began, l.began)
	}))
	syncDisk(t)
}

// restore puts the lake back as some history left it. No server may be running.
func (l *standardLake) restore(t testing.TB, h history) {
	t.Helper()
	if l.catalogs[h] == "" {
		l.catalogs[h] = fmt.Sprintf("%s-%d.duckdb", l.dir, h)
		l.makeCatalog(t, l.catalogs[h], h)
	}
	content, err := os.ReadFile(l.catalogs[h])
	path := filepath.Join(l.dir, lake.CatalogFile)
	testlake.Must(t, errors.Join(err, os.RemoveAll(path+".wal"), os.WriteFile(path, content, 0o600)))
	// Or else the server would notice that the last workload's commits are lost.
	testlake.Must(t, os.RemoveAll(filepath.Join(l.dir, "last-commit")))
	if l.filesChanged {
		l.restoreFiles(t)
	}
	l.filesChanged = false
	syncDisk(t)
}

// syncDisk comes before timing, because a file that is not yet on disk is many
// times quicker to delete.
func syncDisk(t testing.TB) {
	if _, timing := t.(*testing.B); timing {
		syscall.Sync()
	}
}

// makeCatalog writes the catalog that as many commits would have left.
func (l *standardLake) makeCatalog(t testing.TB, path string, h history) {
	t.Helper()
	testlake.Must(t, os.WriteFile(path, l.catalog, 0o600))
	db, err := duck.Open(duck.Config{Path: path})
	testlake.Must(t, err)
	defer db.Close()
	conn, err := db.Connect()
	testlake.Must(t, err)
	defer conn.Close()
	removed := 0
	if h == halfRemoved {
		removed = l.half()
	}
	_, err = conn.Exec(context.Background(), fmt.Sprintf(multiplyLoad,
		l.files, removed, l.firstLoad, rowsPerFile, duck.Quote(fileName), scatter))
	testlake.Must(t, err)
}

// multiplyLoad repeats the catalog rows of the first load. Its arguments are the
// number of files, how many of them are removed, the first load's snapshot, the
// rows in a file, fileName and scatter.
const multiplyLoad = `
	SET schema = 'axe_catalog';
	BEGIN;
	CREATE TEMP TABLE loads AS SELECT range AS n FROM range(1, %[1]d);
	CREATE TEMP MACRO named(n) AS printf(%[5]s, n::BIGINT * %[6]d %% 4294967296, n);
	CREATE TEMP MACRO stepped(bound, type, n) AS CASE type
		WHEN 'int64' THEN (bound::BIGINT + n * %[4]d)::TEXT
		WHEN 'int32' THEN (bound::BIGINT + n)::TEXT
		WHEN 'float64' THEN (bound::DOUBLE + n)::TEXT
		WHEN 'decimal(12,2)' THEN (bound::DECIMAL(12,2) + n)::TEXT
		WHEN 'date' THEN (bound::DATE + (n // 864)::INTEGER)::TEXT
		WHEN 'timestamptz' THEN (bound::TIMESTAMP + to_seconds(n * %[4]d))::TEXT || '+00'
		WHEN 'varchar' THEN printf('%%08d ', n) || bound
		ELSE bound END;

	INSERT INTO pga_snapshot
	SELECT s.* REPLACE (snapshot_id + n AS snapshot_id, snapshot_time + to_seconds(n) AS snapshot_time, next_file_id + n AS next_file_id)
	FROM pga_snapshot s, loads WHERE snapshot_id = %[3]d ORDER BY n;
	INSERT INTO pga_snapshot_changes
	SELECT c.* REPLACE (snapshot_id + n AS snapshot_id) FROM pga_snapshot_changes c, loads WHERE snapshot_id = %[3]d ORDER BY n;
	INSERT INTO pga_table_version
	SELECT v.* REPLACE (snapshot_id + n AS snapshot_id, (n = %[2]d)::BIGINT AS rewrites,
		record_count * (n + 1 - if(n < %[2]d, 0, %[2]d)) AS record_count)
	FROM pga_table_version v, loads WHERE snapshot_id = %[3]d ORDER BY n;

	UPDATE pga_data_file SET path = named(0), end_snapshot = if(%[2]d > 0, %[3]d + %[2]d, NULL);
	INSERT INTO pga_data_file
	SELECT f.* REPLACE (
		data_file_id + n AS data_file_id, begin_snapshot + n AS begin_snapshot, if(n < %[2]d, end_snapshot, NULL) AS end_snapshot,
		file_order + n AS file_order, named(n) AS path, n * %[4]d AS row_id_start, origin_snapshot + n AS origin_snapshot)
	FROM pga_data_file f, loads ORDER BY n;
	INSERT INTO pga_file_column_statistics
	SELECT s.* REPLACE (
		data_file_id + n AS data_file_id,
		stepped(min_value, column_type, n) AS min_value, stepped(max_value, column_type, n) AS max_value)
	FROM pga_file_column_statistics s JOIN pga_column USING (column_id), loads ORDER BY n, s.column_id;

	DELETE FROM pga_commit WHERE commit_id < (SELECT max(commit_id) FROM pga_commit);
	UPDATE pga_commit SET commit_id = commit_id + %[1]d - 1, next_snapshot_id = next_snapshot_id + %[1]d - 1,
		next_file_id = next_file_id + %[1]d - 1, snapshot_time = snapshot_time + to_seconds(%[1]d - 1);
	UPDATE pga_table_stats SET record_count = record_count * (%[1]d - %[2]d), next_row_id = next_row_id * %[1]d,
		file_size_bytes = file_size_bytes * (%[1]d - %[2]d);
	UPDATE pga_table_column_stats t SET value_count = t.value_count * (%[1]d - %[2]d),
		min_value = stepped(t.min_value, column_type, %[2]d), max_value = stepped(t.max_value, column_type, %[1]d - 1)
	FROM pga_column c WHERE t.column_id = c.column_id;
	COMMIT;
	CHECKPOINT`

// inParallel calls do for each number below count, on some goroutines.
func inParallel(goroutines, count int, do func(int) error) error {
	var group errgroup.Group
	for first := range goroutines {
		group.Go(func() error {
			for i := first; i < count; i += goroutines {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
