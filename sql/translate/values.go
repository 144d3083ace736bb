package translate

import (
	"strconv"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// The parser takes longer to hand over a hundred rows of VALUES than all the rest of
// their commit takes. So it reads an INSERT only to the end of the first row, and the
// nodes of further rows of plain constants are made here, just as it would make them.

// Shorter text gains nothing, and longer text must have its tokens counted.
const (
	minListBytes = 256
	maxListBytes = maxQueryTokens
)

// parseLists returns nil unless the text is one such INSERT.
func parseLists(sql string) []*pg.RawStmt {
	s := &listScanner{sql: sql}
	if len(sql) < minListBytes || len(sql) > maxListBytes || !s.word("insert") || !s.seek("values") || !utf8.ValidString(sql) {
		return nil
	}
	rows := []*pg.Node{s.row()}
	head := sql[:s.at]
	for rows[len(rows)-1] != nil && s.accept(",") {
		rows = append(rows, s.row())
	}
	length := 0
	if s.accept(";") {
		length = s.at - 1
	}
	if s.skipSpace(); len(rows) == 1 || rows[len(rows)-1] == nil || s.at < len(sql) {
		return nil
	}
	statements, err := Parse(head)
	if err != nil || len(statements) != 1 {
		return nil
	}
	// The locations in the first row show that it is the statement's own, and in no comment or string.
	source := statements[0].Stmt.GetInsertStmt().GetSelectStmt().GetSelectStmt()
	if len(source.GetValuesLists()) != 1 || !proto.Equal(source.ValuesLists[0], rows[0]) {
		return nil
	}
	source.ValuesLists, statements[0].StmtLen = rows, int32(length)
	return statements
}

type listScanner struct {
	sql string
	at  int
}

func (s *listScanner) peek() byte {
	if s.at < len(s.sql) {
		return s.sql[s.at]
	}
	return 0
}

func (s *listScanner) skipSpace() {
	for c := s.peek(); c == ' ' || c == '\n' || c == '\t' || c == '\r'; c = s.peek() {
		s.at++
	}
}

func (s *listScanner) skipDigits() (found bool) {
	start := s.at
	for s.peek()-'0' <= 9 {
		s.at++
	}
	return s.at > start
}

func (s *listScanner) accept(text string) bool {
	s.skipSpace()
	if !strings.HasPrefix(s.sql[s.at:], text) {
		return false
	}
	s.at += len(text)
	return true
}

// word accepts lower-case letters in any case. What follows them is for the caller to check.
func (s *listScanner) word(letters string) bool {
	s.skipSpace()
	if len(s.sql)-s.at < len(letters) {
		return false
	}
	for i := range len(letters) {
		if s.sql[s.at+i]|0x20 != letters[i] {
			return false
		}
	}
	s.at += len(letters)
	return true
}

// seek moves past the first place where a word stands before a parenthesis.
func (s *listScanner) seek(letters string) bool {
	for s.at < len(s.sql) {
		if !s.word(letters) {
			s.at = min(s.at+1, len(s.sql))
		} else if s.skipSpace(); s.peek() == '(' {
			return true
		}
	}
	return false
}

// row returns nil unless a whole row of plain constants comes next.
func (s *listScanner) row() *pg.Node {
	var items []*pg.Node
	for more := s.accept("("); more; more = s.accept(",") {
		item := s.item()
		if item == nil {
			return nil
		}
		items = append(items, item)
	}
	if items == nil || !s.accept(")") {
		return nil
	}
	return pg.MakeListNode(items)
}

func (s *listScanner) item() *pg.Node {
	s.skipSpace()
	c := &pg.A_Const{Location: int32(s.at)}
	node := &pg.Node{Node: &pg.Node_AConst{AConst: c}}
	switch first := s.peek(); {
	case first == '\'':
		text, ok := s.quoted()
		if !ok {
			return nil
		}
		c.Val = &pg.A_Const_Sval{Sval: &pg.String{Sval: text}}
		return s.cast(node)
	case first == '-' || first-'0' <= 9:
		if !s.number(c) {
			return nil
		}
	case first == '$':
		s.at++
		s.skipDigits()
		n, err := strconv.ParseInt(s.sql[c.Location+1:s.at], 10, 32)
		if err != nil {
			return nil
		}
		return s.cast(pg.MakeParamRefNode(int32(n), c.Location))
	case s.word("null"):
		c.Isnull = true
	case s.word("true"):
		c.Val = &pg.A_Const_Boolval{Boolval: &pg.Boolean{Boolval: true}}
	case s.word("false"):
		c.Val = &pg.A_Const_Boolval{Boolval: &pg.Boolean{}}
	case s.word("default"):
		return &pg.Node{Node: &pg.Node_SetToDefault{SetToDefault: &pg.SetToDefault{Location: c.Location}}}
	default:
		return nil
	}
	return node
}

func (s *listScanner) quoted() (text string, ok bool) {
	start := s.at + 1
	for s.peek() == '\'' {
		length := strings.IndexByte(s.sql[s.at+1:], '\'')
		if length < 0 {
			return "", false
		}
		s.at += length + 2
	}
	return strings.ReplaceAll(s.sql[start:s.at-1], "''", "'"), true
}

func (s *listScanner) number(c *pg.A_Const) bool {
	if s.peek() == '-' {
		s.at++
	}
	if !s.skipDigits() {
		return false
	}
	whole := s.peek() != '.'
	if !whole {
		s.at++
		s.skipDigits()
	}
	text := s.sql[c.Location:s.at]
	if whole {
		// The grammar reads the digits before it negates them.
		if n, err := strconv.ParseInt(text, 10, 32); err == nil && n != -1<<31 {
			c.Val = &pg.A_Const_Ival{Ival: &pg.Integer{Ival: int32(n)}}
			return true
		}
	}
	c.Val = &pg.A_Const_Fval{Fval: &pg.Float{Fval: text}}
	return true
}

// The types to which drivers cast a literal. The grammar qualifies those whose names are keywords.
var listCasts = [...][]string{{"timestamptz"}, {systemSchema, "timestamp"}, {systemSchema, "time"}, {"date"}, {"uuid"}, {"bytea"}, {"jsonb"}}

// cast reads the cast that may follow a value.
func (s *listScanner) cast(value *pg.Node) *pg.Node {
	if !s.accept("::") {
		return value
	}
	cast := &pg.TypeCast{Arg: value, Location: int32(s.at - len("::"))}
	s.skipSpace()
	cast.TypeName = &pg.TypeName{Typemod: -1, Location: int32(s.at)}
	for _, name := range listCasts {
		if s.word(name[len(name)-1]) {
			for _, part := range name {
				cast.TypeName.Names = append(cast.TypeName.Names, pg.MakeStrNode(part))
			}
			return &pg.Node{Node: &pg.Node_TypeCast{TypeCast: cast}}
		}
	}
	return nil
}

// visitListed visits the children of the kinds of node that such lists are made of, without
// reflection. It reports whether the node is of one.
func visitListed(node proto.Message, visit func(proto.Message) bool) bool {
	switch n := node.(type) {
	case *pg.Node:
		switch inner := n.Node.(type) {
		case *pg.Node_AConst:
			Visit(inner.AConst, visit)
		case *pg.Node_ParamRef:
			Visit(inner.ParamRef, visit)
		default:
			return false
		}
	case *pg.A_Const:
		switch value := n.Val.(type) {
		case *pg.A_Const_Ival:
			Visit(value.Ival, visit)
		case *pg.A_Const_Fval:
			Visit(value.Fval, visit)
		case *pg.A_Const_Sval:
			Visit(value.Sval, visit)
		default:
			return false
		}
	case *pg.ParamRef, *pg.Integer, *pg.Float, *pg.Boolean, *pg.String:
	default:
		return false
	}
	return true
}
