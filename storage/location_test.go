package storage_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
)

func parse(t *testing.T, uri string) storage.Location {
	t.Helper()
	location, err := storage.ParseLocation(uri)
	must(t, err)
	return location
}

func TestSpellingsOfOneLocation(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(dir)
	must(t, os.Mkdir("d", 0o700))
	must(t, os.Symlink("d", "link"))
	must(t, os.Symlink("link/new", "dangling"))
	local := func(path string) storage.Location {
		return storage.Location{Scheme: storage.SchemeFile, Path: dir + path}
	}
	for want, spellings := range map[storage.Location][]string{
		local("/d"):         {"d", "d/", "d//", "./d", "d/x/..", "link", dir + "/d", "file://" + dir + "/d/", "FILE://localhost" + dir + "/%64", "file:" + dir + "/d"},
		local("/d/new/x"):   {"link/new/x", "dangling/x"},
		local("/a:b %20?#"): {"a:b %20?#", "file://" + dir + "/a:b%20%2520%3F%23"},

		{Scheme: storage.SchemeFile, Path: "/"}:                  {"/", "file:///"},
		{Scheme: storage.SchemeS3, Bucket: "b"}:                  {"s3://b", "S3://b//"},
		{Scheme: storage.SchemeS3, Bucket: "b", Path: "p/a%20b"}: {"s3://b/p/a%20b", "s3://b//p//a%20b/"},
	} {
		for _, uri := range append(spellings, want.String()) {
			if got := parse(t, uri); got != want {
				t.Errorf("%q is %#v, want %#v", uri, got, want)
			}
		}
	}
}

func TestBadLocations(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("plain", nil, 0o600))
	must(t, os.Symlink("loop", "loop"))
	must(t, os.Symlink("absent/../knot", "knot"))
	for code, uris := range map[pgerr.Code][]string{
		pgerr.FeatureNotSupported: {"gs://b/p", "https://u:secret@localhost/", "hdfs:/x"},
		pgerr.InvalidParameterValue: {
			"", "a\x00", "\xff", "plain/d", "loop", "knot", "file://", "file:d", "file://host/d", "file://u:secret@localhost/d", "file:///%zz",
			"file:///a%00", "file:///%ff", "file:///d?x", "file:///d#x", "s3://", "s3:///p", "s3:/b", "s3://u:secret@b/p", "s3://b/../p", "s3://b/p?region=x",
		},
	} {
		for _, uri := range uris {
			if _, err := storage.ParseLocation(uri); !pgerr.Is(err, code) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q: got %v, want %s", uri, err, code)
			}
		}
	}
}

func TestContains(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/no/t", "/no/t"}: true, {"/no/t", "/no/t/u"}: true, {"/", "/no"}: true, {"/", "/"}: true,
		{"/no/t", "/no/t2"}: false, {"/no/t/u", "/no/t"}: false, {"/", "s3://b"}: false,
		{"s3://b", "s3://b/t"}: true, {"s3://b/t", "s3://b/t/u"}: true,
		{"s3://b/t", "s3://b/t2"}: false, {"s3://b/t", "s3://b"}: false, {"s3://b", "s3://b2/t"}: false,
	} {
		if got := parse(t, pair[0]).Contains(parse(t, pair[1])); got != want {
			t.Errorf("%q contains %q: %v", pair[0], pair[1], got)
		}
	}
}
