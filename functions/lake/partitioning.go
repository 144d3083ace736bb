package lake

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/internal/partition"
	"github.com/dredge/dredge/pgerr"
)

// PartitionTerm is one item of partition_by.
type PartitionTerm struct {
	Column    string
	Transform partition.Transform
}

// arguments is what follows a transform's name: a width, if there is one, and a column.
var arguments = regexp.MustCompile(`^\(\s*(?:([^\s",()]+)\s*,)?(\s*(?:"(?:[^"]|"")+"|[^",()]+)\s*)\)\s*`)

// ParsePartitionBy reads a list such as: region, day(at), bucket(16, id).
func ParsePartitionBy(text string) ([]PartitionTerm, error) {
	var terms []PartitionTerm
	for rest, more := text, true; more; {
		match := identifier.FindStringSubmatch(rest)
		if match == nil {
			break
		}
		term := PartitionTerm{Column: identifierOf(match)}
		rest = rest[len(match[0]):]
		if call := arguments.FindStringSubmatch(rest); call != nil {
			transform, err := transformOf(term.Column, call[1])
			if err != nil {
				return nil, err
			}
			column := identifier.FindStringSubmatch(call[2])
			if column == nil || column[0] != call[2] {
				break
			}
			term, rest = PartitionTerm{identifierOf(column), transform}, rest[len(call[0]):]
		}
		terms = append(terms, term)
		if rest == "" {
			return terms, nil
		}
		rest, more = strings.CutPrefix(rest, ",")
	}
	return nil, pgerr.New(pgerr.InvalidName, "invalid syntax in partition_by: %q", text).
		WithHint(`Write columns and transforms of columns, such as: region, "Mixed Case", day(at), bucket(16, id).`)
}

func transformOf(name, width string) (t partition.Transform, err error) {
	kind, known := partition.KindNamed(name)
	switch {
	case !known:
		return t, pgerr.New(pgerr.InvalidParameterValue, "partition transform %q does not exist", name).
			WithHint("The transforms are year, month, day, hour, bucket and truncate.")
	case !kind.HasWidth() && width != "":
		return t, pgerr.New(pgerr.InvalidParameterValue, "partition transform %s takes only a column", kind)
	case !kind.HasWidth():
		return partition.Transform{Kind: kind}, nil
	}
	n, err := strconv.ParseInt(width, 10, 32)
	if err != nil || n < 1 {
		failure := pgerr.New(pgerr.InvalidParameterValue, "partition transform %s needs a width from 1 to 2147483647", kind).
			WithHint("The width comes first, as in %s(16, id).", kind)
		if width != "" {
			failure = failure.WithDetail("It was given %q.", width)
		}
		return t, failure
	}
	return partition.Transform{Kind: kind, Width: int32(n)}, nil
}

// partitionKeys checks some terms against a table's columns.
func partitionKeys(t *catalog.Table, terms []PartitionTerm) (keys []catalog.PartitionKey, err error) {
	for _, term := range terms {
		c, ok := t.Column(term.Column)
		if !ok {
			return nil, pgerr.New(pgerr.UndefinedColumn, "column %q named in partition key does not exist", term.Column)
		}
		// As in Iceberg, where one period of a column makes any other redundant.
		kind := term.Transform.Kind
		repeats := func(k catalog.PartitionKey) bool {
			return k.Column == c.ID && (k.Transform.Kind == kind || k.Transform.Kind.OfTime() && kind.OfTime())
		}
		if slices.ContainsFunc(keys, repeats) {
			return nil, pgerr.New(pgerr.DuplicateColumn, "column %q appears more than once in partition key", c.Name)
		}
		key, err := catalog.NewPartitionKey(c, term.Transform)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// PartitionBy says how a table's new files are partitioned. No file is rewritten.
func (tx *Tx) PartitionBy(ctx context.Context, t *catalog.Table, terms []PartitionTerm) error {
	keys, err := partitionKeys(t, terms)
	if err != nil {
		return err
	}
	return tx.SetPartitioning(ctx, t, keys)
}

// groupKeys returns expressions that are equal for the rows of one partition.
func groupKeys(t *catalog.Table) (keys []string) {
	for _, k := range t.Partitioning.Keys {
		c := t.Columns[k.Source(t.Columns)]
		value := duck.Cast(duck.Ident(c.Name), c.Type)
		if k.Transform.Kind != partition.Identity {
			value = k.Of(value, c.Type)
		}
		keys = append(keys, value)
	}
	return keys
}

// findPartitions gives drafts their partition values. All of a file's rows are in one
// partition, so that is the partition of its lower bounds, which must still be whole.
func findPartitions(ctx context.Context, conn *duck.Conn, t *catalog.Table, drafts []*draft) error {
	for _, d := range drafts {
		d.Partitioning, d.Partition = t.Partitioning.ID, make([]*string, len(t.Partitioning.Keys))
	}
	for key, k := range t.Partitioning.Keys {
		source := k.Source(t.Columns)
		var bounds []string
		var bounded []*draft
		for _, d := range drafts {
			switch s := d.Stats[source]; {
			case s.NaN:
				d.Partition[key] = new("NaN")
			case s.Min != nil:
				d.Partition[key] = s.Min
				bounds, bounded = append(bounds, *s.Min), append(bounded, d)
			}
		}
		if k.Transform.Kind == partition.Identity || len(bounds) == 0 {
			continue
		}
		query := fmt.Sprintf("SELECT place, %s FROM unnest(%s) WITH ORDINALITY AS bounds(bound, place)",
			k.OfBound("bound", t.Columns[source].Type), duck.Texts(bounds))
		err := conn.Each(ctx, query, func(r duck.Row) error {
			bounded[r.Int(0)-1].Partition[key] = r.OptionalText(1)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
