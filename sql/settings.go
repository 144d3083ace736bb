package sql

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// settings holds a session's settings, by their names in lower case. Like
// everything else, a change is taken back by a rollback.
type settings struct {
	initial map[string]string // what RESET returns to
	session map[string]string
	saved   map[string]string // session as it was before the transaction changed it
	local   map[string]string // until the transaction ends
	dirty   bool              // what follows is out of date

	reported   map[string]string
	zone       *time.Location
	engineZone string
	quietBelow atomic.Int32
}

func (s *settings) get(name string) (string, bool) {
	if value, ok := s.local[name]; ok {
		return value, true
	}
	if name == transactionIsolation || name == transactionReadOnly || name == transactionDeferrable {
		name = "default_" + name
	}
	value, ok := s.session[name]
	return value, ok
}

func (s *settings) text(name string) string {
	value, _ := s.get(name)
	return value
}

func (s *settings) put(name, value string, local bool) {
	if s.dirty = true; local {
		s.local[name] = value
		return
	}
	if s.saved == nil {
		s.saved = maps.Clone(s.session)
	}
	delete(s.local, name)
	s.session[name] = value
}

func (s *settings) commit() {
	s.dirty = s.dirty || len(s.local) > 0
	clear(s.local)
	s.saved = nil
}

func (s *settings) rollback() {
	if s.saved != nil {
		s.session, s.dirty = s.saved, true
	}
	s.commit()
}

// mark returns a function that brings back the settings as they are now.
func (s *settings) mark() (restore func()) {
	session, local := maps.Clone(s.session), maps.Clone(s.local)
	return func() {
		if s.saved != nil {
			s.session = maps.Clone(session)
		}
		s.local, s.dirty = maps.Clone(local), true
	}
}

func (s *settings) duration(name string) time.Duration {
	d, _ := parseDuration(s.text(name))
	return d
}

func (s *settings) dateOrder() datetime.Order { return datetime.OrderNamed(s.text(chosenOrder)) }

func (s *settings) readOnly() bool { return s.text(transactionReadOnly) == "on" }

func (s *settings) repeatable() bool { return !strings.HasPrefix(s.text(transactionIsolation), "read") }

// shows reports whether the client wants a notice. Any goroutine may ask.
func (s *settings) shows(severity pgerr.Severity) bool {
	return int32(slices.Index(messageLevels[:], strings.ToLower(string(severity)))) >= s.quietBelow.Load()
}

func (s *Session) initSettings(ctx context.Context) error {
	s.settings.session, s.settings.local = map[string]string{}, map[string]string{}
	s.settings.reported, s.settings.engineZone = map[string]string{}, "UTC"
	for name, definition := range settingDefinitions() {
		s.settings.session[name] = definition.initial
	}
	s.settings.put("session_authorization", s.startup.User, false)
	s.tx.Role, s.tx.Author = s.user, s.startup.User
	if s.tx.Definitions().IsAdmin(s.user) {
		s.settings.put("is_superuser", "on", false)
	}
	s.applyRoleSettings(ctx)
	for name, value := range s.startup.Parameters {
		if strings.EqualFold(name, "datestyle") && value == "ISO, MDY" && s.settings.dateOrder() == datetime.NoOrder {
			continue // drivers send this by themselves, so it is nobody's choice
		}
		if err := s.set(ctx, name, &value, false); err != nil {
			return err
		}
	}
	s.settings.commit()
	s.settings.initial = maps.Clone(s.settings.session)
	return s.applySettings()
}

// checkSetting returns a value in its canonical form, or nil for nil.
func (s *Session) checkSetting(ctx context.Context, name string, value *string) (*string, error) {
	switch definition, known := settingDefinitions()[name]; {
	case !known && !strings.Contains(name, "."):
		return nil, unknownSetting(name)
	case known && definition.check == nil:
		return nil, pgerr.New(pgerr.CannotChangeParameter, "parameter %q cannot be changed", name)
	case value == nil || !known:
		return value, nil
	default:
		text, err := definition.check(ctx, s, *value)
		return &text, settingError(definition.name, *value, err)
	}
}

// set changes a setting, or resets it for a nil value.
func (s *Session) set(ctx context.Context, name string, value *string, local bool) error {
	name = strings.ToLower(name)
	asked := value
	value, err := s.checkSetting(ctx, name, value)
	if err != nil {
		return err
	}
	text := s.settings.initial[name]
	if value != nil {
		text = s.bounded(name, *value)
	}
	if strings.HasPrefix(name, "transaction_") {
		loosens := name == transactionIsolation || name == transactionReadOnly && text == "off"
		if local = true; loosens && s.block.worked && text != s.settings.text(name) {
			return pgerr.New(pgerr.ActiveTransaction, "%s must be set before any query", name)
		}
		s.block.noteMode(name, text)
	} else if current, isDefault := strings.CutPrefix(name, "default_"); isDefault && strings.HasPrefix(current, "transaction_") && !s.block.began.IsZero() {
		s.settings.put(current, s.settings.text(current), true) // it is for the next transaction
	}
	if name == "datestyle" {
		order := s.settings.initial[chosenOrder]
		if asked != nil {
			order = cmp.Or(orderIn(*asked), s.settings.dateOrder()).String()
		}
		s.settings.put(chosenOrder, order, local)
	}
	if name == "session_authorization" {
		s.settings.put("role", noRole, local)
	}
	s.settings.put(name, text, local)
	return s.applySettings()
}

func unknownSetting(name string) error {
	return pgerr.New(pgerr.UndefinedObject, "unrecognized configuration parameter %q", name)
}

// applySettings brings what depends on the settings up to date, and tells the
// client of those that it follows.
func (s *Session) applySettings() (err error) {
	settings := &s.settings
	if !settings.dirty {
		return nil
	}
	settings.dirty = false
	settings.quietBelow.Store(int32(slices.Index(messageLevels[:], settings.text("client_min_messages"))))
	s.applyRole()
	s.tx.LockTimeout = settings.duration("lock_timeout")
	s.tx.SearchPath, _ = lake.ParseIdentifiers(settings.text("search_path"), ",")
	if i := slices.Index(s.tx.SearchPath, "$user"); i >= 0 {
		s.tx.SearchPath[i] = s.tx.Author
	}
	if zone := engineZone(settings.text("timezone")); zone != settings.engineZone || settings.zone == nil {
		if settings.zone, err = time.LoadLocation(zone); err != nil {
			return err
		}
		if err := s.tx.Conn().SetZone(zone); err != nil {
			return err
		}
		settings.engineZone = zone
	}
	for name, definition := range settingDefinitions() {
		if last, told := settings.reported[name]; definition.reported && (!told || last != settings.text(name)) {
			settings.reported[name] = settings.text(name)
			s.client.Parameter(definition.name, settings.text(name))
		}
	}
	return nil
}

func (x *execution) set(stmt *pg.VariableSetStmt) (string, error) {
	s := x.session
	switch stmt.Kind {
	case pg.VariableSetKind_VAR_SET_VALUE:
		value, err := settingValue(stmt)
		if err != nil {
			return "", err
		}
		return "SET", s.set(x.ctx, stmt.Name, &value, stmt.IsLocal)
	case pg.VariableSetKind_VAR_SET_DEFAULT:
		return "SET", s.set(x.ctx, stmt.Name, nil, stmt.IsLocal)
	case pg.VariableSetKind_VAR_RESET:
		return "RESET", s.set(x.ctx, stmt.Name, nil, false)
	case pg.VariableSetKind_VAR_RESET_ALL:
		return "RESET", s.resetAll()
	}
	switch stmt.Name {
	case "TRANSACTION":
		return "SET", x.setTransactionModes(stmt.Args, "", true)
	case "SESSION CHARACTERISTICS":
		return "SET", x.setTransactionModes(stmt.Args, "default_", stmt.IsLocal)
	}
	return "", pgerr.Unsupported("this form of SET")
}

func (s *Session) resetAll() error {
	for name := range s.settings.session {
		if !strings.HasPrefix(name, "transaction_") && name != "role" {
			s.settings.put(name, s.settings.initial[name], false)
		}
	}
	return s.applySettings()
}

func (s *Session) show(name string) (translate.Query, error) {
	definitions := settingDefinitions()
	if name == "all" {
		query := translate.Query{SQL: "VALUES " + duck.Join(slices.Sorted(maps.Keys(definitions)), func(name string) string {
			return "(" + duck.Quote(definitions[name].name) + ", " + duck.Quote(s.settings.text(name)) + ", '')"
		})}
		for _, column := range []string{"name", "setting", "description"} {
			query.Columns = append(query.Columns, pgdata.Column{Name: column, Type: pgdata.Text.Type()})
		}
		return query, nil
	}
	value, ok := s.settings.get(strings.ToLower(name))
	if !ok {
		return translate.Query{}, unknownSetting(name)
	}
	return textRows(cmp.Or(definitions[strings.ToLower(name)].name, name), value), nil
}
