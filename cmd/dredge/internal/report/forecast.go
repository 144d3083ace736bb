package report

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Forecast is what the next checkpoint of each table will do, by the server's dry runs.
type Forecast struct {
	Changes []*Change
	// Total sums the changes.
	Total Change
	// Problems has the warnings and errors of the dry runs.
	Problems []Text
	// Failed says that a dry run failed, so that changes may be missing.
	Failed bool

	listening bool
}

// Change is what a checkpoint will do to one table.
type Change struct {
	Table Text
	// When is nil if no checkpoint is scheduled, and the change is that of one run now.
	When *time.Time
	// Rows leave the table, Expired bytes leave history, and Deleted ones leave storage.
	Rows, Expired, Deleted int64
	// Empties says that no row stays.
	Empties bool
}

type step struct {
	Name         string
	Table        Text
	Files, Bytes int64
}

const (
	selectSteps = "SELECT step, coalesce(table_name, ''), files, bytes FROM metastore.checkpoint(dry_run => true, as_of => $1::timestamptz)"
	// A checkpoint tells only of files, so the rows are counted by the call that it would make.
	selectRowsByLoad = `
		SELECT coalesce(sum(rows_removed), 0)::bigint
		FROM metastore.expire_snapshot($1::timestamptz - $2::text::interval, $3::text, keep_history => true, dry_run => true)`
	selectRowsByColumn = `
		SELECT coalesce(sum(rows_removed), 0)::bigint
		FROM metastore.expire_rows($3::text, $4::text, $1::timestamptz - $2::text::interval, keep_history => true, dry_run => true)`
)

// maxDryRuns bounds the dry runs over the lake, each of which takes the writer lock.
const maxDryRuns = 12

// asOf returns the time for which each table is tried. Tables that are due
// later than the first few times are all tried for the last of them.
func (r *Report) asOf() (times []time.Time, of map[Text]time.Time) {
	of = map[Text]time.Time{}
	for _, t := range r.Tables {
		when := r.Made
		if t.NextRun != nil && t.NextRun.After(r.Made) {
			when = *t.NextRun
		}
		if !t.Policy.held {
			of[t.Name], times = when, append(times, when)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)
	if len(times) <= maxDryRuns {
		return times, of
	}
	last := times[len(times)-1]
	for name, when := range of {
		if when.After(times[maxDryRuns-2]) {
			of[name] = last
		}
	}
	return append(times[:maxDryRuns-1], last), of
}

func (r *Report) readForecast(ctx context.Context, conn *pgx.Conn) error {
	f, tables := &r.Forecast, map[Text]*Table{}
	for _, t := range r.Tables {
		tables[t.Name] = t
	}
	times, asOf := r.asOf()
	for i, when := range times {
		f.listening = true
		steps, err := collect[step](ctx, conn, selectSteps, when)
		f.listening = false
		if err := f.note(err); err != nil {
			return err
		}
		// Files of no listed table, such as those of one that never committed, go with the first run.
		steps = slices.DeleteFunc(steps, func(s step) bool {
			return tables[s.Table] == nil && i > 0 || tables[s.Table] != nil && !asOf[s.Table].Equal(when)
		})
		for _, s := range steps {
			if err := f.note(f.add(ctx, conn, s, tables[s.Table], when)); err != nil {
				return err
			}
		}
	}
	f.Changes = slices.DeleteFunc(f.Changes, func(c *Change) bool { return c.Rows+c.Expired+c.Deleted == 0 })
	for _, c := range f.Changes {
		c.Empties = c.Rows > 0 && c.Rows == tables[c.Table].Rows
		f.Total.Rows += c.Rows
		f.Total.Expired += c.Expired
		f.Total.Deleted += c.Deleted
	}
	slices.SortStableFunc(f.Changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(b.Deleted, a.Deleted), cmp.Compare(b.Expired, a.Expired))
	})
	return nil
}

// maxChanges is how many the page lists before its appendix.
const maxChanges = 15

// Abridged returns the forecast with only the largest changes, and those that empty a table, or nil if that is all of them.
func (f Forecast) Abridged() *Forecast {
	var kept []*Change
	for i, c := range f.Changes {
		if i < maxChanges || c.Empties {
			kept = append(kept, c)
		}
	}
	if len(kept) == len(f.Changes) {
		return nil
	}
	return &Forecast{Changes: kept, Total: f.Total}
}

// add counts one step of a dry run. The table is nil if it is not listed.
func (f *Forecast) add(ctx context.Context, conn *pgx.Conn, s step, t *Table, when time.Time) error {
	name := cmp.Or(s.Table, "(no table)")
	i := slices.IndexFunc(f.Changes, func(c *Change) bool { return c.Table == name })
	if i < 0 {
		i, f.Changes = len(f.Changes), append(f.Changes, &Change{Table: name})
	}
	c := f.Changes[i]
	if t != nil && t.NextRun != nil {
		c.When = &when
	}
	switch {
	case s.Name == "expire_history":
		c.Expired += s.Bytes
	case s.Name == "sweep" || s.Name == "orphans":
		c.Deleted += s.Bytes
	case s.Name != "retire" || t == nil:
	case t.Policy.retireBy == "":
		return conn.QueryRow(ctx, selectRowsByLoad, when, t.Policy.retire, string(t.Name)).Scan(&c.Rows)
	default:
		return conn.QueryRow(ctx, selectRowsByColumn, when, t.Policy.retire, string(t.Name), t.Policy.retireBy).Scan(&c.Rows)
	}
	return nil
}

// hear keeps a warning of a dry run, unless the page has a place of its own for what it says.
func (f *Forecast) hear(warning string) {
	saidElsewhere := slices.ContainsFunc([]string{"held back ", ": legal hold on ", " every row of "}, func(words string) bool {
		return strings.Contains(warning, words)
	})
	if f.listening && !saidElsewhere {
		f.warn(warning)
	}
}

// note keeps the server's refusal of a dry run for the page, and returns any other error.
func (f *Forecast) note(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	f.Failed = true
	f.warn(refusal.Message)
	return nil
}

func (f *Forecast) warn(message string) {
	if !slices.Contains(f.Problems, Text(message)) {
		f.Problems = append(f.Problems, Text(message))
	}
}
