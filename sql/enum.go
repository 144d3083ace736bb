package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// Enum returns the type of the enum with a name, or one of kind Null.
func (e *env) Enum(name translate.Name) (pgdata.Type, error) {
	object, err := e.tx.Find(e.ctx, lake.Name(name))
	if e.view != nil {
		object, err = catalog.Object{}, nil
		for _, use := range e.view.View.Uses {
			if use.Schema == name.Schema && use.Name == name.Name {
				object = e.tx.Definitions().Object(use.Object)
			}
		}
	}
	if err != nil || !isEnum(object) {
		return pgdata.Type{}, err
	}
	if e.uses != nil {
		*e.uses = append(*e.uses, catalog.Use{Schema: name.Schema, Name: name.Name, Object: object.ID()})
	}
	return e.tx.Definitions().EnumType(object.ID()), nil
}

func isEnum(o catalog.Object) bool { return o.Relation != nil && o.Relation.Enum != nil }

func (x *execution) ownedEnum(parts []*pg.Node) (catalog.Object, error) {
	object, err := x.tx.Find(x.ctx, nameOf(parts))
	switch {
	case err != nil:
		return object, err
	case !isEnum(object):
		return object, pgerr.New(pgerr.UndefinedObject, "type %q does not exist", nameOf(parts))
	}
	return object, x.tx.Require(catalog.Owner, object)
}

// asDuplicateType words the clash of a type's name with another in its schema.
func asDuplicateType(err error, name string) error {
	if pgerr.Is(err, pgerr.DuplicateTable) {
		return pgerr.New(pgerr.DuplicateObject, "type %q already exists", name)
	}
	return err
}

// maxLabels bounds an enum, all of whose labels are in each query that orders it.
const maxLabels = 10_000

// withLabel returns an enum with one more label, at a position.
func (x *execution) withLabel(e catalog.Enum, at int, text string) (*catalog.Enum, error) {
	switch {
	case len(text) > maxName:
		return nil, pgerr.New(pgerr.InvalidName, "invalid enum label %q", text).WithDetail("Labels must be %d bytes or less.", maxName)
	case labelAt(&e, text) >= 0:
		return nil, pgerr.New(pgerr.DuplicateObject, "enum label %q already exists", text)
	case len(e.Labels) >= maxLabels:
		return nil, pgerr.New(pgerr.ProgramLimitExceeded, "an enum can have at most %d labels", maxLabels)
	}
	e.Labels = slices.Insert(slices.Clip(e.Labels), at, catalog.Label{ID: x.tx.Lake.Catalog.NewID(), Text: text})
	return &e, nil
}

func labelAt(e *catalog.Enum, text string) int {
	return slices.IndexFunc(e.Labels, func(l catalog.Label) bool { return l.Text == text })
}

func (x *execution) createEnum(stmt *pg.CreateEnumStmt) (err error) {
	name, e := nameOf(stmt.TypeName), &catalog.Enum{Array: x.tx.Lake.Catalog.NewID()}
	for i, text := range wordsOf(stmt.Vals) {
		if e, err = x.withLabel(*e, i, text); err != nil {
			return err
		}
	}
	return asDuplicateType(x.tx.CreateRelation(x.ctx, name, &catalog.Relation{Enum: e}), name.Name)
}

func (x *execution) addLabel(stmt *pg.AlterEnumStmt) error {
	if stmt.OldVal != "" {
		return pgerr.Unsupported("RENAME VALUE").WithHint("Rows hold the label itself. Add the new one, and UPDATE them.")
	}
	object, err := x.ownedEnum(stmt.TypeName)
	if err != nil {
		return err
	}
	r := *object.Relation
	at := len(r.Enum.Labels)
	if stmt.NewValNeighbor != "" && labelAt(r.Enum, stmt.NewVal) < 0 {
		if at = labelAt(r.Enum, stmt.NewValNeighbor); at < 0 {
			return pgerr.New(pgerr.InvalidParameterValue, "%q is not an existing enum label", stmt.NewValNeighbor)
		}
		if stmt.NewValIsAfter {
			at++
		}
	}
	if r.Enum, err = x.withLabel(*r.Enum, at, stmt.NewVal); err != nil {
		return x.skip(stmt.SkipIfNewValExists, pgerr.DuplicateObject, err)
	}
	return x.tx.PutRelation(x.ctx, &r)
}

// moveEnum gives an enum another schema or name, where that is not empty.
func (x *execution) moveEnum(named *pg.Node, schema, name string) error {
	object, err := x.ownedEnum(named.GetList().GetItems())
	if err != nil {
		return err
	}
	if user, ok := x.mentioning(object.Relation); ok {
		return pgerr.Unsupported("renaming a type that an expression of %s names", user)
	}
	name = cmp.Or(name, object.Relation.Name)
	return asDuplicateType(x.moveRelation(object.Relation, schema, name), name)
}

func (x *execution) dropEnums(stmt *pg.DropStmt) error {
	var objects []catalog.Object
	for _, node := range stmt.Objects {
		object, err := x.ownedEnum(node.GetTypeName().Names)
		if err != nil {
			if err := x.skip(stmt.MissingOk, pgerr.UndefinedObject, err); err != nil {
				return err
			}
			continue
		}
		if user, ok := x.mentioning(object.Relation); ok {
			return pgerr.New(pgerr.DependentObjectsExist, "cannot drop %s because other objects depend on it", object).
				WithDetail("An expression of %s names it.", user)
		}
		objects = append(objects, object)
	}
	return x.tx.Drop(x.ctx, objects, stmt.Behavior == pg.DropBehavior_DROP_CASCADE)
}

// withoutOwnCast returns a default without a cast to its column's enum, which would only tie it to that name.
func (x *execution) withoutOwnCast(expr *pg.Node, column pgdata.Type) *pg.Node {
	if cast := expr.GetTypeCast(); cast.GetArg().GetAConst() != nil && column.ValueEnum() != nil {
		if t, err := x.walk.Type(cast.TypeName); err == nil && t.OID() == column.OID() {
			return cast.Arg
		}
	}
	return expr
}

// portableText is expressionText in which each enum has its schema, so that it means the same on any search path.
func (x *execution) portableText(expr *pg.Node) (string, error) {
	text, err := expressionText(expr)
	if err != nil {
		return "", err
	}
	return rewritten(text, func(name *pg.TypeName) {
		// The translation reports a type that does not exist.
		if t, err := x.walk.Type(name); err == nil && t.ValueEnum() != nil {
			r := x.relation(catalog.ID(t.ValueEnum().OID - pgdata.FirstUserOID))
			name.Names = []*pg.Node{pg.MakeStrNode(x.tx.Definitions().Schema(r.Schema).Name), pg.MakeStrNode(r.Name)}
		}
	})
}

// mentioning returns an object whose defaults, checks or keys name an enum, if there is one.
func (x *execution) mentioning(enum *catalog.Relation) (catalog.Object, bool) {
	defs := x.tx.Definitions()
	name := lake.Name{Schema: defs.Schema(enum.Schema).Name, Name: enum.Name}
	names := func(text string) (found bool) {
		if text != "" {
			_, _ = rewritten(text, func(t *pg.TypeName) { found = found || nameOf(t.Names) == name }) // what was stored can be read
		}
		return found
	}
	for _, schema := range defs.Schemas {
		for _, o := range defs.Contents(schema.ID) {
			if slices.ContainsFunc(expressionsOf(o), names) {
				return o, true
			}
		}
	}
	return catalog.Object{}, false
}

func expressionsOf(o catalog.Object) (texts []string) {
	if r := o.Relation; r != nil && r.Index != nil {
		return append(slices.Clip(r.Index.Keys), r.Index.Where)
	}
	for _, c := range o.Columns() {
		texts = append(texts, c.Default)
	}
	for _, c := range constraintsOf(o) {
		texts = append(texts, c.Check)
	}
	return texts
}
