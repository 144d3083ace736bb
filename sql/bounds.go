package sql

import (
	"context"
	"maps"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// isBound reports whether a setting, once an admin has given it to a role, is the
// most that the role may have. Zero is no limit, and so more than any.
func isBound(name string) bool {
	return name == statementTimeout || name == idleInTransaction || name == idleWithLock || name == idleSession
}

// bounded returns the value that a session gets when it asks for one.
func (s *Session) bounded(name, value string) string {
	if !isBound(name) {
		return value
	}
	defs := s.server.lake.Catalog.Definitions()
	bound, given := defs.RoleSettings(s.user)[name]
	if !given {
		bound = settingDefinitions()[name].initial
	}
	most, _ := parseDuration(bound)
	asked, _ := parseDuration(value)
	if most == 0 || asked > 0 && asked <= most || defs.IsAdmin(s.user) {
		return value
	}
	// It is no error, since tools set these to 0 unasked.
	s.notify(pgerr.Warning("%s stays at %s, the most that role %q may have", name, bound, s.startup.User))
	return bound
}

// applyRoleSettings gives a new session its role's settings. As in PostgreSQL, one
// that no longer holds is only a warning.
func (s *Session) applyRoleSettings(ctx context.Context) {
	settings := s.tx.Definitions().RoleSettings(s.user)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := s.set(ctx, name, new(settings[name]), false); err != nil {
			s.notify(pgerr.From(err).As(pgerr.SeverityWarning))
		}
	}
}

// maxRoleSettings keeps a role from swelling the definitions, which every start reads whole.
const maxRoleSettings = 8 << 10

// alterRoleSet runs ALTER ROLE ... SET and RESET.
func (x *execution) alterRoleSet(stmt *pg.AlterRoleSetStmt) error {
	if stmt.Role == nil || stmt.Database != "" {
		return pgerr.Unsupported("ALTER ROLE ALL or IN DATABASE")
	}
	role, err := x.roleOf(stmt.Role)
	if err != nil {
		return err
	}
	name, isAdmin := strings.ToLower(stmt.Setstmt.Name), x.tx.Definitions().IsAdmin(x.tx.Role)
	if role.ID != x.tx.Role || isBound(name) {
		if err := x.tx.RequireAdmin("to change this setting of role " + role.Name); err != nil {
			return err
		}
	}
	value, err := x.roleSettingValue(name, stmt.Setstmt)
	if err != nil {
		return err
	}
	return x.changeRole(role, func(ctx context.Context, role *catalog.Role) error {
		settings := x.tx.Definitions().RoleSettings(role.ID)
		switch {
		case stmt.Setstmt.Kind == pg.VariableSetKind_VAR_RESET_ALL:
			maps.DeleteFunc(settings, func(name, _ string) bool { return isAdmin || !isBound(name) })
		case value == nil:
			delete(settings, name)
		default:
			settings[name] = *value
		}
		size := 0
		for name, value := range settings {
			size += len(name) + len(value)
		}
		if value != nil && size > maxRoleSettings {
			return pgerr.New(pgerr.ProgramLimitExceeded, "the settings of a role can have at most %d bytes in all", maxRoleSettings)
		}
		return x.tx.SetRoleSettings(ctx, role.ID, settings)
	})
}

// roleSettingValue returns a checked value, or nil for none.
func (x *execution) roleSettingValue(name string, stmt *pg.VariableSetStmt) (*string, error) {
	var value *string
	switch stmt.Kind {
	case pg.VariableSetKind_VAR_RESET_ALL:
		return nil, nil
	case pg.VariableSetKind_VAR_SET_MULTI:
		return nil, pgerr.Unsupported("this form of SET")
	case pg.VariableSetKind_VAR_SET_CURRENT:
		value = new(x.session.settings.text(name))
	case pg.VariableSetKind_VAR_SET_VALUE:
		text, err := settingValue(stmt)
		if err != nil {
			return nil, err
		}
		value = &text
	}
	if strings.HasPrefix(name, "transaction_") || name == "session_authorization" {
		return nil, pgerr.New(pgerr.CannotChangeParameter, "parameter %q cannot be set for a role", name)
	}
	return x.session.checkSetting(x.ctx, name, value)
}

// changeRole makes a change to a role. One that a role makes to itself needs no
// grant, so it takes the writer lock only for the commit.
func (x *execution) changeRole(role *catalog.Role, change func(context.Context, *catalog.Role) error) error {
	locked := func(ctx context.Context) error {
		if err := x.tx.Lock(ctx); err != nil {
			return err
		}
		now := x.tx.Definitions().Role(role.ID)
		if now == nil {
			return pgerr.New(pgerr.UndefinedObject, "role %q does not exist", role.Name)
		}
		return change(ctx, now)
	}
	if x.tx.Definitions().IsAdmin(x.session.user) || x.tx.Definitions().IsAdmin(x.tx.Role) {
		return locked(x.ctx)
	}
	x.tx.BeforeCommit(locked)
	return nil
}

// admit counts a new session against its role's limit. An admin has none.
func (srv *Server) admit(s *Session, role *catalog.Role, isAdmin bool) error {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if role.ConnectionLimit != nil && !isAdmin {
		var open int64
		for _, other := range srv.sessions {
			if other.user == role.ID {
				open++
			}
		}
		if open >= *role.ConnectionLimit {
			return pgerr.New(pgerr.TooManyConnections, "too many connections for role %q", role.Name)
		}
	}
	srv.sessions[s.startup.ProcessID] = s
	return nil
}
