package pgcatalog

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgdata"
)

//go:embed shapes.txt
var shapesText string

// shape is a relation without its rows.
type shape struct {
	schema, name, kind string
	oid                oid
	columns            []catalog.Column
}

type shapeSet struct {
	listed []*shape // in pg_class
	byName map[[2]string]*shape
}

var shapes = sync.OnceValue(func() shapeSet {
	set := shapeSet{byName: map[[2]string]*shape{}}
	var s *shape
	for line := range strings.Lines(shapesText) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case line[0] == '\t':
			for _, word := range words {
				word, nullable := strings.CutSuffix(word, "?")
				name, typeName, _ := strings.Cut(word, ":")
				s.columns = append(s.columns, catalog.Column{Name: name, Type: typeNamed(typeName), NotNull: !nullable})
			}
		default:
			s = &shape{kind: words[2]}
			s.schema, s.name, _ = strings.Cut(words[0], ".")
			s.oid, _ = strconv.ParseInt(words[1], 10, 64)
			if set.byName[[2]string{s.schema, s.name}] = s; s.oid != 0 {
				set.listed = append(set.listed, s)
			}
		}
	}
	return set
})

// typeNamed returns a built-in type by its name in pg_type.
func typeNamed(name string) pgdata.Type {
	if element, isArray := strings.CutPrefix(name, "_"); isArray {
		return pgdata.ListOf(typeNamed(element))
	}
	all := pgdata.Builtins()
	return all[slices.IndexFunc(all, func(b pgdata.Builtin) bool { return b.Name == name })].Type()
}

// Locate returns the schema of the system relation that a name stands for. It
// is pg_catalog for a bare name, unless the search path has information_schema.
func Locate(schemaName, name string, searchPath []string) (string, bool) {
	if schemaName == "" {
		if schemaName = SystemSchema; !strings.HasPrefix(name, "pg_") && slices.Contains(searchPath, InformationSchema) {
			schemaName = InformationSchema
		}
	}
	return schemaName, shapes().byName[[2]string{schemaName, name}] != nil
}
