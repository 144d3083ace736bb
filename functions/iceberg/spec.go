package iceberg

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/partition"
	"github.com/dredge/dredge/pgdata"
)

// spec is a partitioning, with those of its keys that engines can be told.
type spec struct {
	iceberg.PartitionSpec
	// keys has the position in the partitioning of each field.
	keys []int
}

// specs is a table's partitionings. Equal keys are one field, and equal lists of them one spec.
type specs struct {
	schema         *schema
	byPartitioning map[catalog.ID]*spec
	all            []iceberg.PartitionSpec
	fields         []iceberg.PartitionField
}

func newSpecs(s *schema) *specs {
	all := &specs{schema: s, byPartitioning: map[catalog.ID]*spec{}}
	for _, p := range s.table.Partitionings() {
		all.add(p)
	}
	return all
}

// of returns the spec of a partitioning. That for none is made only if it is needed.
func (s *specs) of(id catalog.ID) *spec {
	if s.byPartitioning[id] == nil {
		s.add(catalog.Partitioning{ID: id})
	}
	return s.byPartitioning[id]
}

// add leaves some keys out. Their columns' bounds still prune, unless they are buckets.
func (s *specs) add(p catalog.Partitioning) {
	var fields []iceberg.PartitionField
	var keys []int
	hasDecimal := false
	for i, k := range p.Keys {
		source := k.Source(s.schema.table.Columns)
		if source < 0 {
			continue
		}
		c := s.schema.table.Columns[source]
		switch kind := c.Type.Kind; {
		case k.Transform.Kind == partition.Bucket:
		case kind.Float() || kind == pgdata.UUID:
			// Engines take a partition's value for the column's, which would lose the
			// sign of a zero, and they disagree on how to write a UUID.
			continue
		case kind == pgdata.Decimal && hasDecimal:
			// iceberg-go gives every decimal the same name, which Avro allows only once.
			continue
		case kind == pgdata.Decimal:
			hasDecimal = true
		}
		fields, keys = append(fields, s.field(c, k.Transform)), append(keys, i)
	}
	made := iceberg.NewPartitionSpecID(len(s.all), fields...)
	if i := slices.IndexFunc(s.all, func(known iceberg.PartitionSpec) bool { return known.CompatibleWith(&made) }); i >= 0 {
		made = s.all[i]
	} else {
		s.all = append(s.all, made)
	}
	s.byPartitioning[p.ID] = &spec{made, keys}
}

// avroName matches the names that a manifest can give a field.
var avroName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (s *specs) field(c catalog.Column, transform partition.Transform) iceberg.PartitionField {
	f := iceberg.PartitionField{SourceIDs: []int{int(c.ID)}, FieldID: s.lastFieldID() + 1, Name: transform.Label(c.Name), Transform: transform.Iceberg()}
	for _, known := range s.fields {
		if known.SourceID() == f.SourceID() && known.Transform.Equals(f.Transform) {
			return known
		}
	}
	if !avroName.MatchString(f.Name) {
		f.Name = fmt.Sprint("partition_", f.FieldID)
	}
	for s.isTaken(f.Name, c) {
		f.Name += "_"
	}
	s.fields = append(s.fields, f)
	return f
}

// isTaken reports whether another column than a field's own, or another field, has a name.
func (s *specs) isTaken(name string, own catalog.Column) bool {
	other, exists := s.schema.table.Column(name)
	return exists && other.ID != own.ID || slices.ContainsFunc(s.fields, func(f iceberg.PartitionField) bool { return f.Name == name })
}

func (s *specs) lastFieldID() int { return iceberg.PartitionDataIDStart + len(s.fields) - 1 }

// values returns a file's partition, by field id.
func (s *specs) values(f catalog.Described) (map[int]any, error) {
	its, columns := s.of(f.Partitioning), s.schema.table.Columns
	values := make(map[int]any, len(its.keys))
	for i, field := range its.Fields() {
		text := f.Partition[its.keys[i]]
		if text == nil {
			values[field.FieldID] = nil
			continue
		}
		source := slices.IndexFunc(columns, func(c catalog.Column) bool { return int(c.ID) == field.SourceID() })
		value, err := partitionValue(field.Transform, partition.TypeOf(columns[source].Type), *text, f.Stats[source])
		if err != nil {
			return nil, refuseColumn("a partition value of column %q is outside the range of its type", columns[source].Name)
		}
		values[field.FieldID] = value.Any()
	}
	return values, nil
}

func partitionValue(transform iceberg.Transform, source iceberg.Type, text string, stats catalog.ColumnStats) (iceberg.Literal, error) {
	if _, ofTime := transform.(iceberg.TimeTransform); !ofTime {
		return partition.Literal(transform.ResultType(source), text)
	}
	// The catalog has a period as people read it, and any row of the file gives its number.
	first, err := partition.Literal(source, *stats.Min)
	if err != nil {
		return nil, err
	}
	return transform.Apply(iceberg.Optional[iceberg.Literal]{Val: first, Valid: true}).Val, nil
}
