package duck_test

import (
	"path/filepath"
	"testing"

	"github.com/dredge/dredge/duck"
)

func TestSyncsFlushTheDrive(t *testing.T) {
	db, err := duck.Open(duck.Config{Path: filepath.Join(t.TempDir(), "db")})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	conn, err := db.Connect()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if full, err := conn.Int(t.Context(), "SELECT (current_setting('fsync_mode') = 'FULL')::BIGINT"); full != 1 || err != nil {
		t.Errorf("fsync_mode is not FULL: %v", err)
	}
}
