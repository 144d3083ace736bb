package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

func renameExclusive(from int, name string, to int, newName string) error {
	return unix.Renameat2(from, name, to, newName, unix.RENAME_NOREPLACE)
}

// syncVolume flushes the whole file system that holds path, if it is of a kind
// where that is as durable as an fsync of each file (on FUSE it is not). It
// returns what is left to do for each file.
func syncVolume(path string) (finish func(*os.File) error, err error) {
	f, err := workingFolder.openFile(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var volume unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &volume); err != nil {
		return nil, err
	}
	if volume.Type != unix.EXT4_SUPER_MAGIC && volume.Type != unix.XFS_SUPER_MAGIC {
		return (*os.File).Sync, nil
	}
	var flushed unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &flushed); err != nil {
		return nil, err
	}
	if err := unix.Syncfs(int(f.Fd())); err != nil {
		return nil, err
	}
	return func(file *os.File) error {
		var stat unix.Stat_t
		if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Dev != flushed.Dev {
			return file.Sync()
		}
		// syncfs can miss a failed write: before Linux 5.8, or if another
		// caller was told first. The file remembers, and asking costs no I/O.
		return unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	}, nil
}
