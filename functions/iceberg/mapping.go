package iceberg

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
)

// mapped gives an id to the fields of a name, in files that have no ids.
func mapped(f lake.Field) iceberg.MappedField {
	m := iceberg.MappedField{FieldID: new(int(f.ID)), Names: []string{f.Name}}
	for _, part := range f.Parts {
		m.Fields = append(m.Fields, mapped(part))
	}
	return m
}

// checkFiles fails unless an engine would read every file as Dredge does, and
// returns the name mapping with which it would.
func (s *schema) checkFiles(files []catalog.File) (mapping iceberg.NameMapping, err error) {
	checked, meanings := map[*catalog.Layout]bool{}, map[string]catalog.ID{}
	name := func(c catalog.Column) {
		fields, _ := lake.Fields([]catalog.Column{c})
		meanings[c.Name] = c.ID
		if i := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return m.ID() == int(c.ID) }); i >= 0 {
			mapping[i].Names = append(mapping[i].Names, c.Name)
		} else {
			mapping = append(mapping, mapped(fields[0]))
		}
	}
	for _, f := range files {
		if checked[f.Layout] {
			continue
		}
		checked[f.Layout] = true
		stored, err := s.checkLayout(f.Layout)
		if err != nil {
			return nil, err
		}
		for _, c := range stored {
			switch meaning, known := meanings[c.Name]; {
			case !f.Layout.Foreign:
			case !known:
				name(c)
			case meaning != c.ID:
				return nil, refuseFiles("files from other writers use the name %q for two different columns", c.Name)
			}
		}
	}
	for _, c := range s.table.Columns {
		if _, known := meanings[c.Name]; !known {
			name(c)
		}
	}
	return mapping, nil
}

// checkLayout returns the columns as the files of a layout have them.
func (s *schema) checkLayout(l *catalog.Layout) (stored []catalog.Column, err error) {
	if l.Quirk != "" {
		return nil, refuseFiles("some of its files have %s", l.Quirk)
	}
	stored = make([]catalog.Column, len(l.Fields))
	for i, f := range l.Fields {
		stored[i] = catalog.Column{ID: f.Column, Name: f.Name}
		if stored[i].Type, err = pgdata.ParseType(f.Type); err != nil || !representable(stored[i].Type) {
			return nil, refuseFiles("some of its files hold %q as %s, which Iceberg lacks", f.Name, f.Type)
		}
	}
	for _, c := range s.table.Columns {
		switch i := l.Index(c.ID); {
		case i < 0 && c.Initial != nil && !slices.Contains(l.Absent, c.ID):
			return nil, refuseFiles("some of its files are older than column %q, and Iceberg would read NULL there and not the default", c.Name)
		case i >= 0 && !promotes(stored[i].Type, c.Type):
			return nil, refuseFiles("some of its files hold column %q as %s, which Iceberg cannot read as %s", c.Name, stored[i].Type, c.Type)
		case i >= 0 && c.Type.Kind == pgdata.Decimal && decimalWidth(stored[i].Type) != decimalWidth(c.Type):
			s.widened = c.Name
		}
	}
	return stored, nil
}

// decimalWidth returns the bytes in which the engine holds a decimal.
func decimalWidth(t pgdata.Type) int {
	switch {
	case t.Precision <= 9:
		return 4
	case t.Precision <= 18:
		return 8
	}
	return 16
}
