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
			if x.walk.Describing || x.probing {
				return "0::BIGINT", nil
			}
			if err := x.noteScan(v, 0); err != nil {
				return "", err
			}
			count, err := x.tx.RowCount(x.ctx, v.Table, v.At)
			return fmt.Sprintf("%d::BIGINT", count), err
		},
	}
}

func (x *execution) scanner(v lake.Version, hidden bool) func(filter.Condition) (string, error) {
	return func(needed filter.Condition) (string, error) {
		if x.walk.Describing || x.probing {
			return lake.EmptyScan(v.Columns(), hidden), nil
		}
		scan, files, err := x.tx.Scan(x.ctx, v, needed, hidden)
		if err != nil {
			return "", err
		}
		if !hidden { // or else it is the table to be changed, whose files have their own conflicts
			x.tx.NoteRead(catalog.Object{Table: v.Table})
		}
		for _, f := range files {
			x.scannedRows += f.Rows
		}
		return scan, x.noteScan(v, len(files))
	}
}

func (x *execution) noteScan(v lake.Version, files int) error {
	if x.scans == nil {
		return nil
	}
	total, err := x.tx.FileCount(x.ctx, v.Table, v.At)
	*x.scans = append(*x.scans, fmt.Sprintf("Lake scan on %s: %d of %d files read", v.Table, files, total))
	return err
}
