package storage_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

// FuzzPaths checks that no name or key leaves its folder, and that a place has
// one spelling. It opens no store.
func FuzzPaths(f *testing.F) {
	for _, seed := range []string{
		"", "..", "a/../b", "a//b/", "k=%2F", "é\xff\x00", strings.Repeat("é", 40),
		"/lake/./a b", "file:///lake/a%20b%3F", "FILE://localhost/lake/", "s3://bucket//a/b/", "s3://bucket", "c:d",
	} {
		f.Add(seed, "s3://bucket/a")
		f.Add(seed, "/lake")
	}
	f.Fuzz(func(t *testing.T, text, other string) {
		segment := storage.Escape(text)
		if len(segment) > 100 || !storage.Key(segment).Valid() || strings.ContainsAny(segment, `/\*?[]{}=`) || segment[0] == '.' {
			t.Errorf("it escapes to %q", segment)
		}
		if name, ok := storage.Unescape(segment); ok && name != text || text != other && segment == storage.Escape(other) {
			t.Errorf("%q is also the escape of another name", segment)
		}
		if key := storage.Key(text); key.Valid() && (!filepath.IsLocal(text) || filepath.Clean(text) != text || key.Dir().Join(key.Base()) != key) {
			t.Errorf("it is taken for a key, in %q and named %q", key.Dir(), key.Base())
		}
		location, err := storage.ParseLocation(text)
		if pgerr.Is(err, pgerr.InternalError) {
			t.Fatalf("a refusal has no SQLSTATE: %v", err)
		} else if err != nil {
			return
		}
		if again, err := storage.ParseLocation(location.String()); again != location {
			t.Errorf("%#v is written as %s, which is read as %#v (%v)", location, location, again, err)
		}
		if outer, err := storage.ParseLocation(other); err == nil && outer.Scheme == location.Scheme && outer.Bucket == location.Bucket {
			relative, err := filepath.Rel("/"+outer.Path, "/"+location.Path)
			if inside := err == nil && filepath.IsLocal(relative); inside != outer.Contains(location) {
				t.Errorf("from %s to %s is %q, but Contains gives %t", outer, location, relative, !inside)
			}
		}
	})
}
