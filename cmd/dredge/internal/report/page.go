package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

// maxWarnings is how many a list shows.
const maxWarnings = 20

// Write writes the page, which needs no other file and has no script.
func (r *Report) Write(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(pageCSS) },
		"size":     size,
		"number":   humanize.Comma,
		"count":    count,
		"date":     func(t time.Time) string { return t.UTC().Format("2 Jan 2006") },
		"time":     func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04") },
		"days":     func() int { return days },
		"add":      func(a, b int64) int64 { return a + b },
		"listed":   func(n int) int { return min(n, maxWarnings) },
		"unlisted": func(n int) int { return max(n-maxWarnings, 0) },
		"length":   func(n int) int64 { return int64(n) },
	}).Parse(pageHTML)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// Text is words that a user chose.
type Text string

// String escapes what a terminal would act on, or would turn the words of a page around.
func (t Text) String() string {
	var shown strings.Builder
	for _, r := range t {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func sum(tables []*Table) (all Bytes) {
	for _, t := range tables {
		all = Bytes{all.Live + t.Live, all.History + t.History, all.Queued + t.Queued}
	}
	return all
}

// Stored returns the bytes of all tables.
func (r *Report) Stored() Bytes { return sum(r.Tables) }

// Freed returns what was deleted on all days.
func (r *Report) Freed() (all Day) {
	for _, day := range r.Days {
		all.Files += day.Files
		all.Bytes += day.Bytes
	}
	return all
}

// OpenErasures counts those that are not completed.
func (r *Report) OpenErasures() (open int64) {
	for _, e := range r.Erasures {
		if e.Completed == nil {
			open++
		}
	}
	return open
}

// Bar is one line of the chart of what is stored. Its segments are in percent of the longest bar.
type Bar struct {
	Table
	Segments []Segment
}

// Segment is the part of a bar for one state.
type Segment struct {
	Class, Title string
	X, Width     float64
}

// maxBars is the length of that chart. The last bar stands for all smaller tables.
const maxBars = 12

// Bars returns the chart of what is stored.
func (r *Report) Bars() (bars []Bar) {
	tables := r.Tables
	if len(tables) > maxBars {
		rest := tables[maxBars-1:]
		tables = append(slices.Clone(tables[:maxBars-1]), &Table{Name: Text(count(int64(len(rest)), "smaller table")), Bytes: sum(rest)})
	}
	longest := int64(1)
	for _, t := range tables {
		longest = max(longest, t.Total())
	}
	const least = 0.3 // anything at all can be seen
	for _, t := range tables {
		bar, x := Bar{Table: *t}, 0.0
		add := func(class, title string, bytes int64) {
			if bytes > 0 {
				width := max(float64(bytes)/float64(longest)*(100-2*least), least)
				bar.Segments = append(bar.Segments, Segment{class, title + ": " + size(bytes), x, width})
				x += width
			}
		}
		add("live", "Current", t.Live)
		add("history", "History", t.History)
		add("queued", "Awaiting deletion", t.Queued)
		bars = append(bars, bar)
	}
	return bars
}

// Columns is the chart of what was freed. Heights are in percent of Top.
type Columns struct {
	Top, Middle string
	Days        []Column
}

// Column is one day of that chart. Only some have a label.
type Column struct {
	Day
	Label  string
	Height float64
}

// Y returns where the column's top is, in percent from the chart's.
func (c Column) Y() float64 { return 100 - c.Height }

// Columns returns the chart of what was freed.
func (r *Report) Columns() Columns {
	most := int64(1)
	for _, day := range r.Days {
		most = max(most, day.Bytes)
	}
	// An even digit and zeros, so that the middle is round too.
	unit := 2 * math.Pow(10, math.Floor(math.Log10(float64(most))))
	top := math.Ceil(float64(most)/unit) * unit
	chart := Columns{Top: size(int64(top)), Middle: size(int64(top / 2))}
	for i, day := range r.Days {
		column := Column{Day: day}
		if day.Bytes > 0 {
			column.Height = max(float64(day.Bytes)/top*100, 1)
		}
		if (len(r.Days)-1-i)%7 == 0 {
			column.Label = day.Date.UTC().Format("2 Jan")
		}
		chart.Days = append(chart.Days, column)
	}
	return chart
}

// Named lists the first of a policy's tables.
func (p *Policy) Named() Text {
	const room = 90
	list := string(p.Tables[0].Name)
	for i, t := range p.Tables[1:] {
		if len(list)+len(t.Name) > room {
			return Text(fmt.Sprintf("%s and %s more", list, humanize.Comma(int64(len(p.Tables)-1-i))))
		}
		list += ", " + string(t.Name)
	}
	return Text(list)
}
