package sql

import (
	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/functions"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// inputRelation is the rows of files that the session's role may load. A view lends no right to
// them, since its arguments could come from a table, and its owner must have the right too.
func (e *env) inputRelation(f *functions.Function, input *lake.Input) (translate.Relation, error) {
	if e.view != nil && !input.Allows(e.tx.Definitions(), e.role()) {
		return translate.Relation{}, pgerr.New(pgerr.InsufficientPrivilege, "permission denied: the owner of view %s may not load the files that it reads", e.view.Name)
	}
	// Each pass of the walk asks again, and to guess reads every file.
	columns := e.inputColumns[input.String()]
	if columns == nil {
		found, _, err := e.tx.InputColumns(e.ctx, input)
		if err != nil {
			return translate.Relation{}, err
		}
		if e.inputColumns == nil {
			e.inputColumns = map[string][]pgdata.Column{}
		}
		columns = catalog.Shape(found)
		e.inputColumns[input.String()] = columns
	}
	return translate.Relation{Columns: columns, Scan: func(filter.Condition) (string, error) {
		if e.walk.Describing || e.probing {
			empty := make([]catalog.Column, len(columns))
			for i, c := range columns {
				empty[i] = catalog.Column{Name: c.Name, Type: c.Type}
			}
			return lake.EmptyScan(empty, false), nil
		}
		e.scannedRows += fewRows + 1 // their number is not known
		rows, _, err := e.tx.ReadInput(e.ctx, input, lake.Name{Schema: catalog.ViewSchema, Name: f.Name}, columns)
		return rows, err
	}}, nil
}
