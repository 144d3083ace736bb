package pgcatalog

import (
	"slices"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

type arguments = []translate.Expr

// function is a function of pg_catalog.
type function struct {
	// forms has the parameters of each of its forms. A parameter is a type, or else
	// relation, schema, role or function, which take a name or an OID and pass on an OID.
	forms  []string
	result string
	write  func(c *Catalog, args arguments) string
}

func returns(result string, write func(*Catalog, arguments) string, forms ...string) function {
	return function{forms, result, write}
}

// always is a function whose result does not depend on its arguments.
func always(sql string) func(*Catalog, arguments) string {
	return func(*Catalog, arguments) string { return sql }
}

// absent describes something that Dredge does not have, so that no OID stands for one.
func absent(forms ...string) function { return returns("text", always("NULL"), forms...) }

var allFunctions = map[string]function{
	"format_type":     returns("text", (*Catalog).formatType, "oid int4"),
	"oidvectortypes":  returns("text", (*Catalog).oidVectorTypes, "text"),
	"pg_get_userbyid": returns("name", (*Catalog).userByID, "oid"),
	"pg_get_expr":     returns("text", func(_ *Catalog, a arguments) string { return a[0].SQL }, "text oid", "text oid bool"),

	"pg_get_viewdef":                     returns("text", (*Catalog).viewDef, "relation", "relation bool", "relation int4"),
	"pg_get_indexdef":                    returns("text", (*Catalog).indexDef, "oid", "oid int4 bool"),
	"pg_get_constraintdef":               returns("text", (*Catalog).constraintDef, "oid", "oid bool"),
	"pg_get_serial_sequence":             returns("text", (*Catalog).serialSequence, "relation text"),
	"pg_get_function_result":             returns("text", ofRoutine(routine.resultText), "oid"),
	"pg_get_function_arguments":          returns("text", ofRoutine(func(r routine) string { return r.arguments(true) }), "oid"),
	"pg_get_function_identity_arguments": returns("text", ofRoutine(func(r routine) string { return r.arguments(false) }), "oid"),

	"pg_get_function_sqlbody":         absent("oid"),
	"pg_get_partkeydef":               absent("oid"),
	"pg_get_partition_constraintdef":  absent("oid"),
	"pg_get_ruledef":                  absent("oid", "oid bool"),
	"pg_get_statisticsobjdef":         absent("oid"),
	"pg_get_statisticsobjdef_columns": absent("oid"),
	"pg_get_triggerdef":               absent("oid", "oid bool"),

	"obj_description":   returns("text", (*Catalog).objectDescription, "oid", "oid text"),
	"col_description":   returns("text", (*Catalog).columnDescription, "oid int4"),
	"shobj_description": returns("text", (*Catalog).sharedDescription, "oid text"),

	"pg_table_is_visible":     returns("bool", (*Catalog).tableIsVisible, "oid"),
	"pg_function_is_visible":  returns("bool", (*Catalog).functionIsVisible, "oid"),
	"pg_type_is_visible":      returns("bool", (*Catalog).typeIsVisible, "oid"),
	"pg_collation_is_visible": returns("bool", listedIn((*Catalog).pgCollation), "oid"),

	"pg_conversion_is_visible":     returns("bool", always("NULL"), "oid"),
	"pg_opclass_is_visible":        returns("bool", always("NULL"), "oid"),
	"pg_operator_is_visible":       returns("bool", always("NULL"), "oid"),
	"pg_statistics_obj_is_visible": returns("bool", always("NULL"), "oid"),
	"pg_ts_config_is_visible":      returns("bool", always("NULL"), "oid"),
	"pg_relation_is_publishable":   returns("bool", always("false"), "relation"),
	"pg_blocking_pids":             returns("_int4", (*Catalog).blockingPIDs, "int4"),
	"pg_is_in_recovery":            returns("bool", always("false"), ""),
	"pg_tablespace_location":       returns("text", always("''"), "oid"),
	"pg_stat_get_numscans":         returns("int8", always("NULL"), "oid"),

	"pg_relation_size":       returns("int8", (*Catalog).relationSize, "relation"),
	"pg_table_size":          returns("int8", (*Catalog).relationSize, "relation"),
	"pg_total_relation_size": returns("int8", (*Catalog).relationSize, "relation"),
	"pg_indexes_size":        returns("int8", always("0"), "relation"),
	"pg_database_size":       returns("int8", (*Catalog).databaseSize, "text"),
	"pg_size_pretty":         returns("text", (*Catalog).sizePretty, "int8"),

	"pg_encoding_to_char":     returns("name", (*Catalog).encodingName, "int4"),
	"getdatabaseencoding":     returns("name", always("'UTF8'"), ""),
	"current_schema":          returns("name", (*Catalog).currentSchema, ""),
	"current_schemas":         returns("_name", (*Catalog).currentSchemas, "bool"),
	"current_setting":         returns("text", (*Catalog).currentSetting, "text", "text bool"),
	"pg_my_temp_schema":       returns("oid", (*Catalog).myTempSchema, ""),
	"pg_is_other_temp_schema": returns("bool", (*Catalog).isOtherTempSchema, "oid"),

	"has_table_privilege":      returns("bool", (*Catalog).hasTablePrivilege, "relation text", "role relation text"),
	"has_any_column_privilege": returns("bool", (*Catalog).hasTablePrivilege, "relation text", "role relation text"),
	"has_sequence_privilege":   returns("bool", (*Catalog).hasTablePrivilege, "relation text", "role relation text"),
	"has_column_privilege":     returns("bool", (*Catalog).hasColumnPrivilege, "relation text text", "role relation text text"),
	"has_schema_privilege":     returns("bool", (*Catalog).hasSchemaPrivilege, "schema text", "role schema text"),
	"has_database_privilege":   returns("bool", (*Catalog).hasDatabasePrivilege, "text text", "role text text"),
	"has_function_privilege":   returns("bool", (*Catalog).hasFunctionPrivilege, "function text", "role function text"),
	"acldefault":               returns("_aclitem", (*Catalog).aclDefault, "text oid"),
	"pg_has_role":              returns("bool", (*Catalog).hasRole, "role text", "role role text"),
}

// regType returns the reg* type with a name.
func regType(name string) (pgdata.Type, bool) {
	if strings.HasPrefix(name, "reg") {
		for _, b := range pgdata.Builtins() {
			if b.Name == name {
				return b.Type(), true
			}
		}
	}
	return pgdata.Type{}, false
}

// Answers reports whether Call knows a function.
func Answers(name string, args []translate.Expr) bool {
	_, isCast := regType(strings.TrimPrefix(name, "to_"))
	return allFunctions[name].write != nil || len(args) == 1 && (isCast || name == "pg_typeof" || name == "oid" && args[0].Type.IsReg())
}

// Call writes a call of a function for which Answers is true. The casts between
// oid and the reg* types are functions named after their results.
func (c *Catalog) Call(name string, args []translate.Expr) (translate.Expr, error) {
	if t, ok := regType(strings.TrimPrefix(name, "to_")); ok {
		if !accepts("relation", args[0]) {
			return translate.Expr{}, pgerr.New(pgerr.CannotCoerce, "cannot cast type %s to %s", args[0].Type.SQLName(), t.SQLName())
		}
		return c.toReg(t, args[0], !strings.HasPrefix(name, "to_"))
	}
	switch name {
	case "oid":
		return c.pass("oid", args[0])
	case "pg_typeof":
		return c.pgTypeof(args[0])
	}
	f := allFunctions[name]
	i := slices.IndexFunc(f.forms, func(form string) bool { return slices.EqualFunc(strings.Fields(form), args, accepts) })
	if i < 0 {
		return translate.Expr{}, undefined(name, args)
	}
	passed := make(arguments, len(args))
	for j, param := range strings.Fields(f.forms[i]) {
		var err error
		if passed[j], err = c.pass(param, args[j]); err != nil {
			return translate.Expr{}, err
		}
	}
	call := typed(f.write(c, passed), f.result)
	return call, c.err
}

// pgTypeof keeps its argument in the query, where it may be an aggregate.
func (c *Catalog) pgTypeof(arg translate.Expr) (translate.Expr, error) {
	name := c.typeOf(arg.Type).sqlName
	if arg.Type.Kind == pgdata.Null {
		if name = "unknown"; arg.Literal == nil && arg.SQL != "NULL" {
			return translate.Expr{}, pgerr.Unsupported("pg_typeof of this expression")
		}
	}
	return typed(once(arg.SQL, func(string) string { return duck.Quote(name) }), "regtype"), nil
}

func undefined(name string, args arguments) error {
	types := duck.Join(args, func(a translate.Expr) string {
		if a.Type.Kind == pgdata.Null {
			return "unknown"
		}
		return a.Type.SQLName()
	})
	return pgerr.New(pgerr.UndefinedFunction, "function %s(%s) does not exist", name, types).
		WithHint("No function matches the given name and argument types. You might need to add explicit type casts.")
}

func accepts(param string, arg translate.Expr) bool {
	switch kind := arg.Type.Kind; {
	case kind == pgdata.Null:
		return true
	case param == "bool":
		return kind == pgdata.Bool
	case param == "int8":
		return kind.Integer() || kind == pgdata.Decimal
	case param == "int4" || param == "oid":
		return kind.Integer() || arg.Type.IsReg()
	default:
		return kind == pgdata.Text || kind.Integer()
	}
}

// pass converts an argument for a parameter.
func (c *Catalog) pass(param string, arg translate.Expr) (translate.Expr, error) {
	switch {
	case param == "role":
		return c.roleOf(arg)
	case param == "schema":
		return c.schemaOf(arg)
	case param == "relation":
		return c.registry(pgdata.OIDRegclass).oidOf(arg, true)
	case param == "function":
		return c.registry(pgdata.OIDRegprocedure).oidOf(arg, true)
	case param == "oid" && arg.Type.IsReg():
		return c.registry(arg.Type.Declared).oidOf(arg, true)
	}
	passed := typed(arg.SQL, param)
	passed.Literal = arg.Literal
	return passed, nil
}
