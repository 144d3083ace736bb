package plpgsql

import (
	"cmp"
	_ "embed"
	"errors"
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// The SQLSTATEs that only a block raises.
const (
	noHandler               pgerr.Code = "0Z002"
	caseNotFound            pgerr.Code = "20000"
	errorInAssignment       pgerr.Code = "22005"
	invalidCursorDefinition pgerr.Code = "42P11"
	raiseException          pgerr.Code = "P0001"
	noDataFound             pgerr.Code = "P0002"
	tooManyRows             pgerr.Code = "P0003"
	assertFailure           pgerr.Code = "P0004"
)

// conditionNames has a SQLSTATE and PostgreSQL's name for it on each line.
//
//go:embed conditions.txt
var conditionNames string

var sqlstate = regexp.MustCompile(`^[0-9A-Z]{5}$`)

// codesOf returns the SQLSTATEs that a condition's name stands for. A few have two.
func codesOf(name string) (codes []pgerr.Code) {
	for line := range strings.Lines(conditionNames) {
		if code, named, _ := strings.Cut(strings.TrimSpace(line), " "); named == name {
			codes = append(codes, pgerr.Code(code))
		}
	}
	return codes
}

// condition reads SQLSTATE and a code, or a name. It also returns that as it was written.
func (p *parser) condition() ([]pgerr.Code, string) {
	if p.accept("sqlstate") {
		code := p.literal()
		if !sqlstate.MatchString(code) {
			p.fail(pgerr.SyntaxError, "invalid SQLSTATE code %q", code)
		}
		return []pgerr.Code{pgerr.Code(code)}, code
	}
	name := p.name()
	if codesOf(name) == nil {
		p.fail(pgerr.UndefinedObject, "unrecognized exception condition %q", name)
	}
	return codesOf(name), name
}

type handler struct {
	codes  []pgerr.Code
	others bool
	body   statement
}

func (h handler) catches(code pgerr.Code) bool {
	class := code[:2] + "000"
	return slices.Contains(h.codes, code) || slices.Contains(h.codes, class) || h.others && code != pgerr.QueryCanceled && code != assertFailure
}

// handlers reads what follows EXCEPTION, and returns a block's body under its protection.
func (p *parser) handlers(label string, body statement) statement {
	var handlers []handler
	for p.expect("when"); ; {
		var h handler
		for more := true; more; more = p.accept("or") {
			if p.accept("others") {
				h.others = true
			} else {
				codes, _ := p.condition()
				h.codes = append(h.codes, codes...)
			}
		}
		p.expect("then")
		h.body = p.statements(construct{label: label})
		handlers = append(handlers, h)
		if !p.accept("when") {
			return func(r *run) error { return r.protect(body, handlers) }
		}
	}
}

func (r *run) protect(body statement, handlers []handler) error {
	var jumped error
	failure, err := r.session.Attempt(func() error {
		err := body(r)
		if _, jumps := errors.AsType[*jump](err); jumps {
			jumped, err = err, nil
		}
		return err
	})
	if failure == nil {
		return cmp.Or(err, jumped)
	}
	i := slices.IndexFunc(handlers, func(h handler) bool { return h.catches(failure.Code) })
	if i < 0 {
		return failure
	}
	outer := r.handling
	r.handling = failure
	defer func() { r.handling = outer }()
	defer r.enter(&scope{variables: []*variable{
		{Variable: translate.Variable{Name: "sqlstate", Param: textValue(string(failure.Code))}, constant: true},
		{Variable: translate.Variable{Name: "sqlerrm", Param: textValue(failure.Message)}, constant: true},
	}})()
	return handlers[i].body(r)
}

// raising is a RAISE.
type raising struct {
	pgerr.Error
	// pieces is the format, cut at each place for an argument.
	pieces    []string
	arguments []expression
	options   []option
}

type option struct {
	name  string
	value expression
}

func (p *parser) raise() statement {
	if p.is(";") {
		return func(r *run) error {
			return cmp.Or(r.handling, pgerr.New(noHandler, "RAISE without parameters cannot be used outside an exception handler"))
		}
	}
	s := raising{Error: pgerr.Error{Severity: pgerr.SeverityError, Code: raiseException}}
	switch level := p.peek().word; {
	case p.accept("warning"):
		s.Severity, s.Code = pgerr.SeverityWarning, pgerr.GenericWarning
	case p.accept("debug", "log", "info", "notice"):
		s.Severity, s.Code = pgerr.Severity(strings.ToUpper(level)), pgerr.Success
	default:
		p.accept("exception")
	}
	if p.peek().Token == pg.Token_SCONST {
		s.pieces = cutFormat(p.literal())
		if p.accept(",") {
			s.arguments = p.expressions("using", ";")
		}
		if len(s.arguments) != len(s.pieces)-1 {
			p.fail(pgerr.SyntaxError, "RAISE has %d parameters for %d placeholders", len(s.arguments), len(s.pieces)-1)
		}
	} else if !p.is("using") {
		codes, name := p.condition()
		s.Code, s.pieces = codes[0], []string{name}
	}
	if p.accept("using") {
		s.options = list(p, func() option {
			name := p.peek().word
			p.refuse(p.is("column", "constraint", "datatype", "table", "schema"), "the RAISE option "+strings.ToUpper(name))
			p.expect("message", "detail", "hint", "errcode")
			p.expect("=", ":=")
			return option{name, p.expression(",", ";")}
		})
	}
	return s.run
}

func cutFormat(format string) []string {
	pieces := []string{""}
	for i, part := range strings.Split(format, "%%") {
		cut := strings.Split(part, "%")
		pieces[len(pieces)-1] += "%"[:min(i, 1)] + cut[0]
		pieces = append(pieces, cut[1:]...)
	}
	return pieces
}

func (s raising) run(r *run) error {
	arguments, err := r.values(s.arguments)
	if err != nil {
		return err
	}
	var text strings.Builder
	for i, piece := range s.pieces {
		if i > 0 {
			text.WriteString(*cmp.Or(arguments[i-1].Text, new("<NULL>")))
		}
		text.WriteString(piece)
	}
	raised, code := s.Error, string(s.Code)
	raised.Message = text.String()
	parts := map[string]*string{"message": &raised.Message, "detail": &raised.Detail, "hint": &raised.Hint, "errcode": &code}
	for _, o := range s.options {
		if *parts[o.name], err = r.required(o.value, pgdata.Text, "RAISE statement option"); err != nil {
			return err
		}
	}
	if s.pieces == nil {
		raised.Message = cmp.Or(raised.Message, code)
	}
	raised.Code = append(codesOf(code), pgerr.Code(code))[0]
	if !sqlstate.MatchString(string(raised.Code)) {
		return pgerr.New(pgerr.UndefinedObject, "unrecognized exception condition %q", code)
	}
	r.session.Raise(&raised)
	if raised.Severity != pgerr.SeverityError {
		return nil
	}
	return &raised
}

func (p *parser) assert() statement {
	condition, message := p.expression(",", ";"), expression("NULL")
	if p.accept(",") {
		message = p.expression(";")
	}
	return func(r *run) error {
		if holds, err := r.holds(condition); err != nil || holds {
			return err
		}
		text, err := r.text(message, pgdata.Text)
		return cmp.Or(err, error(pgerr.New(assertFailure, "%s", *cmp.Or(text, new("assertion failed")))))
	}
}

// stackedItems is what GET STACKED DIAGNOSTICS can tell.
var stackedItems = map[string]func(*pgerr.Error) string{
	"returned_sqlstate":    func(e *pgerr.Error) string { return string(e.Code) },
	"message_text":         func(e *pgerr.Error) string { return e.Message },
	"pg_exception_detail":  func(e *pgerr.Error) string { return e.Detail },
	"pg_exception_hint":    func(e *pgerr.Error) string { return e.Hint },
	"pg_exception_context": func(e *pgerr.Error) string { return e.Where },
}

func (p *parser) diagnostics() statement {
	stacked := p.accept("stacked")
	p.accept("current")
	p.expect("diagnostics")
	items := list(p, func() statement {
		t := p.target()
		p.expect("=", ":=")
		item := p.name()
		if !stacked && item == "row_count" {
			return func(r *run) error { return r.assign(t, integer(r.rowCount, pgdata.Int64)) }
		}
		p.refuse(!stacked || stackedItems[item] == nil, "the diagnostics item "+strings.ToUpper(item)+" here")
		return func(r *run) error {
			if r.handling == nil {
				return pgerr.New(noHandler, "GET STACKED DIAGNOSTICS cannot be used outside an exception handler")
			}
			return r.assign(t, textValue(stackedItems[item](r.handling)))
		}
	})
	return inTurn(items)
}
