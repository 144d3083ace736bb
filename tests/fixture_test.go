package tests

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/tests/testlake"
)

// testdata/formats holds a data folder of each format version, as the build of its
// day left it. None is ever made again: every later build must open them all.
func TestEveryFormatOpens(t *testing.T) {
	t.Parallel()
	for version := 1; version <= catalog.FormatVersion; version++ {
		path := fmt.Sprintf("testdata/formats/%d.zip", version)
		if _, err := os.Stat(path); err != nil && *rewrite && version == catalog.FormatVersion {
			makeFixture(t, path)
		}
		archive, err := zip.OpenReader(path)
		testlake.Must(t, err)
		l := testlake.New(t)
		testlake.Must(t, errors.Join(os.CopyFS(l.Dir, archive), archive.Close()))
		l.SetClock(fixtureTime.Add(time.Hour))
		c := l.Start().Connect()

		wantSound(c)
		c.Want("2|b|9.50|7\n3|b|NULL|7\n4|c|1.00|8", "TABLE sales.orders ORDER BY id")
		c.Want("1|a|2.50\n2|b|9.50\n3|b|NULL", "SELECT * FROM metastore.table_at('sales.orders', tag => 'before') ORDER BY id")
		c.Want("2|second", "INSERT INTO notes (note) VALUES ('second') RETURNING *")
		c.Fails("23505", "INSERT INTO notes (note) VALUES ('first')")
		l.ConnectAs("reader").Want("10.50", "TABLE total")
		c.Want("retain_last|3", "SELECT name, value FROM metastore.options")
		c.Want("public.shared", "SELECT table_name FROM metastore.unpublish_iceberg('shared')")
		c.Want("1", "SELECT rows_removed FROM metastore.expire_snapshot('[4]')")
		c.Do("SELECT metastore.drop_tag('before'), metastore.delete_expired_files()")
		c.Want("2\n4", "SELECT id FROM sales.orders ORDER BY id")
		wantSound(c)
	}
}

var fixtureTime = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func makeFixture(t *testing.T, path string) {
	t.Helper()
	l := testlake.New(t)
	l.SetClock(fixtureTime)
	c := l.Start().Connect()
	for _, sql := range []string{
		"CREATE SCHEMA sales",
		"CREATE TABLE sales.orders (id int NOT NULL, region varchar(5), price numeric(6,2)) USING parquet WITH (partition_by = 'region')",
		"INSERT INTO sales.orders VALUES (1, 'a', 2.5), (2, 'b', 9.5)",
		"INSERT INTO sales.orders VALUES (3, 'b', NULL)",
		"SELECT metastore.merge_adjacent_files()",
		"SELECT metastore.create_tag('before'), metastore.set_option('retain_last', 3)",
		"ALTER TABLE sales.orders ADD shop int DEFAULT 7, ALTER id TYPE bigint; ALTER TABLE sales.orders RENAME price TO amount",
		"INSERT INTO sales.orders VALUES (4, 'c', 1, 8); DELETE FROM sales.orders WHERE id = 1",
		"SELECT metastore.expire_history(retain_last => 1)",
		"CREATE TABLE shared USING parquet AS SELECT 1 AS n; SELECT metastore.publish_iceberg('shared')",
		"CREATE TABLE notes (id serial PRIMARY KEY, note text UNIQUE); INSERT INTO notes (note) VALUES ('first')",
		"CREATE VIEW total AS SELECT sum(amount) FROM sales.orders",
		"CREATE USER reader PASSWORD '" + testlake.Password + "'; GRANT SELECT ON total TO reader",
	} {
		c.Do(sql)
	}
	l.Stop()
	testlake.Must(t, os.RemoveAll(filepath.Join(l.Dir, "reserve")))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	testlake.Must(t, errors.Join(archive.AddFS(os.DirFS(l.Dir)), archive.Close()))
	testlake.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, packed.Bytes(), 0o644)))
}
