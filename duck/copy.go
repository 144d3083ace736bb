package duck

// Copying comes before the statements that copy a database's rows, on their connection.
// Those rows have met their checks once, and need not again: a check may depend on its
// writer's time zone, or on chance.
const Copying = "SET VARIABLE copying = true;"

// UnlessCopying returns the condition of a check constraint that heeds Copying.
func UnlessCopying(condition string) string {
	return "CASE WHEN getvariable('copying') IS NULL THEN (" + condition + ") ELSE true END"
}
