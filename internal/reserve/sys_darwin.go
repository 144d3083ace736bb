package reserve

import (
	"errors"
	"os"
	"syscall"
)

func allocate(*os.File, int64) error { return errors.ErrUnsupported }

func blockSize(disk *syscall.Statfs_t) int64 { return int64(disk.Bsize) }
