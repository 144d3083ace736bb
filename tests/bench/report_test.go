package bench

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/tests/testlake"
)

// target says that a workload may take so many times as long as its baseline.
type target struct {
	ratio    float64
	baseline string
}

// sample is one run of a workload and of its baseline.
type sample struct {
	work, baseline amount
	peakMB         float64
}

// amount is a time or a size.
type amount struct {
	value float64
	unit  string
}

func took(d time.Duration) amount { return amount{d.Seconds() * 1000, "ms"} }

func megabytes(mb float64) amount { return amount{mb, "MB"} }

func (a amount) String() string {
	switch {
	case a.unit == "":
		return ""
	case a.unit == "ms" && a.value >= 1000:
		a = amount{a.value / 1000, "s"}
	}
	return strconv.FormatFloat(a.value, 'g', 3, 64) + " " + a.unit
}

// figure is the median of a workload's samples.
type figure struct {
	name string
	size int
	target
	sample
}

func (f figure) times() float64 { return f.work.value / f.sample.baseline.value }

type report []figure

// figures gathers what all the benchmarks measure.
var figures report

// measure runs a workload of some size as a benchmark of its own.
func measure(b *testing.B, name string, size int, goal target, run func(*testing.B) sample) {
	b.Run(name, func(b *testing.B) {
		var samples []sample
		for b.Loop() {
			samples = append(samples, run(b))
		}
		record(b, path.Base(name), size, goal, samples...)
	})
}

func record(b *testing.B, name string, size int, goal target, samples ...sample) {
	f := figure{name: name, size: size, target: goal}
	var works, baselines []amount
	for _, s := range samples {
		works, baselines, f.peakMB = append(works, s.work), append(baselines, s.baseline), max(f.peakMB, s.peakMB)
	}
	middle := func(amounts []amount) amount {
		slices.SortFunc(amounts, func(a, b amount) int { return cmp.Compare(a.value, b.value) })
		return amounts[len(amounts)/2]
	}
	f.work, f.sample.baseline = middle(works), middle(baselines)
	figures = append(figures, f)
	b.ReportMetric(0, "ns/op") // it would include the setting up
	b.ReportMetric(f.work.value, f.work.unit+"/"+name)
	b.ReportMetric(f.times(), "x/"+name)
}

// print writes a Markdown table.
func (r report) print(w io.Writer) {
	if len(r) == 0 {
		return
	}
	fmt.Fprintln(w, "\n| Workload | N | Dredge | Baseline | Ratio | Target | Met | × at N/10 | Peak MB |\n|---|--:|--:|---|--:|--:|---|--:|--:|")
	for _, f := range r {
		var goal, met, growth, peak string
		if f.ratio > 0 {
			if goal, met = fmt.Sprint(f.ratio), "yes"; f.times() > f.ratio {
				met = "**no**"
			}
		}
		if i := slices.IndexFunc(r, func(g figure) bool { return g.name == f.name && g.size*10 == f.size }); i >= 0 {
			growth = fmt.Sprintf("%.1f", f.work.value/r[i].work.value)
		}
		if f.peakMB > 0 {
			peak = fmt.Sprintf("%.0f", f.peakMB)
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s, %s | %.2f | %s | %s | %s | %s |\n",
			f.name, humanize.Comma(int64(f.size)), f.work, f.target.baseline, f.sample.baseline, f.times(), goal, met, growth, peak)
	}
}

// timed returns how long some work takes.
func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// median times some runs of work.
func median(runs int, work func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = timed(work)
	}
	return percentile(times, 50)
}

func percentile(times []time.Duration, percent int) time.Duration {
	slices.Sort(times)
	return times[len(times)*percent/100]
}

// peakMB returns the most memory that a server has had resident. Its rusage will
// not do, as that starts from its parent's.
func peakMB(p *testlake.Process) float64 { return memoryMB(p, "VmHWM") }

// memoryMB reads a line of a server's status, or gives zero on a system without /proc.
func memoryMB(p *testlake.Process, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB * 1024 / 1e6
}
