package translate

import "slices"

// Templates returns a call of each signature on the allow-lists, in a fixed
// order, with "§" for each argument.
func Templates() (all []string) {
	add := func(list map[string][]form, write func(name, args string) string) {
		for name, forms := range list {
			for _, f := range forms {
				args := ""
				for range f.params {
					args += ", §"
				}
				all = append(all, write(name, args[min(len(args), len(", ")):]))
			}
		}
	}
	call := func(name, args string) string { return `"` + name + `"(` + args + ")" }
	add(scalars, call)
	add(setReturning, func(name, args string) string { return "ARRAY(SELECT " + call(name, args) + " LIMIT 3)" })
	add(aggregates, func(name, args string) string { return "(SELECT " + call(name, args) + " FROM b)" })
	add(windowFunctions, func(name, args string) string { return "(SELECT " + call(name, args) + " OVER () FROM b LIMIT 1)" })
	add(operators, func(name, _ string) string { return "(§ " + name + " §)" })
	add(prefixes, func(name, _ string) string { return "(" + name + " §)" })
	slices.Sort(all)
	return slices.Compact(all)
}
