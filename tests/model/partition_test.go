package model

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
)

// partitioning is a table's partition_by.
type partitioning string

const (
	byPart    partitioning = "part"
	byBucket  partitioning = "bucket(3, part)"
	byDay     partitioning = "day(at)"
	byInitial partitioning = "truncate(1, s), bucket(2, id)"
)

func (m *machine) partitioning() partitioning {
	return pick(m, "", "", "", byPart, byPart, byBucket, byDay, byInitial)
}

// of returns a row's partition, as metastore.partitions shows it.
func (p partitioning) of(r row) string {
	switch p {
	case byPart:
		return "part=" + r.values[partColumn]
	case byBucket:
		return "part_bucket_3=" + bucket(3, r.values[partColumn])
	case byDay:
		return "at_day=" + leading(r.values[timeColumn], len(time.DateOnly))
	case byInitial:
		return "s_trunc_1=" + leading(r.values[textColumn], 1) + "/id_bucket_2=" + bucket(2, r.values[idColumn])
	}
	return null
}

func leading(value string, n int) string {
	if value == null {
		return null
	}
	return value[:n]
}

// unforeseeable reports whether a checkpoint may split a file into partitions that only
// its rows can tell, and then compact those. A dry run gives an estimate of that.
func (l *lake) unforeseeable(t *table) bool {
	_, retires := l.option(t, "retire_older_than")
	_, compacts := l.option(t, "auto_compact")
	return retires && compacts && slices.ContainsFunc(t.current().files, func(f *file) bool { return f.partitioning != t.partitioning })
}

func (f *file) partition() string { return f.partitioning.of(f.rows[0]) }

// bucket is Iceberg's for an integer: the 32-bit Murmur3 hash of its eight bytes.
func bucket(count uint32, value string) string {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return null
	}
	var hash uint32
	for data := binary.LittleEndian.AppendUint64(nil, uint64(n)); len(data) > 0; data = data[4:] {
		hash ^= bits.RotateLeft32(binary.LittleEndian.Uint32(data)*0xcc9e2d51, 15) * 0x1b873593
		hash = bits.RotateLeft32(hash, 13)*5 + 0xe6546b64
	}
	hash ^= 8
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	return fmt.Sprint((hash ^ hash>>16) & math.MaxInt32 % count)
}

// repartition changes how a table's new files are partitioned.
func (m *machine) repartition(t *table) {
	by, action := m.partitioning(), "RESET (partition_by)"
	if by != "" {
		action = fmt.Sprintf("SET (partition_by = '%s')", by)
	}
	m.define(t, fmt.Sprintf("ALTER TABLE %s %s", t.name, action), func(l *lake, t *table) {
		l.alter(t, t.current().columns)
		t.partitioning = by
	})
}

func (l *lake) partitionsProbe() probe {
	p := probe{sql: `SELECT table_name, replace(partition, '/', ' '), record_count, file_count, bytes, pending_deletions FROM metastore.partitions`}
	for _, t := range l.tables {
		partitions := map[string][]*file{}
		for _, f := range t.current().files {
			partitions[f.partition()] = append(partitions[f.partition()], f)
		}
		for name, files := range partitions {
			v := &version{files: files}
			rows, stored := len(v.rows()), len(v.storedRows())
			p.rows = append(p.rows, fmt.Sprintf("%s|%s|%d|%d|%d|%d", t.name, strings.ReplaceAll(name, "/", " "), rows, len(files), size(files), stored-rows))
		}
	}
	return p
}
