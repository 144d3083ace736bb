package textfile

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
)

// fewestMapKeys is the number of keys from which the engine, left to itself, guesses a map.
const fewestMapKeys = 200

// openJSON makes each field the JSON of a member as it was written. The engine's
// own would have taken numbers through a double.
func (f *file) openJSON(ctx context.Context, path string, guessTypes bool) (err error) {
	arguments := literal(path) + ", format = 'auto', hive_partitioning = false"
	objects := "read_json_objects(" + arguments + ")"
	keys, err := duck.Collect(ctx, f.conn, fmt.Sprintf(`
		SELECT DISTINCT unnest(CASE WHEN starts_with(json, '{') THEN json_keys(json) ELSE %s END) FROM %s ORDER BY 1`,
		duck.Raise(pgerr.InvalidTextRepresentation, "'a row must be a JSON object, and not ' || left(coalesce(json::VARCHAR, 'null'), 100)"), objects),
		func(r duck.Row) string { return r.Text(0) })
	if err != nil || keys == nil {
		return err
	}
	f.named = true
	if guessTypes {
		// The engine takes an object of many keys for a map, even if it is the row.
		f.columns, err = f.conn.Describe(ctx, fmt.Sprintf(
			"FROM read_json(%s, records = true, sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = %d)",
			arguments, max(fewestMapKeys, len(keys)+1)))
		if err != nil {
			return err
		}
	} else {
		for _, key := range keys {
			f.columns = append(f.columns, pgdata.Column{Name: key, Type: pgdata.Text.Type()})
		}
	}
	places, items := map[string]int{}, make([]string, len(f.columns))
	for i, c := range f.columns {
		f.columns[i].Type = lake.ColumnType(c.Type)
		places[c.Name], items[i] = i, fmt.Sprintf("nullif(members[%d], '') AS %s", i+1, field(i))
	}
	// JSON has no raw control character but white space.
	const separator = "\x1f"
	split := f.hook(pgdata.Text, "json::VARCHAR", func(objects *pgdata.Vector, results duck.Results) error {
		fields := make([]string, len(places))
		for row := range objects.Len {
			members, err := membersOf(textAt(objects, row))
			if err != nil {
				return err
			}
			clear(fields)
			for _, m := range members {
				if i, ok := places[m.name]; ok && m.json != "null" {
					fields[i] = m.json
				}
			}
			results.SetText(row, strings.Join(fields, separator))
		}
		return nil
	})
	f.from = fmt.Sprintf("(SELECT %s FROM (SELECT string_split(%s, %s) AS members FROM %s))", strings.Join(items, ", "), split, duck.Quote(separator), objects)
	return nil
}

type member struct{ name, json string }

func membersOf(object string) (members []member, err error) {
	invalid := func() error { return copyformat.Invalid(object, pgdata.JSON.Type()) }
	decoder := json.NewDecoder(strings.NewReader(object))
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return nil, invalid()
	}
	seen := map[string]bool{}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		name, isName := key.(string)
		if err != nil || !isName || decoder.Decode(&value) != nil {
			return nil, invalid()
		}
		if seen[name] {
			return nil, pgerr.New(pgerr.DuplicateColumn, "an object has the key %q twice: %s", name, copyformat.Shorten(object))
		}
		seen[name], members = true, append(members, member{name, string(value)})
	}
	return members, nil
}

// unquoted returns the text of a JSON value that is read as a type. Only JSON itself keeps a string's quotes.
func unquoted(value string, t pgdata.Type) (string, error) {
	if t.Kind == pgdata.JSON || !strings.HasPrefix(value, `"`) {
		return value, nil
	}
	if !strings.Contains(value, `\`) {
		return value[1 : len(value)-1], nil
	}
	var text string
	if err := json.Unmarshal([]byte(value), &text); err != nil {
		return "", copyformat.Invalid(value, pgdata.JSON.Type())
	}
	return text, pgdata.CheckText(text)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // a string cannot fail
	return string(encoded)
}

// nested reads a list, a struct or a map that is written as JSON, or an array as PostgreSQL
// writes it. It gives JSON in which each value is its engineText.
func (n notation) nested(t pgdata.Type) func(string) (string, error) {
	parts := make([]func(string) (string, error), len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = n.part(f.Type)
	}
	if t.Kind == pgdata.List {
		return func(text string) (string, error) {
			items, err := itemsOf(text, t)
			for i := 0; i < len(items) && err == nil; i++ {
				items[i], err = parts[0](items[i])
			}
			return "[" + strings.Join(items, ",") + "]", err
		}
	}
	return func(text string) (string, error) {
		members, err := membersOf(text)
		if err != nil || !json.Valid([]byte(text)) {
			return "", pgerr.New(pgerr.InvalidTextRepresentation, `invalid input for type %s: "%s"`, t, copyformat.Shorten(text))
		}
		var items []string
		if t.Kind == pgdata.Map {
			for _, m := range members {
				key, err := parts[0](quoted(m.name))
				if err != nil {
					return "", err
				}
				value, err := parts[1](m.json)
				if err != nil {
					return "", err
				}
				items = append(items, key+":"+value)
			}
			return "{" + strings.Join(items, ",") + "}", nil
		}
		for i, f := range t.Fields {
			value := "null"
			if at := slices.IndexFunc(members, func(m member) bool { return strings.EqualFold(m.name, f.Name) }); at >= 0 {
				if value, err = parts[i](members[at].json); err != nil {
					return "", err
				}
				members = slices.Delete(members, at, at+1)
			}
			items = append(items, quoted(f.Name)+":"+value)
		}
		if len(members) > 0 {
			return "", pgerr.New(pgerr.DatatypeMismatch, "type %s has no field %q", t, members[0].name)
		}
		return "{" + strings.Join(items, ",") + "}", nil
	}
}

// part reads the JSON of an element or a field.
func (n notation) part(t pgdata.Type) func(string) (string, error) {
	n.decimalComma = false
	read := n.engineText(t)
	return func(value string) (string, error) {
		if value == "null" {
			return value, nil
		}
		text, err := unquoted(value, t)
		if err == nil {
			text, err = read(text)
		}
		if t.Nested() || t.Kind == pgdata.JSON {
			return text, err
		}
		return quoted(text), err
	}
}

// itemsOf returns the JSON of each element of a list.
func itemsOf(text string, t pgdata.Type) (items []string, err error) {
	if t.IsArray() && strings.HasPrefix(text, "{") {
		elements, err := pgdata.ParseArray(text)
		for _, e := range elements {
			switch {
			case e.Array != nil:
				return nil, pgerr.Unsupported("a multidimensional array in a column of one dimension")
			case e.Null:
				items = append(items, "null")
			case t.Elem().Kind == pgdata.JSON:
				items = append(items, e.Text)
			default:
				items = append(items, quoted(e.Text))
			}
		}
		return items, err
	}
	var elements []json.RawMessage
	if err := json.Unmarshal([]byte(text), &elements); err != nil {
		return nil, pgerr.New(pgerr.InvalidTextRepresentation, `invalid input for type %s: "%s"`, t, copyformat.Shorten(text))
	}
	for _, e := range elements {
		items = append(items, string(bytes.TrimSpace(e)))
	}
	return items, nil
}
