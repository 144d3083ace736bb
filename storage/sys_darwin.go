package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

func renameExclusive(from int, name string, to int, newName string) error {
	return unix.RenameatxNp(from, name, to, newName, unix.RENAME_EXCL)
}

// syncVolume leaves all the work to each file, since macOS has no syncfs.
func syncVolume(string) (finish func(*os.File) error, err error) {
	return (*os.File).Sync, nil
}
