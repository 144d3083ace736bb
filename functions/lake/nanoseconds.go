package lake

import (
	"context"
	"fmt"
	"regexp"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// finer is a file's column of instants or times of day in nanoseconds, as pandas
// writes them. No column has those types, so it is read in microseconds.
type finer struct{ name, stored, read string }

var finerType = regexp.MustCompile(`^(TIMESTAMPTZ|TIME)_NS((?:\[\])*)$`)

// describeFile returns a file's columns as they are read, and the finer among them.
func (tx *Tx) describeFile(ctx context.Context, path string) (columns []pgdata.Column, fine []finer, err error) {
	from := " FROM " + readParquet([]string{path})
	if columns, err = tx.Conn().Describe(ctx, "SELECT *"+from); !pgerr.Is(err, pgerr.FeatureNotSupported) {
		return columns, nil, err
	}
	unsupported := err
	err = tx.Conn().Each(ctx, "DESCRIBE SELECT *"+from, func(r duck.Row) error {
		if m := finerType.FindStringSubmatch(r.Text(1)); m != nil {
			fine = append(fine, finer{r.Text(0), m[0], m[1] + m[2]})
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if fine != nil {
		casts := duck.Join(fine, func(f finer) string { return fmt.Sprintf("%[1]s::%[2]s AS %[1]s", duck.Ident(f.name), f.read) })
		if columns, unsupported = tx.Conn().Describe(ctx, "SELECT * REPLACE ("+casts+")"+from); unsupported == nil {
			return columns, fine, nil
		}
	}
	return nil, nil, pgerr.From(unsupported).WithHint("Write the file with another type for it.")
}

// checkWhole fails if reading some files in microseconds would change a value.
func (tx *Tx) checkWhole(ctx context.Context, paths []string, fine []finer) error {
	for _, f := range fine {
		lost, err := tx.Conn().Int(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE %[2]s::%[3]s::%[4]s IS DISTINCT FROM %[2]s",
			readParquet(paths), duck.Ident(f.name), f.read, f.stored))
		if err != nil {
			return err
		}
		if lost > 0 {
			return pgerr.New(pgerr.DatetimeOverflow, "column %q has values that are finer than a microsecond, which would be lost", f.name).
				WithHint("Round them first, or write timestamps without a zone, which load as timestamp_ns.")
		}
	}
	return nil
}
