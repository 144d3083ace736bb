package sql

import (
	"math"
	"regexp"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

func notCountable() error {
	return pgerr.New(pgerr.InvalidParameterValue, "the type of a sequence or identity column must be smallint, integer, or bigint")
}

func optionInteger(option *pg.DefElem) (int64, error) {
	text := option.Arg.GetFloat().GetFval() // which is how the parser holds a large integer
	if text == "" {
		return int64(option.Arg.GetInteger().GetIval()), nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, pgerr.New(pgerr.InvalidTextRepresentation, "invalid input syntax for type bigint: %q", text)
	}
	return n, nil
}

// readSequence reads the options of a sequence. Only AS narrows its range, so
// that a serial column can be widened later.
func readSequence(t pgdata.Type, options []*pg.Node) (_ *catalog.Sequence, err error) {
	s, largest, given := &catalog.Sequence{}, int64(math.MaxInt64), map[string]int64{}
	for _, node := range options {
		switch option := node.GetDefElem(); option.Defname {
		case "as":
			t, err = translate.Type(option.Arg.GetTypeName())
			largest = largestOf(t)
		case "cycle":
			s.Cycle = option.Arg.GetBoolean().GetBoolval()
		case "increment", "minvalue", "maxvalue", "start", "cache": // a cache promises nothing
			if option.Arg != nil {
				given[option.Defname], err = optionInteger(option)
			}
		default:
			err = pgerr.Unsupported("the sequence option %s here", option.Defname)
		}
		if err != nil {
			return nil, err
		}
	}
	value := func(name string, otherwise int64) int64 {
		if n, ok := given[name]; ok {
			return n
		}
		return otherwise
	}
	if s.Increment = value("increment", 1); s.Increment > 0 {
		s.Min, s.Max = value("minvalue", 1), value("maxvalue", largest)
		s.Start = value("start", s.Min)
	} else {
		s.Min, s.Max = value("minvalue", -largest-1), value("maxvalue", -1)
		s.Start = value("start", s.Max)
	}
	switch {
	case largestOf(t) == 0:
		return nil, notCountable()
	case s.Increment == 0:
		return nil, pgerr.New(pgerr.InvalidParameterValue, "INCREMENT must not be zero")
	case s.Min >= s.Max:
		return nil, pgerr.New(pgerr.InvalidParameterValue, "MINVALUE (%d) must be less than MAXVALUE (%d)", s.Min, s.Max)
	}
	return s, nil
}

func largestOf(t pgdata.Type) int64 {
	return map[pgdata.Kind]int64{pgdata.Int16: math.MaxInt16, pgdata.Int32: math.MaxInt32, pgdata.Int64: math.MaxInt64}[t.Kind]
}

// startSequence makes a sequence in the engine, in place of any that is there.
func (x *execution) startSequence(r *catalog.Relation, first int64) error {
	if s := r.Sequence; first < s.Min || first > s.Max {
		return pgerr.New(pgerr.InvalidParameterValue, "START value (%d) must be between MINVALUE (%d) and MAXVALUE (%d)", first, s.Min, s.Max)
	}
	return x.heap().Start(x.ctx, r, first)
}

func (x *execution) createSequence(stmt *pg.CreateSeqStmt) error {
	x.noteUnlogged(stmt.Sequence)
	temporary, err := isTemporary(stmt.Sequence)
	if err != nil {
		return err
	}
	var own, later []*pg.Node
	for _, option := range stmt.Options {
		if option.GetDefElem().Defname == "owned_by" {
			later = append(later, option)
		} else {
			own = append(own, option)
		}
	}
	r := &catalog.Relation{Temporary: temporary}
	if r.Sequence, err = readSequence(pgdata.Int64.Type(), own); err != nil {
		return err
	}
	if err := x.tx.CreateRelation(x.ctx, tableName(stmt.Sequence), r); err != nil {
		return x.skip(stmt.IfNotExists, pgerr.DuplicateTable, err)
	}
	if err := x.startSequence(r, r.Sequence.Start); err != nil {
		return err
	}
	return x.changeSequence(r, later)
}

func (x *execution) alterSequence(stmt *pg.AlterSeqStmt) error {
	object, err := x.owned(tableName(stmt.Sequence), pg.ObjectType_OBJECT_SEQUENCE)
	if err != nil {
		return x.skip(stmt.MissingOk, pgerr.UndefinedTable, err)
	}
	return x.changeSequence(object.Relation, stmt.Options)
}

func (x *execution) changeSequence(r *catalog.Relation, options []*pg.Node) (err error) {
	for _, node := range options {
		switch option := node.GetDefElem(); {
		case option.Defname == "owned_by":
			err = x.attachSequence(*r, option.Arg.GetList().GetItems())
		case option.Defname != "restart":
			err = pgerr.Unsupported("ALTER SEQUENCE with anything but RESTART and OWNED BY")
		case option.Arg == nil:
			err = x.startSequence(r, r.Sequence.Start)
		default:
			var first int64
			if first, err = optionInteger(option); err == nil {
				err = x.startSequence(r, first)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// attachSequence makes a sequence part of a column.
func (x *execution) attachSequence(r catalog.Relation, column []*pg.Node) error {
	last := len(column) - 1
	if last == 0 || r.Sequence.Identity != "" {
		return pgerr.Unsupported("taking a sequence from its column")
	}
	table, err := x.owned(nameOf(column[:last]), pg.ObjectType_OBJECT_TABLE)
	switch {
	case err != nil:
		return err
	case table.Table != nil:
		return pgerr.Unsupported("a sequence on a lake table")
	case table.Relation.Schema != r.Schema:
		return pgerr.New(pgerr.NotInPrerequisiteState, "sequence must be in same schema as table it is linked to")
	}
	c, err := x.draftOf(table.Relation).column(column[last].GetString_().GetSval())
	if err != nil {
		return err
	}
	sequence := *r.Sequence
	sequence.Table, sequence.Column, r.Sequence = table.ID(), c.ID, &sequence
	return x.tx.PutRelation(x.ctx, &r)
}

// restartSequences starts the sequences of a table's columns again.
func (x *execution) restartSequences(table catalog.Object) error {
	for _, r := range x.tx.Definitions().Dependents(table.ID()) {
		if r.Sequence == nil {
			continue
		}
		if err := x.tx.Require(catalog.Owner, catalog.Object{Relation: r}); err != nil {
			return err
		}
		if err := x.startSequence(r, r.Sequence.Start); err != nil {
			return err
		}
	}
	return nil
}

// sequenceNamed returns a sequence on which the role has one of some privileges.
func (x *execution) sequenceNamed(text string, privileges ...catalog.Privilege) (*catalog.Relation, error) {
	name, err := lake.ParseName(text)
	if err != nil {
		return nil, err
	}
	object, err := x.tx.Resolve(x.ctx, name)
	switch {
	case err != nil:
		return nil, err
	case object.Table != nil || object.Relation.Sequence == nil:
		return nil, pgerr.New(pgerr.WrongObjectType, "%q is not a sequence", name.Name)
	case slices.ContainsFunc(privileges, func(p catalog.Privilege) bool { return x.tx.Require(p, object) == nil }):
		return object.Relation, nil
	}
	return nil, x.tx.Require(privileges[0], object)
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// sequenceName returns the name by which a default shows a sequence.
func (x *execution) sequenceName(r *catalog.Relation) string {
	quoted := func(name string) string {
		if plainName.MatchString(name) {
			return name
		}
		return duck.Ident(name)
	}
	if schema := x.tx.Definitions().Schema(r.Schema).Name; schema != lake.DefaultSchema && !r.Temporary {
		return quoted(schema) + "." + quoted(r.Name)
	}
	return quoted(r.Name)
}

// renameInDefaults gives a sequence's new name to the defaults that call it.
func (x *execution) renameInDefaults(sequence *catalog.Relation) (err error) {
	for _, r := range x.tx.Definitions().Relations {
		if r.Heap == nil {
			continue
		}
		d, changed := x.draftOf(r), false
		for i, c := range d.Columns {
			if d.Draws[c.ID] != sequence.ID || c.Default == "" {
				continue
			}
			changed = true
			d.Columns[i].Default, err = rewritten(c.Default, func(call *pg.FuncCall) {
				if name := drawnName(call); name != nil {
					name.Sval = x.sequenceName(sequence)
				}
			})
			if err != nil {
				return err
			}
		}
		if changed {
			if err := x.tx.PutRelation(x.ctx, d.table); err != nil {
				return err
			}
		}
	}
	return nil
}
