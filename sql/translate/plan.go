package translate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// plan is the work that a statement needs before the engine can run it: scans,
// counts, stagings and calls of routines. The walk only records those steps, and
// writes a slot where the SQL that each gives belongs.
type plan struct {
	steps []step
	// owed has the slots of the lazy steps that must run even if nothing reads them.
	owed []string
	// ready says that every step has run but the lazy ones.
	ready bool
}

type step struct {
	// run does the work. It may fill the slots of earlier steps.
	run func() string
	// standIn returns SQL of the same shape, without doing any.
	standIn func() string

	// lazy says that it runs when its slot is first filled.
	lazy bool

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

// later records a lazy step. It comes after every other, since a call may move the
// view in which it names rows.
func (p *plan) later(run func() string) string {
	tooEarly := func() string {
		fail(pgerr.Unsupported("in %s, a metastore function or a sequence's name that depends on a WITH query", editing))
		return ""
	}
	return p.add(step{lazy: true, standIn: tooEarly, run: func() string {
		if !p.ready {
			return tooEarly()
		}
		return run()
	}})
}

// finally is later for a step that must run.
func (p *plan) finally(run func() string) string {
	slot := p.later(run)
	p.owed = append(p.owed, slot)
	return slot
}

// run runs the steps that are not lazy and have not run, in the order in which they were recorded.
func (p *plan) run() {
	for i := range p.steps {
		if !p.steps[i].lazy {
			p.steps[i].result()
		}
	}
}

// finish runs the plan, and fills a statement's SQL. What that does not read runs last
// and backwards, as in PostgreSQL.
func (p *plan) finish(sql string) string {
	p.run()
	p.ready = true
	sql = p.fill(sql)
	for _, slot := range slices.Backward(p.owed) {
		p.fill(slot)
	}
	return sql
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
