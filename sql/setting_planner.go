package sql

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// advice has the settings that only steer PostgreSQL's planner and its use of memory. Scripts
// set them, and no answer depends on them, so they are checked and kept, and change nothing.
func advice() (all []setting) {
	for _, group := range []struct {
		names, initial string
		check          check
	}{
		{"work_mem", "4MB", memorySize}, {"maintenance_work_mem", "64MB", memorySize},
		{"temp_buffers", "8MB", memorySize}, {"effective_cache_size", "4GB", memorySize},
		{"jit geqo enable_bitmapscan enable_hashagg enable_hashjoin enable_indexonlyscan enable_indexscan enable_material enable_memoize " +
			"enable_mergejoin enable_nestloop enable_partition_pruning enable_seqscan enable_sort", "on", boolean},
		{"random_page_cost", "4", amount}, {"seq_page_cost", "1", amount}, {"default_statistics_target", "100", amount},
		{"from_collapse_limit join_collapse_limit", "8", amount},
		{"max_parallel_workers_per_gather max_parallel_maintenance_workers", "2", amount},
		{"lc_messages lc_monetary lc_numeric lc_time", "C", plainLocale},
	} {
		for name := range strings.FieldsSeq(group.names) {
			all = append(all, setting{name: name, initial: group.initial, check: group.check})
		}
	}
	return all
}

func amount(_ context.Context, _ *Session, value string) (string, error) {
	n, err := strconv.ParseFloat(value, 64)
	if inRange := n >= 0 && n <= math.MaxInt32; err != nil || !inRange {
		return "", errInvalidValue
	}
	return strconv.FormatFloat(n, 'f', -1, 64), nil
}

func plainLocale(_ context.Context, _ *Session, value string) (string, error) {
	if value != "C" && value != "POSIX" {
		return "", errUnsupportedValue
	}
	return value, nil
}

// memorySize reads kilobytes, or a number and a unit, and gives them in the largest unit that fits.
func memorySize(_ context.Context, _ *Session, value string) (string, error) {
	units := []string{"kB", "MB", "GB", "TB"}
	number := strings.TrimRight(value, "kMGTB ")
	unit := slices.Index(units, cmp.Or(strings.TrimSpace(value[len(number):]), "kB"))
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	n = math.Round(math.Ldexp(n, 10*unit))
	if inRange := n >= 64 && n <= math.MaxInt32; err != nil || unit < 0 || !inRange {
		return "", errInvalidValue
	}
	size := int64(n)
	for unit = 0; size%1024 == 0; unit++ {
		size /= 1024
	}
	return fmt.Sprint(size, units[unit]), nil
}
