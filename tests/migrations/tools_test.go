package migrations

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	_ "github.com/golang-migrate/migrate/v4/database/postgres"
	_ "github.com/golang-migrate/migrate/v4/source/file"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

// tool is a migration tool.
type tool struct {
	name string
	// up applies those of some migrations that have not been applied.
	up func(s *server, migrations ...string) error
	// version is a query for the number of the last one applied.
	version string
}

func TestTools(t *testing.T) {
	t.Parallel()
	load, expire := read(t, "load.sql"), read(t, "expire.sql")
	for _, tool := range []tool{
		{"goose", upGoose, "SELECT version_id FROM goose_db_version ORDER BY id DESC LIMIT 1"},
		{"golang-migrate", upMigrate, "SELECT version FROM schema_migrations WHERE NOT dirty"},
		{"alembic", upAlembic, "SELECT version_num FROM alembic_version"},
	} {
		t.Run(tool.name, func(t *testing.T) {
			s := serve(t)
			must(t, tool.up(s, load))
			s.want("1", tool.version)
			loaded, before := s.files(), s.value(state)
			if len(loaded) != 1 {
				t.Fatalf("the load wrote %v", loaded)
			}

			err := tool.up(s, load, expire+"INSERT INTO notes (id, body) VALUES (1, 'twice');\n")
			if err == nil || !strings.Contains(err.Error(), `unique constraint "notes_pkey"`) {
				t.Fatalf("the faulty migration gave %v", err)
			}
			s.want("1", tool.version)
			s.want(before, state)
			if files := s.files(); !slices.Equal(files, loaded) {
				t.Errorf("the faulty migration left %v of %v", files, loaded)
			}

			must(t, tool.up(s, load, expire))
			must(t, tool.up(s, load, expire))
			s.want("2", tool.version)
			s.want("30 new", "SELECT count(*) || ' ' || max(name) FROM events")
			s.want("1 expired false", "SELECT id || ' ' || body || ' ' || seen FROM notes")
			if files := s.files(); len(files) != 1 || files[0] == loaded[0] {
				t.Errorf("the expiry left %v of %v", files, loaded)
			}

			// One migration can do it all.
			kept := s.files()
			must(t, tool.up(s, load, expire, read(t, "whole.sql")))
			s.want("30", "SELECT count(*) FROM brief")
			if files := s.files(); len(files) != len(kept)+1 {
				t.Errorf("the third migration left %v beside %v", files, kept)
			}
		})
	}
}

// state is all that a migration could leave behind in the catalog.
const state = `SELECT concat_ws(' ',
	(SELECT sum(id) FROM events), (SELECT count(*) FROM pga_snapshot), (SELECT count(*) FROM pga_relation),
	(SELECT count(*) FROM pga_operation), (SELECT count(*) FROM pga_files_scheduled_for_deletion),
	(SELECT count(*) FROM metastore.history WHERE expired))`

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(text)
}

// write puts migrations in a new folder, with names of a pattern and a first line.
func write(t *testing.T, pattern, header string, migrations []string) (dir string, paths []string) {
	dir = t.TempDir()
	for i, text := range migrations {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf(pattern, i+1)))
		must(t, os.WriteFile(paths[i], []byte(header+text), 0o600))
	}
	return dir, paths
}

func upGoose(s *server, migrations ...string) error {
	dir, _ := write(s.t, "%d_step.sql", "-- +goose Up\n", migrations)
	locker, err := lock.NewPostgresSessionLocker()
	must(s.t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, s.db, os.DirFS(dir), goose.WithSessionLocker(locker))
	must(s.t, err)
	_, err = provider.Up(s.t.Context())
	return err
}

func upMigrate(s *server, migrations ...string) error {
	dir, _ := write(s.t, "%d_step.up.sql", "", migrations)
	m, err := migrate.New("file://"+dir, s.url)
	must(s.t, err)
	defer func() { must(s.t, errors.Join(m.Close())) }()
	if err = m.Up(); err == nil || errors.Is(err, migrate.ErrNoChange) {
		return nil
	}
	// The tool marks a version dirty before it starts, and leaves the rest to its user.
	must(s.t, m.Force(len(migrations)-1))
	return err
}

func upAlembic(s *server, migrations ...string) error {
	const python = "/usr/bin/python3"
	if err := exec.Command(python, "-c", "import alembic, psycopg2").Run(); err != nil {
		if os.Getenv("CI") == "" {
			s.t.Skip("python3-alembic or python3-psycopg2 is not installed")
		}
		s.t.Fatal("python3-alembic or python3-psycopg2 is not installed")
	}
	_, paths := write(s.t, "%d.sql", "", migrations)
	args := append([]string{filepath.Join("testdata", "alembic_run.py"), s.url, s.t.TempDir()}, paths...)
	if output, err := exec.Command(python, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}
