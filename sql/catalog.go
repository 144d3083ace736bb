package sql

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/sql/pgcatalog"
	"github.com/dredge/dredge/sql/translate"
)

// pgCatalog returns pg_catalog as the statement sees it.
func (e *env) pgCatalog() (*pgcatalog.Catalog, error) {
	defs, err := e.tx.Look(e.ctx)
	if err != nil {
		return nil, err
	}
	if e.catalog != nil && e.catalog.Definitions == defs {
		return e.catalog, nil
	}
	s := e.session
	e.catalog = pgcatalog.New(pgcatalog.Session{
		Definitions: defs, System: s.server.lake.Catalog.SystemRelations(), Functions: s.server.functions,
		Database: s.startup.Database, Role: e.tx.Role, SearchPath: e.tx.SearchPath,
		TempSchema: fmt.Sprintf("pg_temp_%d", s.startup.ProcessID),
		Texts: func(query string) ([]string, error) {
			return duck.Collect(e.ctx, e.tx.Conn(), query, func(r duck.Row) string { return r.Text(0) })
		},
		Sizes:    func() (map[catalog.ID]catalog.Size, error) { return e.tx.Sizes(e.ctx) },
		Settings: s.shownSettings, Activities: s.shownActivities, Prepared: s.shownStatements, Locks: sync.OnceValue(s.shownLocks),
		Results: e.viewResults,
	})
	return e.catalog, nil
}

func (x *execution) isCatalogRelation(name lake.Name) bool {
	_, ok := pgcatalog.Locate(name.Schema, name.Name, x.tx.SearchPath)
	return ok
}

// catalogRelation finds a relation of pg_catalog or information_schema.
func (e *env) catalogRelation(name translate.Name) (translate.Relation, bool) {
	schema, ok := pgcatalog.Locate(name.Schema, name.Name, e.tx.SearchPath)
	if !ok {
		return translate.Relation{}, false
	}
	columns, oid := pgcatalog.Columns(schema, name.Name), pgcatalog.TableOID(schema, name.Name)
	return translate.Relation{Columns: columns, TableOID: oid, Scan: func(needed filter.Condition) (string, error) {
		if e.walk.Describing {
			return pgcatalog.Empty(schema, name.Name), nil
		}
		c, err := e.pgCatalog()
		if err != nil {
			return "", err
		}
		return c.Query(schema, name.Name, needed)
	}}, true
}

// catalogCall writes a call of a function of pg_catalog.
func (e *env) catalogCall(name string, args []translate.Expr) (translate.Expr, bool, error) {
	c, err := e.pgCatalog()
	if err != nil {
		return translate.Expr{}, false, err
	}
	call, err := c.Call(name, args)
	return call, true, err
}

func (s *Session) shownSettings() (all []pgcatalog.Setting) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.settings.session)), maps.Keys(s.settings.local))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		definition, known := settingDefinitions()[name]
		all = append(all, pgcatalog.Setting{
			Name: cmp.Or(definition.name, name), Value: s.settings.text(name), Default: definition.initial,
			Reset: s.settings.initial[name], Fixed: definition.check == nil, Custom: !known,
		})
	}
	return all
}

func (s *Session) shownActivities() (all []pgcatalog.Activity) {
	for _, a := range s.server.activities(s.tx.Role) {
		all = append(all, pgcatalog.Activity{
			ProcessID: a.startup.ProcessID, Role: a.user, Database: a.startup.Database, User: a.startup.User,
			Application: a.application, State: a.state, Query: a.query,
			BackendStart: a.backendStart, TransactionStart: a.transactionStart, QueryStart: a.queryStart, StateChange: a.stateChange,
		})
	}
	return all
}

func (s *Session) shownStatements() (all []pgcatalog.Prepared) {
	for _, name := range slices.Sorted(maps.Keys(s.statements)) {
		if name == "" {
			continue
		}
		p := pgcatalog.Prepared{Name: name, Statement: s.statements[name].source}
		for _, param := range s.statements[name].params {
			p.Params = append(p.Params, param.Type)
		}
		all = append(all, p)
	}
	return all
}

func (s *Session) shownLocks() (all []pgcatalog.Lock) {
	pids := s.server.processIDs()
	for _, e := range s.tx.Owner().Table().Entries() {
		l := pgcatalog.Lock{Claim: e.Claim, ProcessID: pids[e.Owner]}
		for _, blocker := range e.Blockers {
			l.Blockers = append(l.Blockers, pids[blocker])
		}
		slices.Sort(l.Blockers)
		l.Blockers = slices.Compact(l.Blockers)
		all = append(all, l)
	}
	return all
}
