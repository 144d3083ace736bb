package reserve

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// allocate gives a file blocks but leaves it empty, so that copies and archives of
// its folder do not grow.
func allocate(file *os.File, size int64) error {
	for {
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func blockSize(disk *syscall.Statfs_t) int64 { return disk.Frsize }
