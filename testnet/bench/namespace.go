package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/testnet"
)

// isolate builds what is missing, which may need the network, and then runs this program
// again in a network namespace of its own.
func isolate(ctx context.Context, chosen []workload) (err error) {
	if *parent, err = filepath.Abs(*parent); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(*parent, "quorate-bench")
	if err != nil {
		return err
	}
	defer func() {
		plans, _ := filepath.Glob(filepath.Join(dir, "*", "testnet.json")) // the pattern is sound
		for _, plan := range plans {                                       // in case the run has crashed
			err = errors.Join(err, testnet.Net{Dir: filepath.Dir(plan)}.Down(ctx))
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	needs := func(peer system) bool {
		return !*alone && slices.ContainsFunc(chosen, func(w workload) bool { return w.peer == peer })
	}
	if needs(vault) {
		if *vaultBin, err = exec.LookPath(*vaultBin); err != nil {
			return fmt.Errorf("%w; install Vault, name it with -vault, or pass -alone", err)
		}
	}
	if *binaries == "" {
		// From its own module, so that it has the libraries' versions that users get.
		root, err := goTool(ctx, "list", "-m", "-f", "{{.Dir}}", "github.com/quorate/quorate")
		if *binaries = dir; err == nil {
			_, err = goTool(ctx, "build", "-C", root, "-o", dir, "./cmd/quorate", "./cmd/quorate-testnet")
		}
		if err != nil {
			return err
		}
	}
	if *etcdPath == "" && needs(etcd) {
		*etcdPath = filepath.Join(dir, "etcd-server")
		if _, err := goTool(ctx, "build", "-o", *etcdPath, "go.etcd.io/etcd/server/v3"); err != nil {
			return err
		}
	}
	for _, path := range []*string{binaries, etcdPath, vaultBin} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	cmd, err := again(ctx, []string{"-inside", dir, "-bin", *binaries, "-etcd", *etcdPath, "-vault", *vaultBin}, flag.Args()...)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return cmd.Run()
}

// again returns this program with its flags, and then more flags and other arguments.
func again(ctx context.Context, flags []string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	given := os.Args[1 : len(os.Args)-len(flag.Args())]
	cmd := exec.CommandContext(ctx, self, slices.Concat(given, flags, args)...)
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd, err
}

func goTool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w; run this in testnet/bench", args[0], err)
	}
	return string(bytes.TrimSpace(out)), nil
}

// raiseLoopback also makes sure that there is no other network: Vault can probe cloud metadata addresses.
func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		return errors.Join(err, errors.New("this is no new network namespace"))
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}
