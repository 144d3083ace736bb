package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/retention"
	"github.com/dredge/dredge/pgerr"
)

// vacuum answers VACUUM and ANALYZE. Tools send VACUUM unasked, so it never
// removes anything.
func (x *execution) vacuum(stmt *pg.VacuumStmt) (string, error) {
	tag, analyze := "ANALYZE", true
	if stmt.IsVacuumcmd {
		tag, analyze = "VACUUM", slices.ContainsFunc(stmt.Options, func(o *pg.Node) bool { return o.GetDefElem().Defname == "analyze" })
		x.session.notify(pgerr.Notice("VACUUM removes nothing here").WithHint("metastore.checkpoint applies the retention options."))
	}
	scopes := []retention.Scope{{}}
	if stmt.Rels != nil {
		scopes = nil
	}
	for _, node := range stmt.Rels {
		name := tableName(node.GetVacuumRelation().Relation)
		object, err := x.resolve(name)
		if err == nil {
			err = x.tx.Require(catalog.Owner, object)
		}
		if err != nil {
			return "", err
		}
		if object.Table != nil { // the engine keeps a heap table's statistics itself
			scopes = append(scopes, retention.Scope{Table: &name})
		}
	}
	if !analyze {
		return tag, nil
	}
	if err := x.mayWrite(tag); err != nil {
		return "", err
	}
	for _, scope := range scopes {
		if _, err := retention.RecalculateStats(x.ctx, x.tx, scope); err != nil {
			return "", err
		}
	}
	return tag, nil
}
