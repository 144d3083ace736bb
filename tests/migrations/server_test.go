// Package migrations runs real migration tools against the real binary. It is a
// module of its own, so that the tools stay out of the product's dependencies.
package migrations

import (
	"bufio"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
)

const password = "secret"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binary is the program under test.
var binary string

// TestMain builds the binary in its own module, with its own dependencies.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "dredge-migrations-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "dredge")
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/dredge")
	cmd.Dir = filepath.Join("..", "..")
	if output, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building dredge: %v\n%s", err, output))
	}
	m.Run()
}

// server serves a new lake until its test ends.
type server struct {
	t        *testing.T
	dir, url string
	db       *sql.DB
}

var servingLine = regexp.MustCompile(`on (127\.0\.0\.1:\d+)\.`)

func serve(t *testing.T) *server {
	s := &server{t: t, dir: t.TempDir()}
	cmd := exec.Command(binary, "serve", "--data", s.dir, "--listen", "127.0.0.1:0")
	cmd.Env, cmd.Stderr = append(os.Environ(), "DREDGE_ADMIN_PASSWORD="+password), t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	match := servingLine.FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the server did not start: %q, %v", line, err)
	}
	s.url = fmt.Sprintf("postgresql://postgres:%s@%s/postgres?sslmode=disable", password, match[1])
	s.db, err = sql.Open("pgx", s.url)
	must(t, err)
	t.Cleanup(func() { _ = s.db.Close() })
	return s
}

func (s *server) value(query string) (value string) {
	s.t.Helper()
	if err := s.db.QueryRow(query).Scan(&value); err != nil {
		s.t.Fatalf("%s: %v", query, err)
	}
	return value
}

func (s *server) want(want, query string) {
	s.t.Helper()
	if got := s.value(query); got != want {
		s.t.Errorf("%s gave %s, not %s", query, got, want)
	}
}

// files returns the lake's data files.
func (s *server) files() (paths []string) {
	must(s.t, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".parquet" {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
