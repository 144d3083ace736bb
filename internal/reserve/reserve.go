// Package reserve keeps some of a disk in a file, so that the work which frees
// space has room for its own records when the disk is full.
//
// The space is given up only for as long as such work runs, since whatever has
// filled the disk would take that too.
package reserve

import (
	"crypto/rand"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Reserve is the file. It is safe for concurrent use.
type Reserve struct {
	path   string
	size   int64
	device uint64

	mu        sync.Mutex
	borrowers int
}

// Open returns the reserve at a path, as it was left. Its size is cut to a quarter
// of the disk, so that a small one is still of use.
func Open(path string, size int64) (*Reserve, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(filepath.Dir(path), &disk); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: filepath.Dir(path), Err: err}
	}
	if disk.Blocks > 0 {
		size = min(size, int64(disk.Blocks)*blockSize(&disk)/4)
	}
	device, err := deviceOf(filepath.Dir(path))
	return &Reserve{path: path, size: size - size%page, device: device}, err
}

const page = 4096

func deviceOf(path string) (uint64, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return uint64(stat.Dev), err //nolint:unconvert // its type differs between systems
}

// Shares reports whether a folder is on the reserve's disk, or would be if it were made.
func (r *Reserve) Shares(path string) bool {
	device, err := deviceOf(path)
	if err != nil {
		device, err = deviceOf(filepath.Dir(path))
	}
	return err == nil && device == r.device
}

// Space is how a disk stands, in bytes.
type Space struct {
	Free int64
	// Held is how much of the reserve's Size is in its file.
	Held, Size int64
}

// Spare returns what would be free with the whole reserve held. It may be negative.
func (s Space) Spare() int64 { return s.Free + s.Held - s.Size }

// Floor is the least Spare of a disk that is not full.
const Floor = 1 << 20

// Full reports whether the disk has no room but for the work that frees space.
func (s Space) Full() bool { return s.Spare() < Floor }

// Space returns how the disk stands.
func (r *Reserve) Space() Space {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Space{r.free(), r.held(), r.size}
}

// unknown is what is taken to be free on a disk that does not say, where it is left
// to the writes to fail.
const unknown = math.MaxInt64 / 2

func (r *Reserve) free() int64 {
	var disk syscall.Statfs_t
	switch err := syscall.Statfs(filepath.Dir(r.path), &disk); {
	case err != nil || disk.Blocks == 0:
		return unknown
	case disk.Files > 0 && disk.Ffree == 0:
		return 0
	}
	return int64(disk.Bavail) * blockSize(&disk)
}

func (r *Reserve) held() int64 {
	var stat syscall.Stat_t
	if syscall.Lstat(r.path, &stat) != nil {
		return 0
	}
	return min(stat.Blocks*512, r.size)
}

// Lend frees the reserve if less than its size is free. The last borrower to call
// back takes what it can of it again.
func (r *Reserve) Lend() (back func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.free() >= r.size {
		return func() {}
	}
	r.borrowers++
	// Some file systems free a removed file's blocks only later. If this fails, the
	// borrower's own write says that the disk is full.
	_ = os.Truncate(r.path, 0)
	_ = os.Remove(r.path)
	return sync.OnceFunc(func() {
		r.mu.Lock()
		r.borrowers--
		r.mu.Unlock()
		_ = r.Fill() // it is tried again, by a caller that reports the error
	})
}

// Fill takes as much of the reserve as the disk has room for, unless it is lent.
func (r *Reserve) Fill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.borrowers > 0 || r.held() == r.size {
		return nil
	}
	file, err := os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY|syscall.O_NOFOLLOW, 0o600)
	if err == nil {
		err = errors.Join(r.grow(file), file.Close())
	}
	if noRoom(err) {
		return nil
	}
	return err
}

func noRoom(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// grow tries ever smaller steps, since statfs does not know of quotas or of root's own blocks.
func (r *Reserve) grow(file *os.File) error {
	for step := r.size; step >= page; {
		held := r.held()
		if held == r.size {
			return nil
		}
		switch err := allocate(file, min(held+step, r.size)); {
		case noRoom(err):
			step /= 2
		case err != nil || r.held() == held: // ZFS only pretends to allocate
			return r.write(file)
		}
	}
	return nil
}

// write is for where space cannot be allocated. Zeros might be compressed away.
func (r *Reserve) write(file *os.File) error {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil || end >= r.size {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, r.size-end)
	return errors.Join(err, file.Sync())
}
