package tests

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/dredge/dredge/tests/testlake"
)

func TestConnectIsEnforced(t *testing.T) {
	t.Parallel()
	l := testlake.Start(t)
	admin := l.Connect()
	admin.Do("CREATE ROLE app LOGIN PASSWORD '%s'; REVOKE CONNECT ON DATABASE dredge FROM PUBLIC", testlake.Password)
	if _, err := pgx.Connect(t.Context(), l.URL("app")); testlake.Code(err) != "42501" {
		t.Fatalf("a role without CONNECT got %v", err)
	}
	l.Connect().Do("GRANT CONNECT ON DATABASE dredge TO app")
	l.ConnectAs("app").Want("app", "SELECT current_user")
}
