package textfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgerr"
)

// A CSV file is uneven if it has both LF and CRLF, or a line of only spaces. The engine reads such a file
// only if it is told to be lenient, and then it also drops surplus fields, short rows and stray quotes.
// So an even copy is read strictly, as proof that there are none of those. The values still come
// from the file itself, since only the engine knows which of its lines are inside quotes.

// evenCopy returns the path of a file if it is even, and else that of an even copy beside it.
func evenCopy(ctx context.Context, path string) (string, error) {
	if uneven, err := evenOut(ctx, path, func([]byte) {}); err != nil || !uneven {
		return path, err
	}
	file, err := os.Create(path + "-even")
	if err != nil {
		return "", err
	}
	buffered := bufio.NewWriterSize(file, lineBuffer)
	_, err = evenOut(ctx, path, func(text []byte) { _, _ = buffered.Write(text) }) // Flush reports a failure
	return file.Name(), errors.Join(err, buffered.Flush(), file.Close())
}

const lineBuffer = 128 << 10

// evenOut gives a file's text with LF for CRLF, and an empty line for one of only spaces.
func evenOut(ctx context.Context, path string, write func([]byte)) (uneven bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var lf, crlf, spaces bool
	lines, newline := bufio.NewReaderSize(file, lineBuffer), []byte{'\n'}
	for count := 0; ; count++ {
		if count%1024 == 0 && ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		line, err := lines.ReadSlice('\n')
		if err == nil {
			var cr bool
			line, cr = bytes.CutSuffix(line[:len(line)-1], []byte{'\r'})
			lf, crlf = lf || !cr, crlf || cr
		}
		if len(line) > 0 && line[0] == ' ' && len(bytes.TrimLeft(line, " ")) == 0 {
			spaces, line = true, nil
		}
		write(line)
		switch {
		case err == nil:
			write(newline)
		case errors.Is(err, io.EOF):
			return spaces || lf && crlf, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return false, err
		}
	}
}

// allowUneven has the file read leniently if it must be, and if that gives the rows of its even copy.
func (f *file) allowUneven(ctx context.Context, path, even, options string) error {
	if _, err := f.conn.Int(ctx, "SELECT count(*) FROM "+f.from); !duck.FromEngine(err) {
		return err // all that is uneven is inside quotes
	}
	f.from = readCSV(path, options+", strict_mode = false, ignore_errors = true")
	fields := make([]string, len(f.columns))
	for i := range fields {
		fields[i] = fmt.Sprintf("replace(replace(coalesce(%s, ''), chr(13), ''), ' ', '')", field(i))
	}
	digest := "SELECT (count(*), sum(hash(" + strings.Join(fields, ", ") + "))) FROM "
	same, err := f.conn.Int(ctx, fmt.Sprintf("SELECT ((%s) IS NOT DISTINCT FROM (%s))::BIGINT", digest+readCSV(even, options), digest+f.from))
	if err == nil && same == 0 {
		return pgerr.New(pgerr.BadCopyFormat, "it cannot be read as CSV").WithHint("End all its lines in the same way, and remove those that have only spaces.")
	}
	return err
}
