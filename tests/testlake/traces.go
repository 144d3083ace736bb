package testlake

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Traces returns all under Root that has some text in its name or its bytes.
func (l *Lake) Traces(text string) (paths []string) {
	l.T.Helper()
	Must(l.T, filepath.WalkDir(l.Root, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() && entry.Name() != "reserve" { // which is allocated, and never written
			content, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if strings.Contains(filepath.Base(path), text) || bytes.Contains(content, []byte(text)) {
			paths = append(paths, strings.TrimPrefix(path, l.Root+"/"))
		}
		return err
	}))
	return paths
}
