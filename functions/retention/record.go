package retention

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgfunc"
)

// explain adds details to the record of an operation, with the warnings that have
// been given since the last. If there is no operation, those wait for the next.
func explain(ctx context.Context, tx *lake.Tx, op catalog.OperationID, details []catalog.Detail) error {
	if op == 0 {
		return nil
	}
	return tx.Explain(ctx, op, append(details, tx.TakeWarnings()...))
}

// arguments writes those of a call. Each function below gives nothing for one that was left out.
func arguments(named ...string) string {
	return strings.Join(slices.DeleteFunc(named, func(arg string) bool { return arg == "" }), ", ")
}

func textArgument(name, value string) string {
	if value == "" {
		return ""
	}
	return name + " => " + pgfunc.Literal(value)
}

// globArgument leaves out the values of partition folders, which are data, and would outlast an erasure.
func globArgument(name, glob string) string {
	return textArgument(name, strings.TrimSuffix(catalog.Redact(glob+"/"), "/"))
}

func timeArgument(name string, value time.Time) string {
	if value.IsZero() {
		return ""
	}
	return textArgument(name, value.UTC().Format("2006-01-02 15:04:05.999999-07"))
}

func flagArgument(name string, value bool) string {
	if !value {
		return ""
	}
	return name + " => true"
}

func idsArgument(name string, ids []catalog.SnapshotID) string {
	if ids == nil {
		return ""
	}
	const shown = 100
	return textArgument(name, "["+someOf(ids, shown)+"]")
}

// someOf lists the first of some ids.
func someOf(ids []catalog.SnapshotID, shown int) string {
	list := duck.Join(ids[:min(len(ids), shown)], func(id catalog.SnapshotID) string { return fmt.Sprint(id) })
	if len(ids) > shown {
		list += fmt.Sprintf(" and %d more", len(ids)-shown)
	}
	return list
}
