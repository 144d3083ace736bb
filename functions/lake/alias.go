package lake

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// aliases gives folders other names for the engine, which takes a backslash for a
// slash when it opens a database, spills, writes into a folder or matches a pattern.
// They are symlinks in a temporary folder, which is made only if one is needed.
type aliases struct {
	mu    sync.Mutex
	home  *os.File
	links map[string]string // by the folder that they lead to
}

// of returns a path without a backslash for the same place as an absolute one.
func (a *aliases) of(path string) (string, error) {
	if !strings.Contains(path, `\`) {
		return path, nil
	}
	folder, rest := path, ""
	for !strings.Contains(filepath.Base(folder), `\`) {
		folder, rest = filepath.Dir(folder), filepath.Join(filepath.Base(folder), rest)
	}
	link, err := a.link(folder)
	if err != nil {
		return "", fmt.Errorf("%s has a backslash, and so needs a link in the temporary folder: %w", folder, err)
	}
	return filepath.Join(link, rest), nil
}

func (a *aliases) link(folder string) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if link, ok := a.links[folder]; ok {
		return link, nil
	}
	if a.home == nil {
		if err := a.makeHome(); err != nil {
			return "", err
		}
	}
	link := filepath.Join(a.home.Name(), strconv.Itoa(len(a.links)))
	if err := os.Symlink(folder, link); err != nil {
		return "", err
	}
	a.links[folder] = link
	return link, nil
}

func (a *aliases) makeHome() error {
	if strings.Contains(os.TempDir(), `\`) {
		return errors.New("TMPDIR has one too")
	}
	path, err := os.MkdirTemp("", "dredge-links-")
	if err != nil {
		return err
	}
	home, err := os.Open(path)
	if err != nil {
		return err
	}
	// systemd's cleaner of old temporary files passes over a folder that is locked.
	_ = syscall.Flock(int(home.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	a.home, a.links = home, map[string]string{}
	return nil
}

func (a *aliases) close() error {
	if a.home == nil {
		return nil
	}
	return errors.Join(os.RemoveAll(a.home.Name()), a.home.Close())
}
