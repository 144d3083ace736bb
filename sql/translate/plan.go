package translate

import (
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// plan is the work that a statement needs before the engine can run it: scans,
// counts, stagings and calls of routines. The walk only records those steps, and
// writes a slot where the SQL that each gives belongs.
type plan struct{ steps []step }

type step struct {
	// run does the work. It may fill the slots of earlier steps.
	run func() string
	// standIn returns SQL of the same shape, without doing any.
	standIn func() string

	done bool
	sql  string
}

// slotMark is on both sides of a slot's number. No user's text can forge it:
// duck.Quote writes none, and the engine is given no SQL that has one.
const slotMark = "\x00"

// add records a step, and returns its slot.
func (p *plan) add(s step) string {
	p.steps = append(p.steps, s)
	return slotMark + strconv.Itoa(len(p.steps)-1) + slotMark
}

// run runs the steps that have not run, in the order in which they were recorded.
func (p *plan) run() {
	for i := range p.steps {
		p.steps[i].result()
	}
}

func (s *step) result() string {
	if !s.done {
		s.sql, s.done = s.run(), true
	}
	return s.sql
}

// fill returns SQL that the engine can run. It runs the steps in it that have not run.
func (p *plan) fill(sql string) string { return p.replace(sql, (*step).result) }

// sketch returns SQL that is good only for being described. It runs nothing.
func (p *plan) sketch(sql string) string {
	return p.replace(sql, func(s *step) string { return s.standIn() })
}

func (p *plan) replace(sql string, with func(*step) string) string {
	if !strings.Contains(sql, slotMark) {
		return sql
	}
	parts := strings.Split(sql, slotMark)
	for i := 1; i < len(parts); i += 2 {
		n, err := strconv.Atoi(parts[i])
		if err != nil || n < 0 || n >= len(p.steps) || i == len(parts)-1 {
			fail(pgerr.New(pgerr.InvalidEncoding, `invalid byte sequence for encoding "UTF8": 0x00`))
		}
		parts[i] = with(&p.steps[n])
	}
	return strings.Join(parts, "")
}

// early fills SQL whose value decides how the walk goes on, and so cannot wait for
// its end. The first pass runs only the steps in it. The second, which knows that
// the statement is sound, keeps to their order.
func (w *walker) early(sql string) string {
	if w.running {
		w.plan.run()
	}
	return w.plan.fill(sql)
}
