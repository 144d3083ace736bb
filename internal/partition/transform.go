// Package partition has Iceberg's partition transforms, for Dredge's types. Their
// values come from iceberg-go, so that every engine finds a row in the same partition.
package partition

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Kind is a transform without its width.
type Kind uint8

// The kinds.
const (
	Identity Kind = iota
	Year
	Month
	Day
	Hour
	Bucket
	Truncate
)

var kindNames = [...]string{"identity", "year", "month", "day", "hour", "bucket", "truncate"}

func (k Kind) String() string { return kindNames[k] }

// KindNamed returns the kind with a name.
func KindNamed(name string) (Kind, bool) {
	for kind, known := range kindNames {
		if name == known {
			return Kind(kind), true
		}
	}
	return Identity, false
}

// OfTime reports whether it gives a period of the calendar.
func (k Kind) OfTime() bool { return k >= Year && k <= Hour }

// HasWidth reports whether it takes a number.
func (k Kind) HasWidth() bool { return k == Bucket || k == Truncate }

// Transform turns a column's value into a partition's. Its zero value is the identity.
type Transform struct {
	Kind Kind
	// Width is the number of buckets, or what a value is truncated to.
	Width int32
}

// Parse undoes String.
func Parse(text string) (Transform, error) {
	name, rest, hasWidth := strings.Cut(text, "[")
	kind, ok := KindNamed(name)
	width, _ := strconv.ParseInt(strings.TrimSuffix(rest, "]"), 10, 32)
	if !ok || hasWidth != kind.HasWidth() || hasWidth && width < 1 {
		return Transform{}, fmt.Errorf("unknown partition transform %q", text)
	}
	return Transform{kind, int32(width)}, nil
}

// String returns the transform as Iceberg's metadata has it, such as day or bucket[16].
func (t Transform) String() string { return t.Iceberg().String() }

// Iceberg returns the transform as iceberg-go has it.
func (t Transform) Iceberg() iceberg.Transform {
	switch t.Kind {
	case Year:
		return iceberg.YearTransform{}
	case Month:
		return iceberg.MonthTransform{}
	case Day:
		return iceberg.DayTransform{}
	case Hour:
		return iceberg.HourTransform{}
	case Bucket:
		return iceberg.BucketTransform{NumBuckets: int(t.Width)}
	case Truncate:
		return iceberg.TruncateTransform{Width: int(t.Width)}
	}
	return iceberg.IdentityTransform{}
}

// Call returns the transform of a column as users write it. The name must be quoted.
func (t Transform) Call(column string) string {
	switch {
	case t.Kind == Identity:
		return column
	case t.Kind.HasWidth():
		return fmt.Sprintf("%s(%d, %s)", t.Kind, t.Width, column)
	}
	return fmt.Sprintf("%s(%s)", t.Kind, column)
}

// Label returns the name of a column's transformed values, such as at_day or id_bucket_16.
func (t Transform) Label(column string) string {
	switch t.Kind {
	case Identity:
		return column
	case Bucket:
		return fmt.Sprintf("%s_bucket_%d", column, t.Width)
	case Truncate:
		return fmt.Sprintf("%s_trunc_%d", column, t.Width)
	}
	return column + "_" + t.Kind.String()
}

// Check fails unless a transform other than the identity takes a column's type.
func (t Transform) Check(column string, of pgdata.Type) error {
	if source := TypeOf(of); source != nil && of.Kind != pgdata.JSON && t.Iceberg().CanTransform(source) {
		return nil
	}
	takes := "a date or a timestamp"
	switch t.Kind {
	case Hour:
		takes = "a timestamp"
	case Bucket:
		takes = "a signed integer, numeric, date, time, timestamp, text, bytea or uuid"
	case Truncate:
		takes = "a signed integer, numeric, text or bytea"
	}
	return pgerr.New(pgerr.DatatypeMismatch, "cannot partition by %s of column %q, which is of type %s", t.Kind, column, of.SQLName()).
		WithHint("The transform %s takes %s.", t.Kind, takes)
}

// Agrees reports whether the transform puts a value in the same partition
// whichever of two types its column has.
func (t Transform) Agrees(a, b pgdata.Type) bool {
	if t.Kind == Identity {
		return true
	}
	if t.Check("", a) != nil || t.Check("", b) != nil {
		return false
	}
	return t.Kind.OfTime() || widest(a).Equals(widest(b))
}
