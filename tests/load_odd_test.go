package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/tests/testlake"
)

func TestLinkThatReplacesAListedSourceIsNotFollowed(t *testing.T) {
	t.Parallel()
	l := testlake.StartFaulty(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (id int) USING parquet; SELECT metastore.add_folder('inbox', 'default', 'inbox')")
	private := filepath.Dir(l.Write("private/a.csv", "id\n2\n"))
	l.Parquet("private/a.parquet", "SELECT 2 AS id")
	n := 0
	for _, test := range []struct{ name, query string }{
		{"a.csv", "SELECT metastore.add_files('t', '%s')"},
		{"a.csv", "SELECT * FROM read_csv('%s')"},
		{"a.parquet", "SELECT metastore.add_files('t', '%s')"},
		{"a.parquet", "SELECT metastore.add_table('u', 'default', '%s')"},
	} {
		for _, replaced := range []string{test.name, "."} {
			n++
			path := fmt.Sprintf("inbox/%d/%s", n, test.name)
			link := filepath.Join(filepath.Dir(l.Write("data/storage/"+path, "id\n1\n")), replaced)
			l.SetHook(func(_ context.Context, call faulty.Call) error {
				if call.Op != faulty.Fetch {
					return nil
				}
				if err := os.RemoveAll(link); err != nil {
					return err
				}
				return os.Symlink(filepath.Join(private, replaced), link)
			})
			c.Fails("58030", test.query, path)
		}
	}
	wantFiles(l, 0)
}

func TestSourceThatIsBeingWrittenIsRefused(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do("CREATE TABLE t (id int, note text) USING parquet")
	path := l.Write("a.csv", "id,note\n"+strings.Repeat("1,"+strings.Repeat("x", 1000)+"\n", 8000)+"2,")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	testlake.Must(t, err)
	defer file.Close()
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			_, _ = file.WriteString("y") // without it the test fails
		}
	})
	// The writer may chance not to run during a copy. That load ends at the column which it lacks.
	for range 200 {
		_, err := c.Try("SELECT metastore.add_files('t', '%s', delimiter => ';')", path)
		if err != nil && strings.Contains(err.Error(), "it changed while it was read") {
			return
		}
	}
	t.Error("no load noticed the writer")
}

func TestUnevenCSV(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	const rows = "SELECT count(*), string_agg(to_json(note)::text, ' ' ORDER BY id) FILTER (WHERE id > 0) FROM read_csv('%s')"
	for text, want := range map[string]string{
		"id,note\r\n1,a\n2,b\r\n3,\"c\r\n \nd\"\n4,\"\"\r\n5,\n":       `5|"a" "b" "c\r\n \nd" ""`,
		"id;note\n1; a \r\n  \r\n2;\"b\"\"\"\r\n ":                     `2|" a " "b\""`,
		"id,note\r\n1,\"a\n  \nb\"\r\n":                                `1|"a\n  \nb"`,
		"id,note\n1,5\" pipe\r\n2,\"a\r\nb\"\n":                        `2|"5\" pipe" "a\r\nb"`,
		"id,note\n" + strings.Repeat("0,a\n", 30000) + "1,b\r\n \n2,c": `30002|"b" "c"`,
	} {
		c.Want(want, rows, l.Write("a.csv", text))
	}
	// What leniency would pass over is still refused.
	for _, row := range []string{"3,c,surplus", "3", `3,"c"d`} {
		c.Fails("22P04", rows, l.Write("a.csv", "id,note\r\n1,a\n  \n2,b\r\n"+row+"\n4,d\n"))
	}
}

func TestStrayQuoteDoesNotMakeOneColumn(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	for _, text := range []string{"id,note\n1,\"a\n2,b\n", "id,note\n1,a\n2,\"b", "id;note\n1;a\n2;\"b\"c\n3;d\n"} {
		c.Fails("22P04", "SELECT * FROM read_csv('%s')", l.Write("a.csv", text))
	}
	c.Want("x,y", `SELECT "a,b" FROM read_csv('%s')`, l.Write("a.csv", "\"a,b\"\n\"x,y\"\n"))
}

func TestHeaderThatLooksLikeARow(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	c := l.Connect()
	c.Do(`CREATE TABLE t (name text, "2023" int, "2024" int) USING parquet`)
	c.Want("1", "SELECT metastore.add_files('t', '%s')", l.Write("a.csv", "Name,2024,2023\nann,6,5\n"))
	c.Noticed("NOTICE", "has a header")
	c.Want("2", "SELECT metastore.add_files('t', '%s')", l.Write("b.csv", "bob,2023,2024\ncy,7,8\n"))
	c.Want("ann|5|6", "SELECT * FROM t WHERE name NOT IN ('bob', 'cy')")
}

func TestJSONRowOfManyKeys(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	members := make([]string, 201)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d": %[1]d`, i)
	}
	l.Connect().Want("200", "SELECT k200 FROM read_json('%s')", l.Write("a.json", "{"+strings.Join(members, ",")+"}"))
}
