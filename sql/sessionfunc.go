package sql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// sessionFunction is one of PostgreSQL's functions that act on sessions. Like a
// metastore function, it runs in Go, exactly as often as its statement says.
type sessionFunction struct {
	params   []pgdata.Kind
	optional int // how many of the last params may be left out
	result   func(count string, args []translate.Expr) translate.Expr
	run      func(x *execution, args []string) (bool, error)
}

// The counts in which a session function's result travels.
const (
	countNull = iota - 1
	countFalse
	countTrue
)

func asBool(count string, _ []translate.Expr) translate.Expr {
	return constant(fmt.Sprintf("nullif(%s, %d)", count, countNull), pgdata.Bool.Type())
}

func asVoid(string, []translate.Expr) translate.Expr { return constant("''", pgdata.Text.Type()) }

var advisoryName = regexp.MustCompile(`^pg_(try_)?advisory_(xact_)?(un)?lock(_shared)?$`)

func findSessionFunction(name string) (sessionFunction, bool) {
	switch name {
	case "pg_advisory_unlock_all":
		return sessionFunction{result: asVoid, run: func(x *execution, _ []string) (bool, error) {
			x.session.advisory.unlockAll()
			return true, nil
		}}, true
	case "pg_cancel_backend", "pg_terminate_backend":
		return sessionFunction{params: []pgdata.Kind{pgdata.Int32}, result: asBool, run: func(x *execution, args []string) (bool, error) {
			return x.signal(args[0], name == "pg_terminate_backend")
		}}, true
	case "pg_sleep":
		return sessionFunction{params: []pgdata.Kind{pgdata.Float64}, result: asVoid, run: (*execution).sleep}, true
	case "set_config":
		return sessionFunction{
			params: []pgdata.Kind{pgdata.Text, pgdata.Text, pgdata.Bool},
			result: func(_ string, args []translate.Expr) translate.Expr {
				if len(args) < 2 {
					return asVoid("", nil)
				}
				return constant(args[1].SQL, pgdata.Text.Type())
			},
			run: func(x *execution, args []string) (bool, error) {
				return true, x.session.set(x.ctx, args[0], &args[1], args[2] == "t")
			},
		}, true
	}
	m := advisoryName.FindStringSubmatch(name)
	if m == nil || m[3] != "" && m[1]+m[2] != "" {
		return sessionFunction{}, false
	}
	call := advisoryCall{try: m[1] != "", transactional: m[2] != "", unlock: m[3] != "", shared: m[4] != ""}
	f := sessionFunction{params: []pgdata.Kind{pgdata.Int64, pgdata.Int64}, optional: 1, result: asVoid}
	if call.try || call.unlock {
		f.result = asBool
	}
	f.run = func(x *execution, args []string) (bool, error) { return x.advisory(call, args) }
	return f, true
}

func (e *env) sessionRoutine(name translate.Name) (translate.Routine, bool) {
	if name.Schema != "" && name.Schema != "pg_catalog" {
		return translate.Routine{}, false
	}
	f, ok := findSessionFunction(name.Name)
	counts := func(call translate.Call) ([]int64, error) { return e.callSession(name.Name, f, call) }
	return translate.Routine{
		Changes: true, Counts: counts, Result: f.result,
		ArgType: func(position int, _ string) pgdata.Type {
			if position >= len(f.params) {
				return pgdata.Text.Type()
			}
			return f.params[position].Type()
		},
		Rows: func(call translate.Call) (translate.Relation, error) {
			if name.Name == "set_config" {
				return translate.Relation{}, pgerr.Unsupported("set_config in FROM")
			}
			results, err := counts(call)
			value := f.result("count", nil)
			rows := fmt.Sprintf("(SELECT %s AS %s FROM unnest(%s) AS result(count))", value.SQL, duck.Ident(name.Name), duck.Ints(results))
			return e.engineRelation([]pgdata.Column{{Name: name.Name, Type: value.Type}}, rows), err
		},
	}, ok
}

func (e *env) callSession(name string, f sessionFunction, call translate.Call) (counts []int64, err error) {
	n := len(call.Names)
	if n > len(f.params) || n < len(f.params)-f.optional || slices.ContainsFunc(call.Names, func(name string) bool { return name != "" }) {
		return nil, pgerr.New(pgerr.UndefinedFunction, "function %s does not exist with these arguments", name)
	}
	// It would act on the session of whoever refreshes, and set_config would give the rest of the query that role's rights.
	if e.materializing {
		return nil, pgerr.Unsupported("%s in a materialized view", name)
	}
	if call.Skip {
		return nil, nil
	}
	e.consumed = true
	query := call.Args
	if n > 0 {
		alias := func(i int) string { return fmt.Sprintf("argument%d", i) }
		typed := duck.Join(inOrder(n), func(i int) string { return duck.Cast(alias(i), f.params[i].Type()) })
		query = fmt.Sprintf("SELECT %s FROM (%s) AS arguments(%s)", typed, query, duck.Join(inOrder(n), alias))
	}
	err = e.tx.Conn().Each(e.ctx, query, func(row duck.Row) error {
		args := make([]string, n)
		for i := range args {
			if row.Null(i) {
				counts = append(counts, countNull)
				return nil
			}
			args[i] = *textOf(row, i)
		}
		done, err := f.run(e.execution, args)
		if counts = append(counts, countFalse); done {
			counts[len(counts)-1] = countTrue
		}
		return err
	})
	return counts, err
}

// signal cancels another session's statement, or ends the session.
func (x *execution) signal(pid string, terminate bool) (bool, error) {
	defs := x.tx.Definitions()
	for _, a := range x.session.server.activities(x.tx.Role) {
		switch {
		case fmt.Sprint(a.startup.ProcessID) != pid:
			continue
		case !defs.IsAdmin(x.tx.Role) && (defs.IsAdmin(a.user) || !defs.IsMember(x.tx.Role, a.user)):
			return false, pgerr.New(pgerr.InsufficientPrivilege, "permission denied to signal another role's session")
		case terminate:
			a.startup.Terminate(pgerr.New(pgerr.AdminShutdown, "%w", retention.ErrTerminated))
		default:
			a.startup.Cancel(pgerr.New(pgerr.QueryCanceled, "canceling statement due to user request"))
		}
		return true, nil
	}
	x.session.notify(pgerr.Warning("PID %s is not a PostgreSQL backend process", pid))
	return false, nil
}

func (x *execution) sleep(args []string) (bool, error) {
	const year = 365 * 24 * 3600
	seconds, _ := strconv.ParseFloat(args[0], 64)
	select {
	case <-time.After(time.Duration(min(seconds, year) * float64(time.Second))):
		return true, nil
	case <-x.ctx.Done():
		return false, context.Cause(x.ctx)
	}
}
