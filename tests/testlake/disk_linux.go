package testlake

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Disk is a small file system that a test can fill.
type Disk struct {
	t   *testing.T
	Dir string
}

const (
	insideVariable = "TESTLAKE_OWN_MOUNTS"
	cannotMount    = 77 // an exit status
)

// OnSmallDisk runs the body of a top-level test on a tmpfs. To mount that, it runs the
// test again in a process with mounts of its own, and skips it where that is not allowed.
func OnSmallDisk(t *testing.T, bytes int64, body func(*Disk)) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		d := &Disk{t, t.TempDir()}
		if err := syscall.Mount("tmpfs", d.Dir, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
			fmt.Println(err)
			os.Exit(cannotMount)
		}
		t.Cleanup(func() { Must(t, syscall.Unmount(d.Dir, syscall.MNT_DETACH)) })
		body(d)
		return
	}
	var args []string
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.timeout" || !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	cmd := exec.Command(os.Args[0], append(args, "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), insideVariable+"=1", binaryVariable+"="+Binary(t), "TMPDIR="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch output, err := cmd.CombinedOutput(); {
	case cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == cannotMount:
		t.Skipf("mounting a file system is not allowed here: %v %s", err, output)
	case err != nil:
		t.Fatalf("%v\n%s", err, output)
	default:
		t.Logf("%s", output)
	}
}

// Fill leaves no byte free.
func (d *Disk) Fill() {
	d.t.Helper()
	file, err := os.OpenFile(filepath.Join(d.Dir, "filler"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Must(d.t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
}

// Empty takes back what Fill wrote.
func (d *Disk) Empty() { Must(d.t, os.Remove(filepath.Join(d.Dir, "filler"))) }

// Allocated returns the space that a file takes, which is 0 if there is none.
func Allocated(path string) int64 {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Blocks * 512
}
