package plpgsql

import (
	"errors"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// token is a token of the body. Word is its text in lower case, or empty if it is quoted.
type token struct {
	*pg.ScanToken
	word string
	line int
}

// parser reads a body. It leaves by a panic, which parse turns into an error.
type parser struct {
	body   string
	tokens []token
	at     int
	// around is the blocks and loops that the parser is in.
	around []construct
}

type construct struct {
	label  string
	isLoop bool
}

// maxDepth bounds how deeply statements nest.
const maxDepth = 200

type parseFailure struct{ err *pgerr.Error }

func parse(body string) (block statement, err error) {
	scanned, err := pg.Scan(body)
	if err != nil {
		return nil, pgerr.New(pgerr.SyntaxError, "%v", err)
	}
	p, line, counted := &parser{body: body}, 1, int32(0)
	for _, t := range scanned.Tokens {
		line, counted = line+strings.Count(body[counted:t.Start], "\n"), t.Start
		switch text := body[t.Start:t.End]; {
		case t.Token == pg.Token_SQL_COMMENT || t.Token == pg.Token_C_COMMENT:
		case t.Token == pg.Token_SCONST || strings.HasPrefix(text, `"`):
			p.tokens = append(p.tokens, token{t, "", line})
		default:
			p.tokens = append(p.tokens, token{t, strings.ToLower(text), line})
		}
	}
	p.tokens = append(p.tokens, token{&pg.ScanToken{Start: int32(len(body)), End: int32(len(body))}, "", line})
	defer func() {
		switch r := recover().(type) {
		case nil:
		case parseFailure:
			r.err.Position = 0
			err = r.err.WithWhere("compilation of PL/pgSQL function \"inline_code_block\" near line %d", p.peek().line)
		default:
			panic(r)
		}
	}()
	p.refuse(p.is("#"), "a compiler option")
	block = p.block(p.label())
	if p.accept(";"); !p.atEnd() {
		p.unexpected()
	}
	return block, nil
}

func (p *parser) fail(code pgerr.Code, format string, args ...any) {
	panic(parseFailure{pgerr.New(code, format, args...)})
}

func (p *parser) refuse(used bool, feature string) {
	if used {
		panic(parseFailure{pgerr.Unsupported("%s", feature)})
	}
}

func (p *parser) unexpected() {
	if p.atEnd() {
		p.fail(pgerr.SyntaxError, "syntax error at end of input")
	}
	p.fail(pgerr.SyntaxError, "syntax error at or near %q", p.textOf(p.at, p.at+1))
}

func (p *parser) peek() token { return p.tokens[p.at] }

func (p *parser) atEnd() bool { return p.at == len(p.tokens)-1 }

func (p *parser) textOf(from, to int) string { return p.body[p.tokens[from].Start:p.tokens[to-1].End] }

func (p *parser) is(words ...string) bool { return slices.Contains(words, p.peek().word) }

func (p *parser) accept(words ...string) bool {
	found := p.is(words...)
	if found {
		p.at++
	}
	return found
}

func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		p.unexpected()
	}
}

func (p *parser) isName() bool {
	return p.peek().Token == pg.Token_IDENT || p.peek().KeywordKind != pg.KeywordKind_NO_KEYWORD
}

func (p *parser) name() string {
	if !p.isName() {
		p.unexpected()
	}
	name, err := lake.ParseIdentifier(p.textOf(p.at, p.at+1))
	if err != nil {
		p.unexpected()
	}
	p.at++
	return name
}

func (p *parser) target() target {
	t := target{p.name()}
	for p.accept(".") {
		t = append(t, p.name())
	}
	return t
}

// list reads items with commas between them.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// literal reads a string constant.
func (p *parser) literal() string {
	if p.peek().Token != pg.Token_SCONST {
		p.unexpected()
	}
	p.at++
	return p.sql("SELECT " + p.textOf(p.at-1, p.at)).GetSelectStmt().TargetList[0].GetResTarget().Val.GetAConst().GetSval().GetSval()
}

// skipTo moves to the first of some words that is outside all brackets.
func (p *parser) skipTo(words ...string) {
	for depth := 0; depth > 0 || !p.is(words...); p.at++ {
		switch {
		case p.atEnd() || p.is(";"):
			p.unexpected()
		case p.is("(", "["):
			depth++
		case p.is(")", "]"):
			depth--
		}
	}
}

// until returns the text that skipTo passes over, which may not be empty.
func (p *parser) until(words ...string) string {
	start := p.at
	if p.skipTo(words...); p.at == start {
		p.unexpected()
	}
	return p.textOf(start, p.at)
}

// sql checks the syntax of one statement, so that a fault is found before anything runs.
func (p *parser) sql(text string) *pg.Node {
	parsed, err := translate.Parse(text)
	if err != nil {
		panic(parseFailure{new(*pgerr.From(err))})
	}
	if len(parsed) != 1 {
		p.unexpected()
	}
	return parsed[0].Stmt
}

func (p *parser) expression(ends ...string) expression {
	text := p.until(ends...)
	p.sql("SELECT " + text)
	return expression(text)
}

// expressions reads a list of them, up to one of some words.
func (p *parser) expressions(ends ...string) []expression {
	return list(p, func() expression { return p.expression(append(ends, ",")...) })
}

func (p *parser) label() (label string) {
	if p.accept("<<") {
		label = p.name()
		p.expect(">>")
	}
	return label
}

func (p *parser) endLabel(label string) {
	if p.isName() && p.name() != label {
		p.fail(pgerr.SyntaxError, "end label differs from the block's label")
	}
}

// statements reads up to the word that ends a list of them.
func (p *parser) statements(in construct) statement {
	if len(p.around) >= maxDepth {
		p.fail(pgerr.StatementTooComplex, "statements are nested too deeply")
	}
	p.around = append(p.around, in)
	var all []statement
	for !p.is("end", "exception", "when", "elsif", "elseif", "else") {
		line := p.peek().line
		all = append(all, located(line, p.statement()))
		p.expect(";")
	}
	p.around = p.around[:len(p.around)-1]
	return inTurn(all)
}

func inTurn(all []statement) statement {
	return func(r *run) error {
		for _, s := range all {
			if err := s(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// located has a statement's errors say where it is. They never show its text, which may name what is to be erased.
func located(line int, s statement) statement {
	return func(r *run) error {
		err := s(r)
		if _, jumps := errors.AsType[*jump](err); err == nil || jumps || pgerr.From(err).Where != "" {
			return err
		}
		failure := pgerr.From(err).WithWhere("PL/pgSQL function inline_code_block line %d", line)
		failure.Position = 0
		return failure
	}
}

func (p *parser) statement() statement {
	label := p.label()
	switch {
	case p.is("declare", "begin"):
		return p.block(label)
	case p.isAssignment() && label == "":
		return p.assignment()
	case p.is("loop", "while", "for", "foreach"):
		return p.loop(label)
	case label != "":
		p.unexpected()
	}
	word := p.peek().word
	if !p.accept("if", "case", "exit", "continue", "return", "raise", "assert", "perform", "execute", "get", "commit", "rollback", "null") {
		p.refuse(p.is("open", "fetch", "move", "close"), "a cursor in a DO block")
		return p.query()
	}
	switch word {
	case "if":
		return p.conditional()
	case "case":
		return p.choice()
	case "exit", "continue":
		return p.jump(word == "exit")
	case "return":
		if !p.is(";") {
			p.fail(pgerr.DatatypeMismatch, "RETURN cannot have a parameter in function returning void")
		}
		return func(*run) error { return errReturn }
	case "raise":
		return p.raise()
	case "assert":
		return p.assert()
	case "perform":
		return p.perform()
	case "execute":
		return p.execute()
	case "get":
		return p.diagnostics()
	case "commit", "rollback":
		return func(r *run) error { return r.session.End(word == "commit") }
	}
	return func(*run) error { return nil }
}
