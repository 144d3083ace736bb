package sql

import (
	"slices"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

func (e *env) viewRelation(r *catalog.Relation) (translate.Relation, error) {
	parsed, err := translate.Parse(r.View.Query)
	if err != nil {
		return translate.Relation{}, err
	}
	return translate.Relation{
		Columns: catalog.Shape(r.View.Columns),
		View:    parsed[0].Stmt.GetSelectStmt(),
		ViewEnv: &env{execution: e.execution, view: r},
	}, nil
}

// usedRelation resolves a name in a view's query to what it meant when the view
// was made.
func (e *env) usedRelation(name translate.Name) (translate.Relation, error) {
	uses, defs := e.view.View.Uses, e.tx.Definitions()
	i := slices.IndexFunc(uses, func(u catalog.Use) bool { return u.Schema == name.Schema && u.Name == name.Name })
	if i < 0 {
		if system, ok := e.systemRelation(name); ok {
			return system, nil
		}
	}
	if i < 0 || defs.Object(uses[i].Object).ID() == 0 {
		return translate.Relation{}, pgerr.New(pgerr.UndefinedTable, "relation %q of view %s does not exist", name.Name, e.view.Name)
	}
	return e.readable(defs, defs.Object(uses[i].Object))
}
