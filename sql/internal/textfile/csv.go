package textfile

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// sniffed is what the engine makes of a file.
type sniffed struct {
	delimiter, escape string
	skip              int64
	header            bool
	columns           []pgdata.Column
}

// guessable are the types that the engine may guess.
var guessable = []pgdata.Kind{pgdata.Bool, pgdata.Int64, pgdata.Float64, pgdata.Time, pgdata.Date, pgdata.Timestamp, pgdata.TimestampTZ, pgdata.Text}

func sniff(ctx context.Context, conn *duck.Conn, arguments string) (s sniffed, err error) {
	query := fmt.Sprintf(`
		SELECT Delimiter, Escape, SkipRows::BIGINT, HasHeader, unnest(Columns, recursive := true)
		FROM sniff_csv(%s, auto_type_candidates = [%s])`,
		arguments, duck.Join(guessable, func(k pgdata.Kind) string { return duck.Quote(duck.TypeName(k.Type())) }))
	err = conn.Each(ctx, query, func(r duck.Row) error {
		s.delimiter, s.escape, s.skip, s.header = r.Text(0), r.Text(1), r.Int(2), r.Bool(3)
		c := pgdata.Column{Name: r.Text(4), Type: pgdata.Text.Type()}
		for _, kind := range guessable {
			if duck.TypeName(kind.Type()) == strings.Replace(r.Text(5), " WITH TIME ZONE", "TZ", 1) {
				c.Type = kind.Type()
			}
		}
		s.columns = append(s.columns, c)
		return nil
	})
	// A sample that has no escaped quote says nothing of the rest.
	if len(s.escape) != 1 {
		s.escape = `"`
	}
	return s, err
}

// longestTitle is the most lines above a header that are not taken for rows.
const longestTitle = 10

// usualDelimiters are those that the engine tries.
const usualDelimiters = ",;|\t"

var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

func literal(path string) string { return duck.Quote(globEscaper.Replace(path)) }

func readCSV(path, options string) string { return "read_csv(" + literal(path) + options + ")" }

func (f *file) openCSV(ctx context.Context, path string, d lake.Dialect, guessTypes bool) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return err
	}
	even, err := evenCopy(ctx, path)
	if err != nil {
		return err
	}
	if even != path {
		defer func() { _ = os.Remove(even) }() // it goes with its folder at the latest
	}
	// Left to guess, the engine would drop rows that begin with #, and apostrophes around a value.
	fixed := `, quote = '"', comment = '', hive_partitioning = false`
	if d.Null != "" {
		fixed += ", nullstr = ['', " + duck.Quote(d.Null) + "]"
	}
	declared := literal(even) + fixed
	if d.Delimiter != "" {
		declared += ", delim = " + duck.Quote(d.Delimiter)
	}
	if d.Header != nil {
		declared += fmt.Sprint(", header = ", *d.Header)
	}
	if d.DecimalComma {
		declared += ", decimal_separator = ','"
	}
	if guessTypes {
		declared += ", sample_size = -1"
	}
	skipping := fmt.Sprint(declared, ", skip = ", d.SkipLines)
	if d.SkipLines > 0 {
		declared = skipping
	}
	s, err := sniff(ctx, f.conn, declared)
	// The engine makes ragged rows fit by skipping them, or by seeing one column. Told to
	// overlook them it finds the real dialect, in which reading then fails at the right line.
	if err != nil || len(s.columns) == 1 || d.SkipLines == 0 && (s.skip > 0 && !s.header || s.skip > longestTitle) {
		s, err = sniff(ctx, f.conn, skipping+", ignore_errors = true")
	}
	// A stray quote does no harm under a delimiter that the file lacks, so the engine prefers one.
	if err == nil && len(s.columns) == 1 && d.Delimiter == "" {
		if at := strings.IndexAny(s.columns[0].Name, usualDelimiters); at >= 0 {
			s, err = sniff(ctx, f.conn, skipping+", ignore_errors = true, delim = "+duck.Quote(s.columns[0].Name[at:at+1]))
		}
	}
	if duck.FromEngine(err) {
		return pgerr.New(pgerr.BadCopyFormat, "it cannot be read as CSV").
			WithHint("Look for a quote that does not end, and for a CR that ends only some of the lines.")
	}
	if err != nil {
		return err
	}
	fields := make([]string, len(s.columns))
	for i := range fields {
		fields[i] = field(i) + ": 'VARCHAR'"
	}
	f.columns, f.named = s.columns, s.header
	if notice := s.notice(d); notice != nil {
		f.notices = append(f.notices, notice)
	}
	if d.Delimiter == "" && len(s.columns) > 1 && spacedOut(path, s.delimiter) {
		f.notices = append(f.notices, pgerr.Warning("a space follows each delimiter of the first line, and in text such a space is part of the value").
			WithHint("If it is not, declare the delimiter as '%s '.", s.delimiter))
	}
	options := fmt.Sprintf("%s, auto_detect = false, delim = %s, escape = %s, skip = %d, header = %t, allow_quoted_nulls = false, columns = {%s}",
		fixed, duck.Quote(s.delimiter), duck.Quote(s.escape), s.skip, s.header, strings.Join(fields, ", "))
	if f.from = readCSV(path, options); even != path {
		return f.allowUneven(ctx, path, even, options)
	}
	return nil
}

// spacedOut reports whether a file's first line is written as "a, b, c".
func spacedOut(path, delimiter string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n') // its start is enough
	spaced := bytes.Count(line, []byte(delimiter+" "))
	return spaced > 0 && spaced == bytes.Count(line, []byte(delimiter))
}

// notice tells what was not declared, or is nil.
func (s sniffed) notice(d lake.Dialect) *pgerr.Error {
	var guesses []string
	if d.Delimiter == "" && len(s.columns) > 1 {
		guesses = append(guesses, fmt.Sprintf("the delimiter %q", s.delimiter))
	}
	if s.escape != `"` {
		guesses = append(guesses, "the escape "+s.escape)
	}
	switch {
	case s.skip > int64(d.SkipLines):
		guesses = append(guesses, fmt.Sprintf("a header on line %d, above which all is passed over", s.skip+1))
	case d.Header != nil:
	case s.header:
		guesses = append(guesses, "a header")
	default:
		guesses = append(guesses, "no header, so that columns go by position")
	}
	if guesses == nil {
		return nil
	}
	return pgerr.Notice("guessed that the CSV has %s", strings.Join(guesses, " and "))
}
