package storage

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/dredge/dredge/pgerr"
)

// Scheme is the kind of store that a Location lies in.
type Scheme string

// The supported schemes.
const (
	SchemeFile Scheme = "file"
	SchemeS3   Scheme = "s3"
)

// Location is a parsed storage URI. Spellings of one place compare equal.
type Location struct {
	Scheme Scheme
	Bucket string // empty on disk
	Path   string // on disk an absolute path; in S3 a prefix with no slash at either end
}

var (
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*):(/?)`)
	bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,254}$`)
)

// ParseLocation parses a plain path, file:///path or s3://bucket/prefix. A
// path is made absolute and its symlinks are resolved; it need not exist. Only
// a file URI is percent-decoded.
func ParseLocation(uri string) (Location, error) {
	if uri == "" {
		return Location{}, badLocation("it is empty")
	}
	if !isText(uri) {
		return Location{}, badLocation("it must be UTF-8 without NUL")
	}
	match := schemePattern.FindStringSubmatch(uri)
	if match == nil {
		return parsePath(uri)
	}
	switch scheme := Scheme(strings.ToLower(match[1])); {
	case scheme == SchemeFile:
		return parseFileURI(uri)
	case scheme == SchemeS3:
		return parseS3(uri[len("s3:"):])
	case match[2] == "": // a relative path with a colon in its first name
		return parsePath(uri)
	default:
		return Location{}, pgerr.New(pgerr.FeatureNotSupported, "storage scheme %q is not supported", scheme).WithHint(locationHint)
	}
}

const locationHint = "Use a path, file:///path or s3://bucket/prefix."

// badLocation does not quote the URI, which may hold a password.
func badLocation(format string, args ...any) error {
	return pgerr.New(pgerr.InvalidParameterValue, "invalid storage location: "+format, args...).WithHint(locationHint)
}

func isText(s string) bool {
	return utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

func parseFileURI(uri string) (Location, error) {
	if strings.ContainsAny(uri, "?#") {
		return Location{}, badLocation(`a file URI must spell "?" as %%3F and "#" as %%23`)
	}
	u, err := url.Parse(uri)
	switch {
	case err != nil:
		return Location{}, badLocation("%w", errors.Unwrap(err))
	case u.User != nil:
		return Location{}, badLocation("a file URI cannot name a user")
	case u.Host != "" && !strings.EqualFold(u.Host, "localhost"):
		return Location{}, badLocation("a file URI cannot name the host %q", u.Host)
	case !filepath.IsAbs(u.Path):
		return Location{}, badLocation("a file URI needs an absolute path")
	}
	return parsePath(u.Path)
}

func parsePath(path string) (Location, error) {
	const maxLinks = 40
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = resolveLinks(path, maxLinks)
	}
	if !isText(path) || errors.Is(err, syscall.EINVAL) {
		return Location{}, badLocation("it must be UTF-8 without NUL")
	}
	if err != nil {
		return Location{}, badLocation("%w", err)
	}
	return Location{Scheme: SchemeFile, Path: path}, nil
}

// resolveLinks resolves as much of a clean absolute path as exists. It follows
// a dangling link too, so that a place keeps its name while it is unmounted.
func resolveLinks(path string, linksLeft int) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := resolveLinks(filepath.Dir(path), linksLeft)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EINVAL): // not a link
		return path, nil
	case err != nil:
		return "", err
	case linksLeft == 0:
		return "", syscall.ELOOP
	case !filepath.IsAbs(target):
		target = filepath.Join(parent, target)
	}
	return resolveLinks(filepath.Clean(target), linksLeft-1)
}

func parseS3(rest string) (Location, error) {
	rest, ok := strings.CutPrefix(rest, "//")
	bucket, prefix, _ := strings.Cut(rest, "/")
	if !ok || !bucketPattern.MatchString(bucket) {
		return Location{}, badLocation(`"s3://" must be followed by the name of a bucket`)
	}
	if strings.ContainsAny(prefix, "?#") {
		return Location{}, badLocation("an S3 URI takes no query or fragment")
	}
	key := Key("").Join(strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' })...)
	if key != "" && !key.Valid() {
		return Location{}, badLocation(`an S3 prefix cannot have a "." or ".." segment`)
	}
	return Location{Scheme: SchemeS3, Bucket: bucket, Path: string(key)}, nil
}

// String returns the URI that ParseLocation turns back into l.
func (l Location) String() string {
	if l.Scheme == SchemeS3 {
		return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Path, "/")
	}
	return (&url.URL{Scheme: string(l.Scheme), Path: l.Path}).String()
}

// Contains reports whether other is l or lies under it, by whole segments.
func (l Location) Contains(other Location) bool {
	if l.Scheme != other.Scheme || l.Bucket != other.Bucket {
		return false
	}
	return l.Path == "" || strings.HasPrefix(other.Path+"/", strings.TrimSuffix(l.Path, "/")+"/")
}
