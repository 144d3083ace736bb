package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// folder is the descriptor of an open folder. Working one name at a time from
// a descriptor leaves no moment in which a symlink could be swapped into a
// path. (os.Root would follow the links that stay under the root.)
type folder int

const (
	noFolder      folder = -1
	workingFolder folder = unix.AT_FDCWD // for names that are whole paths

	// The umask narrows these.
	folderMode = 0o777
	fileMode   = 0o666
)

// uninterrupted repeats a system call that a signal cut short, as the Go
// scheduler's signals can on network file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (f folder) close() { _ = unix.Close(int(f)) }

func (f folder) open(name string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Openat(int(f), name, flags|unix.O_CLOEXEC, fileMode)
		return err
	})
	return fd, err
}

// child opens a folder in f.
func (f folder) child(name string) (folder, error) {
	fd, err := f.open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = fmt.Errorf("%q is a symlink or a file: %w", name, err)
	}
	return folder(fd), err
}

// makeChild is child for a folder that may have to be made.
func (f folder) makeChild(name string) (folder, error) {
	if child, err := f.child(name); !errors.Is(err, fs.ErrNotExist) {
		return child, err
	}
	err := uninterrupted(func() error { return unix.Mkdirat(int(f), name, folderMode) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return noFolder, err
	}
	return f.child(name)
}

// descend opens a folder at any depth under f, taking each step with step.
func (f folder) descend(key Key, step func(folder, string) (folder, error)) (folder, error) {
	if key == "" {
		return f.child(".")
	}
	current := f
	for name := range strings.SplitSeq(string(key), "/") {
		next, err := step(current, name)
		if current != f {
			current.close()
		}
		if err != nil {
			return noFolder, err
		}
		current = next
	}
	return current, nil
}

// within runs do in an existing folder under f.
func (f folder) within(key Key, do func(folder) error) error {
	inner, err := f.descend(key, folder.child)
	if err != nil {
		return err
	}
	defer inner.close()
	return do(inner)
}

// sync makes the names in a folder under f durable. If the folder has been
// pruned, it makes that durable instead.
func (f folder) sync(key Key) error {
	inner, err := f.descend(key, folder.child)
	if errors.Is(err, fs.ErrNotExist) && key != "" {
		return f.sync(key.Dir())
	}
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(inner), string(key)) // os.File knows how to flush the drive on macOS
	defer file.Close()
	return file.Sync()
}

// statFile describes a regular file in f.
func (f folder) statFile(name string) (Info, error) {
	var stat unix.Stat_t
	if err := uninterrupted(func() error { return unix.Fstatat(int(f), name, &stat, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return Info{}, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return Info{}, ErrNotFile
	}
	return Info{Size: stat.Size, Modified: time.Unix(stat.Mtim.Unix())}, nil
}

// openFile opens a regular file in f for reading.
func (f folder) openFile(name string) (*os.File, error) {
	if _, err := f.statFile(name); err != nil {
		return nil, err
	}
	fd, err := f.open(name, unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (f folder) unlink(name string) error {
	return uninterrupted(func() error { return unix.Unlinkat(int(f), name, 0) })
}

func (f folder) removeEmpty(name string) error {
	return uninterrupted(func() error { return unix.Unlinkat(int(f), name, unix.AT_REMOVEDIR) })
}

// renameOver moves a file from f to a name that may be taken.
func (f folder) renameOver(name string, to folder, newName string) error {
	return uninterrupted(func() error { return unix.Renameat(int(f), name, int(to), newName) })
}

// renameNew moves a file from f, and fails with fs.ErrExist if the new name is taken.
func (f folder) renameNew(name string, to folder, newName string) error {
	err := uninterrupted(func() error { return renameExclusive(int(f), name, int(to), newName) })
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// NFS has no exclusive rename, but a link never replaces either.
	if err := uninterrupted(func() error { return unix.Linkat(int(f), name, int(to), newName, 0) }); err != nil {
		return err
	}
	return f.unlink(name)
}
