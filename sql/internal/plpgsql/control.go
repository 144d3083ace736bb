package plpgsql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

func (p *parser) block(label string) statement {
	var declarations []declaration
	for declaring := p.accept("declare"); declaring && !p.is("begin"); p.accept("declare") {
		d := p.declaration()
		if slices.ContainsFunc(declarations, func(other declaration) bool { return other.Name == d.Name }) {
			p.fail(pgerr.SyntaxError, "duplicate declaration of %q", d.Name)
		}
		declarations = append(declarations, d)
	}
	p.expect("begin")
	body := p.statements(construct{label: label})
	if p.accept("exception") {
		body = p.handlers(label, body)
	}
	p.expect("end")
	p.endLabel(label)
	return func(r *run) error {
		defer r.enter(&scope{label: label})()
		for _, d := range declarations {
			if err := r.declare(d); err != nil {
				return err
			}
		}
		err := body(r)
		if j, ok := errors.AsType[*jump](err); ok && label != "" && j.label == label {
			return nil
		}
		return err
	}
}

// branch is a part of IF or CASE. That of ELSE has no condition.
type branch struct {
	condition expression
	body      statement
}

// branches reads the parts of IF or CASE, with its end. Each condition is put in a template.
func (p *parser) branches(template, end string, more ...string) (all []branch) {
	for again := true; again; again = p.accept(more...) {
		condition := expression(fmt.Sprintf(template, p.expression("then")))
		p.expect("then")
		all = append(all, branch{condition, p.statements(construct{})})
	}
	if p.accept("else") {
		all = append(all, branch{"", p.statements(construct{})})
	}
	p.expect("end")
	p.expect(end)
	return all
}

// choose runs the first branch whose condition holds, and else returns otherwise.
func (r *run) choose(branches []branch, otherwise error) error {
	for _, b := range branches {
		if holds, err := r.holds(b.condition); err != nil {
			return err
		} else if holds {
			return b.body(r)
		}
	}
	return otherwise
}

func (p *parser) conditional() statement {
	branches := p.branches("%s", "if", "elsif", "elseif")
	return func(r *run) error { return r.choose(branches, nil) }
}

// caseSubject is the variable that holds what a CASE compares.
const caseSubject = "the subject of CASE"

func (p *parser) choice() statement {
	template, subject := "%s", expression("NULL")
	if !p.is("when") {
		template, subject = `"`+caseSubject+`" IN (%s)`, p.expression("when")
	}
	p.expect("when")
	branches := p.branches(template, "case", "when")
	return func(r *run) error {
		value, err := r.value(subject)
		if err != nil {
			return err
		}
		defer r.enter(&scope{variables: []*variable{{Variable: translate.Variable{Name: caseSubject, Param: value}}}})()
		return r.choose(branches, pgerr.New(caseNotFound, "case not found").WithHint("CASE statement is missing ELSE part."))
	}
}

func (p *parser) jump(exits bool) statement {
	j := &jump{exits: exits}
	if !p.is("when", ";") {
		j.label = p.name()
	}
	if !slices.ContainsFunc(p.around, func(c construct) bool {
		return j.label == "" && c.isLoop || j.label != "" && j.label == c.label && (c.isLoop || exits)
	}) {
		p.fail(pgerr.SyntaxError, "EXIT or CONTINUE has no loop or label to go to")
	}
	var condition expression
	if p.accept("when") {
		condition = p.expression(";")
	}
	return func(r *run) error {
		if holds, err := r.holds(condition); err != nil || !holds {
			return err
		}
		return j
	}
}

// iteration begins a loop, in that loop's scope. The function that it returns prepares
// each turn, counted from zero, and reports whether there is one.
type iteration func(r *run, in *scope) (next func(turn int) (bool, error), err error)

func (p *parser) loop(label string) statement {
	var begin iteration
	setsFound := p.is("for", "foreach")
	switch {
	case p.accept("for"):
		begin = p.forLoop()
	case p.accept("foreach"):
		begin = p.arrayLoop()
	default:
		var condition expression
		if p.accept("while") {
			condition = p.expression("loop")
		}
		begin = func(r *run, _ *scope) (func(int) (bool, error), error) {
			return func(int) (bool, error) { return r.holds(condition) }, nil
		}
	}
	p.expect("loop")
	body := p.statements(construct{label, true})
	p.expect("end")
	p.expect("loop")
	p.endLabel(label)
	return func(r *run) error {
		in := &scope{label: label}
		defer r.enter(in)()
		next, err := begin(r, in)
		if err != nil {
			return err
		}
		turned, err := r.turn(next, body, label)
		if setsFound {
			r.found.Param = truth(turned)
		}
		return err
	}
}

// turn runs a loop, and reports whether it had a turn.
func (r *run) turn(next func(int) (bool, error), body statement, label string) (bool, error) {
	for turn := 0; r.ctx.Err() == nil; turn++ {
		if more, err := next(turn); err != nil || !more {
			return turn > 0, err
		}
		err := body(r)
		switch j, jumps := errors.AsType[*jump](err); {
		case err == nil:
		case !jumps || j.label != "" && j.label != label:
			return true, err
		case j.exits:
			return true, nil
		}
	}
	return true, context.Cause(r.ctx)
}

func (p *parser) forLoop() iteration {
	targets := list(p, p.target)
	p.expect("in")
	if p.accept("execute") {
		d := dynamic{sql: p.expression("using", "loop")}
		if p.accept("using") {
			d.params = p.expressions("loop")
		}
		return rowLoop(targets, func(r *run) (Result, error) { return d.run(r, math.MaxInt) })
	}
	reverse := p.accept("reverse")
	first := p.until("..", "loop")
	if !reverse && p.is("loop") {
		p.sql(first)
		return rowLoop(targets, func(r *run) (Result, error) { return r.query(first, math.MaxInt) })
	}
	if len(targets) > 1 || len(targets[0]) > 1 {
		p.fail(pgerr.SyntaxError, "integer FOR loop must have only one target variable")
	}
	p.expect("..")
	bounds := [...]expression{expression(first), p.expression("by", "loop"), "1"}
	if p.accept("by") {
		bounds[2] = p.expression("loop")
	}
	return countingLoop(targets[0][0], bounds, reverse)
}

// countingLoop has its first value, its last and its step in bounds.
func countingLoop(name string, bounds [3]expression, reverse bool) iteration {
	return func(r *run, in *scope) (func(int) (bool, error), error) {
		var n [len(bounds)]int64
		for i, bound := range bounds {
			text, err := r.required(bound, pgdata.Int32, "a bound or the step of a FOR loop")
			if err != nil {
				return nil, err
			}
			n[i], _ = strconv.ParseInt(text, 10, 64) // it is an integer's text
		}
		first, last, step := n[0], n[1], n[2]
		if step <= 0 {
			return nil, pgerr.New(pgerr.InvalidParameterValue, "BY value of FOR loop must be greater than zero")
		}
		if reverse {
			step = -step
		}
		counter := &variable{Variable: translate.Variable{Name: name}}
		in.variables = []*variable{counter}
		return func(turn int) (bool, error) {
			i := first + int64(turn)*step
			counter.Param = integer(i, pgdata.Int32)
			return reverse && i >= last || !reverse && i <= last, nil
		}, nil
	}
}

// rowLoop reads all its rows before its first turn.
func rowLoop(targets []target, query func(*run) (Result, error)) iteration {
	return func(r *run, in *scope) (func(int) (bool, error), error) {
		result, err := query(r)
		if err == nil && result.Columns == nil {
			err = pgerr.New(invalidCursorDefinition, "cannot loop over a statement that returns no rows")
		}
		in.held = result.Bytes
		return func(turn int) (bool, error) {
			if len(result.Rows) == 0 {
				return false, r.assignRow(targets, result.Columns, nil)
			}
			if turn == len(result.Rows) {
				return false, nil
			}
			return true, r.assignRow(targets, result.Columns, result.Rows[turn])
		}, err
	}
}

func (p *parser) arrayLoop() iteration {
	element := p.target()
	p.refuse(p.is("slice", ","), "FOREACH with SLICE or several variables")
	p.expect("in")
	p.expect("array")
	array := p.expression("loop")
	return func(r *run, in *scope) (func(int) (bool, error), error) {
		value, err := r.value(array)
		switch {
		case err != nil:
			return nil, err
		case value.Text == nil:
			return nil, pgerr.New(pgerr.NullNotAllowed, "FOREACH expression must not be null")
		case !value.Type.IsArray():
			return nil, pgerr.New(pgerr.DatatypeMismatch, "FOREACH expression must yield an array, not type %s", value.Type.SQLName())
		}
		result, err := r.session.Run(Query{SQL: "SELECT unnest($1)", Params: []Value{value}, Keep: math.MaxInt, Room: r.room()})
		in.held = result.Bytes
		return func(turn int) (bool, error) {
			if turn == len(result.Rows) {
				return false, nil
			}
			return true, r.assign(element, result.Rows[turn][0])
		}, err
	}
}
