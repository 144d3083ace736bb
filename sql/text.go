package sql

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// withoutPosition is for an error in text other than the client's statement.
func withoutPosition(err error) error {
	plain := *pgerr.From(err)
	plain.Position = 0
	return &plain
}

// parseExpression parses text that must be one expression and nothing more.
func parseExpression(text string) (*pg.Node, error) {
	parsed, err := translate.Parse("SELECT " + strings.TrimSpace(text))
	if err != nil {
		return nil, withoutPosition(err)
	}
	if len(parsed) == 1 {
		if stmt := parsed[0].Stmt.GetSelectStmt(); len(stmt.GetTargetList()) == 1 {
			if expr := stmt.TargetList[0].GetResTarget().Val; proto.Equal(stmt, selectOf(expr)) {
				return expr, nil
			}
		}
	}
	return nil, pgerr.New(pgerr.SyntaxError, "the text must be a single expression")
}

// selectOf returns SELECT expr, as the parser gives it.
func selectOf(expr *pg.Node) *pg.SelectStmt {
	return &pg.SelectStmt{
		TargetList:  []*pg.Node{pg.MakeResTargetNodeWithVal(expr, int32(len("SELECT ")))},
		LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT, Op: pg.SetOperation_SETOP_NONE,
	}
}

// expressionText returns an expression in PostgreSQL's SQL, to be stored.
func expressionText(expr *pg.Node) (string, error) {
	text, err := statementText(&pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: selectOf(expr)}})
	return strings.TrimPrefix(text, "SELECT "), err
}

func statementText(stmt *pg.Node) (string, error) {
	tree, err := pg.Parse("") // for its version, which the deparser checks
	if err != nil {
		return "", err
	}
	tree.Stmts = []*pg.RawStmt{{Stmt: stmt}}
	return pg.Deparse(tree)
}
