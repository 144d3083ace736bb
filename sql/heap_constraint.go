package sql

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// addConstraint adds a table's constraint, or one that was written on a column.
func (d *heapDraft) addConstraint(c *pg.Constraint, column string) error {
	names := []string{column}
	if column == "" {
		names = wordsOf(slices.Concat(c.Keys, c.FkAttrs))
	}
	switch {
	case d.constraintAt(c.Conname) >= 0:
		return d.duplicateConstraint(c.Conname)
	case c.Contype == pg.ConstrType_CONSTR_FOREIGN:
		return d.addForeignKey(c, names)
	case c.Contype != pg.ConstrType_CONSTR_CHECK && c.Contype != pg.ConstrType_CONSTR_PRIMARY && c.Contype != pg.ConstrType_CONSTR_UNIQUE:
		return unsupportedConstraint(c)
	case c.Deferrable || c.SkipValidation || c.NullsNotDistinct || c.Including != nil || c.Options != nil || c.Indexname != "" || c.Indexspace != "":
		return pgerr.Unsupported("a constraint with DEFERRABLE, NOT VALID, NULLS NOT DISTINCT, INCLUDE, WITH or USING INDEX")
	case c.Contype == pg.ConstrType_CONSTR_CHECK:
		return d.addCheck(c.Conname, c.RawExpr)
	}
	return d.addKey(c.Conname, names, c.Contype == pg.ConstrType_CONSTR_PRIMARY)
}

func (d *heapDraft) duplicateConstraint(name string) error {
	return pgerr.New(pgerr.DuplicateObject, "constraint %q for relation %q already exists", name, d.table.Name)
}

func (d *heapDraft) constraintAt(name string) int {
	return slices.IndexFunc(d.Constraints, func(c catalog.Constraint) bool { return c.Name == name })
}

func (d *heapDraft) primaryKey() []catalog.ID {
	for _, c := range d.Constraints {
		if c.Kind == catalog.PrimaryKey {
			return c.Columns
		}
	}
	return nil
}

func (d *heapDraft) addKey(name string, columns []string, primary bool) error {
	kind, generated := catalog.Unique, d.freeName(columns, "key")
	if primary {
		if d.primaryKey() != nil {
			return pgerr.New(pgerr.InvalidTableDefinition, "multiple primary keys for table %q are not allowed", d.table.Name)
		}
		kind, generated = catalog.PrimaryKey, d.freeName(nil, "pkey")
	}
	if name == "" {
		name = generated
	}
	index, err := d.addIndex(name, columns, true)
	if err != nil {
		return err
	}
	for _, id := range index.Index.Columns {
		c := &d.Columns[columnAt(d.Columns, id)]
		c.NotNull = c.NotNull || primary
	}
	d.Constraints = append(d.Constraints, catalog.Constraint{
		ID: d.tx.Lake.Catalog.NewID(), Name: name, Kind: kind, Columns: index.Index.Columns, Index: index.ID,
	})
	return nil
}

func (d *heapDraft) columnIDs(names []string) (ids []catalog.ID, err error) {
	for _, name := range names {
		c, err := d.column(name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(ids, c.ID) {
			return nil, pgerr.New(pgerr.DuplicateColumn, "column %q appears twice in a key or index", name)
		}
		ids = append(ids, c.ID)
	}
	return ids, nil
}

func (d *heapDraft) addIndex(name string, columns []string, unique bool) (_ *catalog.Relation, err error) {
	index := &catalog.Index{Table: d.table.ID, Unique: unique}
	if index.Columns, err = d.columnIDs(columns); err != nil {
		return nil, err
	}
	if unique {
		d.newKey = name
	}
	r := &catalog.Relation{Index: index}
	return r, d.addBeside(name, r)
}

// storedExpression returns the text of an expression over the table's row, in which
// columns have their bare names, and adds those that it uses to a list.
func (d *heapDraft) storedExpression(expr *pg.Node, used *[]catalog.ID) (string, error) {
	text, err := d.portableText(expr)
	if err != nil {
		return "", err
	}
	return rewritten(text, func(ref *pg.ColumnRef) {
		if len(ref.Fields) == 2 && ref.Fields[0].GetString_().GetSval() == d.table.Name {
			ref.Fields = ref.Fields[1:]
		}
		// The translation reports a column that does not exist.
		if column, err := d.column(ref.Fields[0].GetString_().GetSval()); err == nil && !slices.Contains(*used, column.ID) {
			*used = append(*used, column.ID)
		}
	})
}

func (d *heapDraft) addCheck(name string, condition *pg.Node) (err error) {
	c := catalog.Constraint{ID: d.tx.Lake.Catalog.NewID(), Name: name, Kind: catalog.Check}
	condition = proto.CloneOf(condition)
	fixing := translate.Walk{Env: &env{execution: d.execution}, Describing: true, Fixing: true}
	_, _ = fixing.Check(condition, catalog.Shape(d.Columns)) // its faults are reported when the table is whole
	c.Check, err = d.storedExpression(condition, &c.Columns)
	switch {
	case name != "":
	case len(c.Columns) == 1:
		c.Name = d.freeName(columnNames(d.Columns, c.Columns), "check")
	default:
		c.Name = d.freeName(nil, "check")
	}
	d.Constraints = append(d.Constraints, c)
	return err
}

// rewritten returns a stored expression after a change to its nodes of one kind.
func rewritten[T proto.Message](text string, change func(T)) (string, error) {
	expr, err := parseExpression(text)
	if err != nil {
		return "", err
	}
	translate.Visit(expr, func(m proto.Message) bool {
		if node, ok := m.(T); ok {
			change(node)
		}
		return true
	})
	return expressionText(expr)
}

func (d *heapDraft) missingConstraint(name string) error {
	return pgerr.New(pgerr.UndefinedObject, "constraint %q of relation %q does not exist", name, d.table.Name)
}

func (d *heapDraft) dropConstraint(name string, cascade bool) error {
	i := d.constraintAt(name)
	if i < 0 {
		return d.missingConstraint(name)
	}
	index := d.relation(d.Constraints[i].Index)
	if d.Constraints = slices.Delete(d.Constraints, i, i+1); index == nil {
		return nil
	}
	return d.dropIndex(index, cascade)
}

// renameConstraint renames a constraint, and the index that stands for it.
func (d *heapDraft) renameConstraint(from, to string) error {
	i := d.constraintAt(from)
	switch {
	case i < 0:
		return d.missingConstraint(from)
	case d.constraintAt(to) >= 0:
		return d.duplicateConstraint(to)
	}
	d.Constraints[i].Name = to
	if index := d.relation(d.Constraints[i].Index); index != nil {
		return d.moveRelation(index, "", to)
	}
	return nil
}

// maxName is the most bytes in a name.
const maxName = 63

// freeName makes up a name such as orders_id_key. To fit, the longer of its first
// two parts is cut; to be free, the last is numbered.
func (d *heapDraft) freeName(columns []string, label string) string {
	for n := 0; ; n++ {
		first, middle, last := d.table.Name, strings.Join(append([]string{""}, columns...), "_"), "_"+label
		if n > 0 {
			last += strconv.Itoa(n)
		}
		for len(first)+len(middle)+len(last) > maxName {
			if len(first) >= len(middle) {
				first = first[:len(first)-1]
			} else {
				middle = middle[:len(middle)-1]
			}
		}
		name := strings.ToValidUTF8(first, "") + strings.ToValidUTF8(middle, "") + last
		if d.constraintAt(name) < 0 && d.tx.Definitions().Named(d.table.Schema, name).ID() == 0 {
			return name
		}
	}
}
