package sql

import (
	"fmt"
	"runtime"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/pgcatalog"
	"github.com/dredge/dredge/sql/translate"
)

// serverVersion is the PostgreSQL version that Dredge passes for. Clients
// choose their catalog queries by it.
const (
	serverVersion    = "15.0"
	serverVersionNum = "150000"
)

// Builtin implements translate.Env.
func (e *env) Builtin(name string, args []translate.Expr) (translate.Expr, bool, error) {
	if call, ok, err := e.sequenceCall(name, args); ok {
		return call, true, err
	}
	if pgcatalog.Answers(name, args) {
		return e.catalogCall(name, args)
	}
	s := e.session
	if len(args) > 0 {
		return translate.Expr{}, false, nil
	}
	switch name {
	case "current_user", "current_role", "user":
		return nameConstant(s.tx.Author), true, nil
	case "session_user":
		return nameConstant(s.startup.User), true, nil
	case "current_database", "current_catalog":
		return nameConstant(s.startup.Database), true, nil
	case "pg_backend_pid":
		return constant(fmt.Sprint(s.startup.ProcessID), pgdata.Int32.Type()), true, nil
	case "version":
		text := fmt.Sprintf("PostgreSQL %s (Dredge %s) on %s-%s, 64-bit", serverVersion, s.server.version, runtime.GOARCH, runtime.GOOS)
		return constant(duck.Quote(text), pgdata.Text.Type()), true, nil
	}
	return translate.Expr{}, false, nil
}

func constant(sql string, t pgdata.Type) translate.Expr {
	return translate.Expr{SQL: duck.Cast(sql, t), Type: t}
}

func nameType() pgdata.Type { return pgdata.Type{Kind: pgdata.Text, Declared: pgdata.OIDName} }

func nameConstant(name string) translate.Expr { return constant(duck.Quote(name), nameType()) }
