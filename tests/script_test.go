package tests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dredge/dredge/tests/testlake"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the expected output of the scripts in testdata")

// TestScripts runs each script in testdata on a new lake. A script is steps with
// blank lines between them, and a step is a command, a line "----", and its output.
// Lines that begin with # are comments. $ROOT is the test's folder. A command is:
//
//	SQL                  a simple query; lines that begin with "< " are COPY data
//	@name SQL            the same on another connection, as that role unless it is a number
//	!parquet NAME QUERY  writes a source file
//	!write NAME TEXT     writes any file
//	!files               lists the folders that hold data files, with their counts
//	!clock TIME          sets the clock, which else moves one second for each step
//	!restart
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	testlake.Must(t, err)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			runScript(t, path)
		})
	}
}

type script struct {
	lake  *testlake.Lake
	conns map[string]*testlake.Conn
}

func runScript(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	testlake.Must(t, err)
	s := &script{lake: testlake.New(t), conns: map[string]*testlake.Conn{}}
	s.lake.SetClock(time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC))
	s.lake.Start()
	steps := strings.Split(strings.TrimSpace(string(text)), "\n\n")
	for i, step := range steps {
		written, want, _ := strings.Cut(step, "\n----")
		lines := slices.DeleteFunc(strings.Split(written, "\n"), func(line string) bool { return strings.HasPrefix(line, "#") })
		if len(lines) == 0 {
			continue
		}
		s.lake.Advance(time.Second)
		got := s.steady(s.run(strings.ReplaceAll(strings.Join(lines, "\n"), "$ROOT", s.lake.Root)))
		if steps[i] = strings.TrimSpace(written + "\n----\n" + got); got != strings.TrimPrefix(want, "\n") && !*rewrite {
			t.Errorf("%s\n---- got\n%s\n---- want%s", written, got, want)
		}
	}
	if *rewrite {
		testlake.Must(t, os.WriteFile(path, []byte(strings.Join(steps, "\n\n")+"\n"), 0o644))
	}
}

var unsteady = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.`), "*."},
	{regexp.MustCompile(`-[0-9a-f]{8}([/: ])`), "-*$1"},
	{regexp.MustCompile(`(files?), [1-9][0-9.]* [kM]?B`), "$1, * B"},
	{regexp.MustCompile(`connection \d+`), "connection *"},
	{regexp.MustCompile(`(?m)^$`), "(empty)"},
}

// steady hides what differs from run to run.
func (s *script) steady(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	output := strings.ReplaceAll(strings.Join(lines, "\n"), s.lake.Root, "$ROOT")
	for _, u := range unsteady {
		output = u.pattern.ReplaceAllString(output, u.instead)
	}
	return output
}

func (s *script) run(command string) []string {
	word, rest, _ := strings.Cut(command, " ")
	name, argument, _ := strings.Cut(rest, " ")
	switch word {
	case "!parquet":
		s.lake.Parquet(name, argument)
	case "!write":
		s.lake.Write(name, argument)
	case "!files":
		return s.files()
	case "!clock":
		now, err := time.Parse(time.DateTime, rest)
		testlake.Must(s.lake.T, err)
		s.lake.SetClock(now)
	case "!restart":
		s.lake.Start()
		clear(s.conns)
	default:
		if user, ok := strings.CutPrefix(word, "@"); ok {
			return s.query(user, rest)
		}
		return s.query("1", command)
	}
	return nil
}

func (s *script) files() (lines []string) {
	counts := map[string]int{}
	for _, path := range s.lake.Files() {
		counts[strings.TrimPrefix(filepath.Dir(path), s.lake.Dir+"/storage/")]++
	}
	for folder, count := range counts {
		lines = append(lines, s.steady([]string{fmt.Sprintf("%s: %d", folder, count)}))
	}
	slices.Sort(lines)
	return lines
}

func (s *script) query(user, sql string) (lines []string) {
	if s.conns[user] == nil && user[0] <= '9' {
		s.conns[user] = s.lake.Connect()
	} else if s.conns[user] == nil {
		s.conns[user] = s.lake.ConnectAs(user)
	}
	c := s.conns[user]
	c.Notices = nil
	lines, err := send(c.PgConn(), sql)
	var notices []string
	for _, n := range c.Notices {
		notices = append(notices, describe((*pgconn.PgError)(n))...)
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		lines = append(lines, describe(failure)...)
	} else {
		testlake.Must(s.lake.T, err)
	}
	return append(notices, lines...)
}

func send(conn *pgconn.PgConn, sql string) (lines []string, err error) {
	ctx := context.Background()
	if sql, data, ok := strings.Cut(sql, "\n< "); ok {
		tag, err := conn.CopyFrom(ctx, strings.NewReader(strings.ReplaceAll(data, "\n< ", "\n")+"\n"), sql)
		if err == nil {
			lines = []string{tag.String()}
		}
		return lines, err
	}
	if strings.Contains(sql, "TO STDOUT") {
		var data strings.Builder
		tag, err := conn.CopyTo(ctx, &data, sql)
		if err == nil {
			lines = strings.Split(data.String()+tag.String(), "\n")
		}
		return lines, err
	}
	results := conn.Exec(ctx, sql)
	for results.NextResult() {
		var names []string
		for _, field := range results.ResultReader().FieldDescriptions() {
			names = append(names, field.Name)
		}
		switch result := results.ResultReader().Read(); {
		case result.Err != nil:
		case names == nil:
			lines = append(lines, result.CommandTag.String())
		default:
			lines = append(append(lines, strings.Join(names, "|")), testlake.Lines(result)...)
			if !result.CommandTag.Select() {
				lines = append(lines, result.CommandTag.String())
			}
		}
	}
	return lines, results.Close()
}

func describe(e *pgconn.PgError) []string {
	lines := []string{e.Severity + ": " + e.Message}
	if e.Severity == "ERROR" {
		lines[0] = "ERROR " + e.Code + ": " + e.Message
	}
	for _, part := range [][2]string{{"DETAIL", e.Detail}, {"HINT", e.Hint}, {"CONTEXT", e.Where}} {
		if part[1] != "" {
			lines = append(lines, "  "+part[0]+": "+part[1])
		}
	}
	return lines
}
