package translate

import (
	"errors"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/dredge/dredge/pgerr"
)

// maxNesting bounds the estimate of a tree's depth. The parser serialises its
// tree recursively in C, where running out of stack ends the process.
const maxNesting = 3000

// A parse tree takes hundreds of bytes for each token, so a query is bounded well
// below the size of a message.
const (
	maxQueryBytes  = 32 << 20
	maxQueryTokens = 4_000_000
)

func tooLong() error {
	return pgerr.New(pgerr.ProgramLimitExceeded, "a query can have at most %d MB and %d tokens", maxQueryBytes>>20, maxQueryTokens).
		WithHint("Load rows with COPY, and pass large values as parameters.")
}

// Parse splits text into statements, with PostgreSQL's grammar.
func Parse(sql string) ([]*pg.RawStmt, error) {
	if strings.IndexByte(sql, 0) >= 0 {
		return nil, pgerr.New(pgerr.InvalidEncoding, `invalid byte sequence for encoding "UTF8": 0x00`)
	}
	if len(sql) > maxQueryBytes {
		return nil, tooLong()
	}
	if statements := parseLists(sql); statements != nil {
		return statements, nil
	}
	if len(sql) > maxNesting {
		scanned, err := pg.Scan(sql)
		if err != nil {
			return nil, parseError(err)
		}
		if len(scanned.Tokens) > maxQueryTokens {
			return nil, tooLong()
		}
		if nesting(scanned.Tokens) > maxNesting {
			return nil, tooDeep()
		}
	}
	tree, err := pg.Parse(sql)
	if err != nil {
		return nil, parseError(err)
	}
	return tree.Stmts, nil
}

func parseError(err error) error {
	syntax, ok := errors.AsType[*parser.Error](err)
	switch {
	case ok:
		failure := pgerr.New(pgerr.SyntaxError, "%s", syntax.Message)
		failure.Position = syntax.Cursorpos
		return failure
	case strings.Contains(err.Error(), "UTF-8"):
		return pgerr.New(pgerr.InvalidEncoding, `invalid byte sequence for encoding "UTF8"`)
	case strings.Contains(err.Error(), "recursion"):
		return tooDeep()
	}
	return err
}

func tooDeep() *pgerr.Error {
	return pgerr.New(pgerr.StatementTooComplex, "statement is nested too deeply")
}

// bracket measures what lies between a pair of brackets, or CASE and END: a
// series of items that become siblings in the tree.
type bracket struct {
	isCase    bool
	inBetween bool // the next AND belongs to a BETWEEN
	chain     int  // joins and set operations, which nest across items
	operators int  // in the current item
	inner     int  // the deepest bracket in the current item
	deepest   int  // of the finished items
}

func (b *bracket) endItem() {
	b.deepest = max(b.deepest, b.operators+b.inner)
	b.operators, b.inner = 0, 0
}

// nesting returns an upper bound on the depth of the tree that tokens parse to,
// taking every operator and keyword of an item to add a level.
func nesting(tokens []*pg.ScanToken) int {
	open := []bracket{{}}
	pop := func() (wasCase bool) {
		closed := open[len(open)-1]
		closed.endItem()
		open = open[:len(open)-1]
		outer := &open[len(open)-1]
		outer.inner = max(outer.inner, closed.chain+closed.deepest+1)
		return closed.isCase
	}
	deepest, previous := 0, pg.Token_NUL
	for _, t := range tokens {
		token, top := t.Token, &open[len(open)-1]
		if token == pg.Token_SQL_COMMENT || token == pg.Token_C_COMMENT {
			continue
		}
		if previous == pg.Token_ASCII_46 && t.KeywordKind != pg.KeywordKind_NO_KEYWORD {
			token = pg.Token_IDENT
		}
		previous = token
		switch token {
		case pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_PARAM, pg.Token_ASCII_46:
		case pg.Token_ASCII_40, pg.Token_ASCII_91, pg.Token_CASE:
			open = append(open, bracket{isCase: token == pg.Token_CASE})
		case pg.Token_ASCII_41, pg.Token_ASCII_93:
			// A CASE that is still open was a column label.
			for more := true; more && len(open) > 1; {
				more = pop()
			}
		case pg.Token_END_P:
			if top.isCase {
				pop()
			}
		case pg.Token_JOIN, pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT:
			top.chain++
			top.endItem()
		case pg.Token_BETWEEN:
			top.inBetween = true
			top.operators++
		case pg.Token_AND:
			if !top.inBetween {
				top.endItem()
			}
			top.inBetween = false
		case pg.Token_ASCII_44, pg.Token_OR, pg.Token_WHEN:
			top.endItem()
		case pg.Token_ASCII_59:
			top.endItem()
			if len(open) == 1 {
				deepest, *top = max(deepest, top.chain+top.deepest), bracket{}
			}
		default:
			top.operators++
		}
	}
	for len(open) > 1 {
		pop()
	}
	open[0].endItem()
	return max(deepest, open[0].chain+open[0].deepest)
}

// Visit calls visit for a node and everything in it, parents first. It passes
// over the children of a node for which visit returns false.
func Visit(node proto.Message, visit func(proto.Message) bool) {
	if node == nil || !node.ProtoReflect().IsValid() || !visit(node) || visitListed(node, visit) {
		return
	}
	node.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				Visit(v.List().Get(i).Message().Interface(), visit)
			}
		default:
			Visit(v.Message().Interface(), visit)
		}
		return true
	})
}
