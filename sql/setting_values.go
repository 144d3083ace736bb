package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// The settings that more than one file names.
const (
	transactionIsolation  = "transaction_isolation"
	transactionReadOnly   = "transaction_read_only"
	transactionDeferrable = "transaction_deferrable"
	statementTimeout      = "statement_timeout"
	idleInTransaction     = "idle_in_transaction_session_timeout"
	idleWithLock          = "idle_with_writer_lock_timeout"
	idleSession           = "idle_session_timeout"
	// chosenOrder is kept beside DateStyle, and is empty until someone has named an order.
	chosenOrder = "datestyle order"
)

// check returns a setting's value in its canonical form.
type check func(ctx context.Context, s *Session, value string) (string, error)

type setting struct {
	name     string
	initial  string
	check    check // nil if it cannot be changed
	reported bool  // to the client, whenever it changes
}

var messageLevels = [...]string{"debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"}

var settingDefinitions = sync.OnceValue(func() map[string]setting {
	isolation := oneOf("read uncommitted", "read committed", "repeatable read", "serializable")
	byName := map[string]setting{}
	for _, s := range append(advice(), []setting{
		{"application_name", "", anyText, true},
		{"bytea_output", "hex", only("hex"), false},
		{"check_function_bodies", "on", boolean, false},
		{"client_encoding", "UTF8", encoding, true},
		{"client_min_messages", "notice", oneOf(messageLevels[:]...), false},
		{"DateStyle", "ISO, MDY", dateStyle, true},
		{"default_tablespace", "", only(""), false},
		{defaultAccessMethod, heapMethod, oneOf(heapMethod, lakeMethod), false},
		{"default_" + transactionDeferrable, "off", boolean, false},
		{"default_" + transactionIsolation, "read committed", isolation, false},
		{"default_" + transactionReadOnly, "off", boolean, true},
		{"extra_float_digits", "1", only("1", "2", "3"), false},
		{idleInTransaction, "0", duration, false},
		{idleSession, "0", duration, false},
		{idleWithLock, "5min", duration, false},
		{"in_hot_standby", "off", nil, true},
		{"integer_datetimes", "on", nil, true},
		{"IntervalStyle", "postgres", only("postgres"), true},
		{"is_superuser", "off", nil, true},
		{"lc_collate", "C", nil, false},
		{"lc_ctype", "C", nil, false},
		{"lock_timeout", "0", duration, false},
		{"max_identifier_length", "63", nil, false},
		{"max_index_keys", "32", nil, false},
		{"row_security", "on", boolean, false},
		{"search_path", `"$user", public`, searchPath, false},
		{"server_encoding", "UTF8", nil, true},
		{"server_version", serverVersion, nil, true},
		{"server_version_num", serverVersionNum, nil, false},
		{"role", noRole, checkRole, false},
		{"session_authorization", "", checkSessionAuthorization, true},
		{"standard_conforming_strings", "on", only("on"), true},
		{statementTimeout, "0", duration, false},
		{"synchronize_seqscans", "on", boolean, false},
		{"synchronous_commit", "on", only("on"), false},
		{"TimeZone", "UTC", timeZone, true},
		{transactionDeferrable, "off", boolean, false},
		{transactionIsolation, "read committed", isolation, false},
		{transactionReadOnly, "off", boolean, false},
		{"xmloption", "content", oneOf("content", "document"), false},
	}...) {
		byName[strings.ToLower(s.name)] = s
	}
	return byName
})

// The two ways in which a check fails.
var (
	errInvalidValue     = errors.New("invalid value")
	errUnsupportedValue = errors.New("unsupported value")
)

func settingError(name, value string, err error) error {
	switch {
	case errors.Is(err, errInvalidValue):
		return pgerr.New(pgerr.InvalidParameterValue, "invalid value for parameter %q: %q", name, value)
	case errors.Is(err, errUnsupportedValue):
		return pgerr.Unsupported("setting %s to %q", name, value)
	}
	return err
}

func anyText(_ context.Context, _ *Session, value string) (string, error) { return value, nil }

func among(failure error, values []string) check {
	return func(_ context.Context, _ *Session, value string) (string, error) {
		if value = strings.ToLower(value); !slices.Contains(values, value) {
			return "", failure
		}
		return value, nil
	}
}

func oneOf(values ...string) check { return among(errInvalidValue, values) }

// only is for a setting of which PostgreSQL takes more values than Dredge.
func only(values ...string) check { return among(errUnsupportedValue, values) }

func boolean(_ context.Context, _ *Session, value string) (string, error) {
	switch on, ok := pgdata.ParseBool(value); {
	case !ok:
		return "", errInvalidValue
	case on:
		return "on", nil
	}
	return "off", nil
}

func encoding(_ context.Context, _ *Session, value string) (string, error) {
	switch strings.ToUpper(strings.NewReplacer("'", "", "-", "", "_", "").Replace(value)) {
	case "UTF8", "UNICODE":
		return "UTF8", nil
	case "SQLASCII": // which asks for no conversion
		return "SQL_ASCII", nil
	}
	return "", errUnsupportedValue
}

// dateStyle keeps the order unless the value names one. Dates are always written in the ISO style.
func dateStyle(_ context.Context, s *Session, value string) (string, error) {
	var named datetime.Order
	for part := range strings.SplitSeq(strings.ToUpper(value), ",") {
		switch part, order := strings.TrimSpace(part), datetime.OrderNamed(strings.TrimSpace(part)); {
		case part == "SQL" || part == "POSTGRES" || part == "GERMAN":
			return "", errUnsupportedValue
		case part == "ISO" || part == "DEFAULT":
		case order == datetime.NoOrder || named != datetime.NoOrder && named != order:
			return "", errInvalidValue
		default:
			named = order
		}
	}
	return "ISO, " + cmp.Or(named, s.settings.dateOrder(), datetime.MDY).String(), nil
}

// orderIn returns the order that a value of DateStyle names, if any.
func orderIn(dateStyle string) (order datetime.Order) {
	for part := range strings.SplitSeq(dateStyle, ",") {
		order = cmp.Or(order, datetime.OrderNamed(strings.TrimSpace(part)))
	}
	return order
}

func searchPath(_ context.Context, _ *Session, value string) (string, error) {
	if _, err := lake.ParseIdentifiers(value, ","); err != nil && strings.Trim(value, `" `) != "" {
		return "", errInvalidValue
	}
	return value, nil
}

type durationUnit struct {
	name string
	size time.Duration
}

var durationUnits = [...]durationUnit{{"d", 24 * time.Hour}, {"h", time.Hour}, {"min", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}}

// parseDuration reads a number of milliseconds, or a number and a unit.
func parseDuration(text string) (time.Duration, bool) {
	if text == "0" {
		return 0, true
	}
	number := strings.TrimRight(text, "dhmins ")
	name := cmp.Or(strings.TrimSpace(text[len(number):]), "ms")
	unit := slices.IndexFunc(durationUnits[:], func(u durationUnit) bool { return u.name == name })
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || unit < 0 {
		return 0, false
	}
	n *= float64(durationUnits[unit].size)
	return time.Duration(n).Round(time.Millisecond), n >= 0 && n <= math.MaxInt32*float64(time.Millisecond)
}

func duration(_ context.Context, _ *Session, value string) (string, error) {
	d, ok := parseDuration(value)
	if !ok {
		return "", errInvalidValue
	}
	for _, unit := range durationUnits {
		if d > 0 && d%unit.size == 0 {
			return fmt.Sprintf("%d%s", d/unit.size, unit.name), nil
		}
	}
	return "0", nil
}

// posixZone is an offset in POSIX's style, in which west is positive.
var posixZone = regexp.MustCompile(`^(?i:UTC|GMT|<[-+]\d+>)?([-+]?\d{1,2})(?::00)?$`)

// engineZone returns the name by which Go and the engine know a zone.
func engineZone(zone string) string {
	if m := posixZone.FindStringSubmatch(zone); m != nil {
		west, _ := strconv.Atoi(m[1])
		return fmt.Sprintf("Etc/GMT%+d", west)
	}
	return zone
}

func timeZone(ctx context.Context, s *Session, value string) (string, error) {
	if east, err := strconv.Atoi(value); err == nil {
		value = fmt.Sprintf("<%+03d>%+03d", east, -east)
	}
	if value == "UTC" {
		return value, nil
	}
	// The engine finds a name in any letter case, and gives it back in the right one.
	conn, err := s.server.lake.Catalog.Connect()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if conn.SetZone(engineZone(value)) != nil {
		return "", errInvalidValue
	}
	names, err := duck.Collect(ctx, conn, "SELECT current_setting('TimeZone')", func(r duck.Row) string { return r.Text(0) })
	if err != nil {
		return "", err
	}
	if strings.EqualFold(names[0], value) {
		value = names[0]
	}
	if _, err := time.LoadLocation(engineZone(value)); err != nil || value == "" || value == "Local" {
		return "", errUnsupportedValue
	}
	return value, nil
}

// settingValue returns the value in a SET statement, as text.
func settingValue(stmt *pg.VariableSetStmt) (string, error) {
	parts := make([]string, len(stmt.Args))
	for i, arg := range stmt.Args {
		text, err := settingText(arg)
		if err != nil {
			return "", err
		}
		if parts[i] = text; strings.EqualFold(stmt.Name, "search_path") {
			parts[i] = catalog.QuoteName(text)
		}
	}
	return strings.Join(parts, ", "), nil
}

// settingText returns a constant or a bare word, as options are written.
func settingText(node *pg.Node) (string, error) {
	switch c := node.GetAConst(); {
	case c.GetSval() != nil || node.GetString_() != nil:
		return c.GetSval().GetSval() + node.GetString_().GetSval(), nil
	case c.GetIval() != nil || node.GetInteger() != nil:
		return strconv.Itoa(int(c.GetIval().GetIval() + node.GetInteger().GetIval())), nil
	case c.GetFval() != nil || node.GetFloat() != nil:
		return c.GetFval().GetFval() + node.GetFloat().GetFval(), nil
	case node.GetBoolean() != nil:
		return strconv.FormatBool(node.GetBoolean().Boolval), nil
	case len(node.GetTypeName().GetNames()) == 1:
		return nameOf(node.GetTypeName().Names).Name, nil
	}
	return "", pgerr.Unsupported("a value that is not a word, a number or a string")
}
