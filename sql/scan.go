package sql

import (
	"fmt"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/catalog/filter"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/sql/translate"
)

// lakeRelation is a version of a lake table.
func (x *execution) lakeRelation(v lake.Version) translate.Relation {
	return translate.Relation{
		Columns: catalog.Shape(v.Columns()),
		Scan:    x.scanner(v, false),
		Count: func() (string, error) {
			if x.walk.Describing {
				return "0::BIGINT", nil
			}
			if _, err := x.tx.View(x.ctx); err != nil {
				return "", err
			}
			count, err := x.tx.RowCount(x.ctx, v.Table, v.At)
			return fmt.Sprintf("%d::BIGINT", count), err
		},
	}
}

func (x *execution) scanner(v lake.Version, hidden bool) func(filter.Condition) (string, error) {
	return func(needed filter.Condition) (string, error) {
		if x.walk.Describing {
			return lake.EmptyScan(v.Columns(), hidden), nil
		}
		if _, err := x.tx.View(x.ctx); err != nil {
			return "", err
		}
		scan, _, err := x.tx.Scan(x.ctx, v, needed, hidden)
		return scan, err
	}
}
