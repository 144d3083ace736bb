package model

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	datalake "github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/tests/testlake"
)

var catalogFiles = []string{datalake.CatalogFile, datalake.CatalogFile + ".wal"}

// memory is what an open catalog says of its last commit.
type memory struct {
	Commit      catalog.CommitID
	Snapshot    catalog.SnapshotID
	NewestFile  catalog.FileID
	Definitions *catalog.Definitions
	Files       map[catalog.ID][]catalog.File
	Rows        map[catalog.ID]int64
}

// reopened is the catalog's files at some moment, and what an open of them gave.
type reopened struct {
	contents [][]byte
	memory
}

func (m *machine) memoryOf(c *catalog.Catalog) memory {
	ctx := m.r.Context()
	tx, err := c.NewTx("the model")
	testlake.Must(m, err)
	defer tx.Close()
	defs, err := tx.View(ctx)
	testlake.Must(m, err)
	found := memory{c.LastCommit(), tx.LastSnapshot(), tx.NewestFile(), defs, map[catalog.ID][]catalog.File{}, map[catalog.ID]int64{}}
	for _, t := range defs.Tables {
		files, err := tx.Files(ctx, t, catalog.Current, filter.Condition{})
		testlake.Must(m, err)
		found.Files[t.ID] = append([]catalog.File{}, files...)
		found.Rows[t.ID], err = tx.RowCount(ctx, t, catalog.Current)
		testlake.Must(m, err)
	}
	return found
}

func (m *machine) readCatalog() (contents [][]byte) {
	for _, name := range catalogFiles {
		content, err := os.ReadFile(filepath.Join(m.server.Dir, name))
		if !errors.Is(err, fs.ErrNotExist) {
			testlake.Must(m, err)
		}
		contents = append(contents, content)
	}
	return contents
}

// checkReopened compares the server's memory with an open of a copy of its catalog,
// as a crash would leave it. Files with the same bytes as last time are not opened again.
func (m *machine) checkReopened() {
	// The server may be folding the log into the file, so they are read until they stand still.
	changed := false
	for {
		contents := m.readCatalog()
		if slices.EqualFunc(contents, m.reopened.contents, bytes.Equal) {
			break
		}
		m.reopened.contents, changed = contents, true
	}
	if changed {
		m.reopened.memory = m.open(m.reopened.contents)
	}
	got, want := reflect.ValueOf(m.memoryOf(m.server.Server.Lake.Catalog)), reflect.ValueOf(m.reopened.memory)
	for i := range got.NumField() {
		if a, b := got.Field(i).Interface(), want.Field(i).Interface(); !reflect.DeepEqual(a, b) {
			m.Fatalf("%s differs\n in memory %+v\nreopened %+v", got.Type().Field(i).Name, a, b)
		}
	}
}

func (m *machine) open(contents [][]byte) memory {
	dir := filepath.Join(m.server.Root, "reopened")
	testlake.Must(m, os.Mkdir(dir, 0o700))
	defer func() { testlake.Must(m, os.RemoveAll(dir)) }()
	for i, name := range catalogFiles {
		if len(contents[i]) > 0 {
			testlake.Must(m, os.WriteFile(filepath.Join(dir, name), contents[i], 0o600))
		}
	}
	c, err := catalog.Open(m.r.Context(), catalog.Config{Engine: duck.Config{Path: filepath.Join(dir, catalogFiles[0]), SpillDir: dir}, Now: m.server.Now})
	testlake.Must(m, err)
	defer c.Close()
	conn, err := c.Connect()
	testlake.Must(m, err)
	defer conn.Close()
	testlake.Must(m, conn.Do("PRAGMA disable_checkpoint_on_shutdown")) // the copy is thrown away
	return m.memoryOf(c)
}
