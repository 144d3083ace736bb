package storage_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/dredge/dredge/storage"
)

func TestKeyParts(t *testing.T) {
	for _, c := range []struct {
		key, dir storage.Key
		base     string
	}{{"", "", ""}, {"a", "", "a"}, {"a/b/c", "a/b", "c"}} {
		if c.key.Dir() != c.dir || c.key.Base() != c.base || c.dir.Join(c.base) != c.key || c.key.Join() != c.key {
			t.Errorf("%q splits into %q and %q", c.key, c.key.Dir(), c.key.Base())
		}
	}
	for _, segment := range []string{"", ".", "..", "/b"} {
		if key := storage.Key("a").Join(segment, "c"); key.Valid() {
			t.Errorf("joining %q made the valid key %q", segment, key)
		}
	}
}

func TestEscape(t *testing.T) {
	for name, want := range map[string]string{
		"": "%", "%": "%25", ".": "%2E", "..": "%2E.", "a.b_c-007": "a.b_c-007", "a/b c": "a%2Fb%20c",
		"é": "%C3%A9", "~=*": "%7E%3D%2A", strings.Repeat("a", 100): strings.Repeat("a", 100),
	} {
		if got := storage.Escape(name); got != want {
			t.Errorf("Escape(%q) = %q, want %q", name, got, want)
		}
	}
	for _, segment := range []string{"", "%2", "%zz", "%41", "a b", ".."} {
		if name, ok := storage.Unescape(segment); ok {
			t.Errorf("Unescape(%q) = %q", segment, name)
		}
	}
}

func TestEscapeIsSafeAndInjective(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", ".", "/", "%", "2F", "~", "\x00", "\xff", "é", strings.Repeat("x", 32)}
	shape := regexp.MustCompile(`^(%|([\w.-]|%[0-9A-F]{2})+(~[0-9a-f]{32})?)$`)
	names := map[string]string{}
	for range 10_000 {
		name := ""
		for range random.IntN(20) {
			name += pieces[random.IntN(len(pieces))]
		}
		segment := storage.Escape(name)
		if len(segment) > 100 || !shape.MatchString(segment) || !storage.Key(segment).Valid() {
			t.Fatalf("Escape(%q) = %q", name, segment)
		}
		if other, seen := names[segment]; seen && other != name {
			t.Fatalf("%q and %q both give %q", name, other, segment)
		}
		names[segment] = name
		if back, ok := storage.Unescape(segment); ok == strings.Contains(segment, "~") || ok && back != name {
			t.Fatalf("Unescape(%q) = %q, %v; it came from %q", segment, back, ok, name)
		}
	}
}
