package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/braid-ml/braid/bench/internal/race"
)

// installedVariable carries race.Installed into the namespaces.
const installedVariable = "BENCH_INSTALLED"

// setUp runs in the namespaces. braid's sockets choose Reno on loopback, where pacing only slows them, so the peers get it too.
const setUp = `PATH=$PATH:/usr/sbin:/sbin
ip link set lo up && hostname localhost && echo reno >/proc/sys/net/ipv4/tcp_congestion_control && exec "$@"`

// isolate starts this program again with no network but loopback, and with a host name that resolves there.
// It returns only an error.
func isolate(ctx context.Context, installed race.Installed) error {
	unshare := []string{"unshare", "--net", "--uts"}
	if os.Getuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	unshare = append(unshare, "sh", "-c", setUp, "sh")
	probe := exec.CommandContext(ctx, unshare[0], append(unshare[1:], "true")...)
	if out, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("peers run in a network namespace, which needs Linux, iproute2, and root or user namespaces: %w: %s; \"braid bench\" needs none", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	text, err := json.Marshal(installed)
	if err != nil {
		return err
	}
	return syscall.Exec(probe.Path, append(append(unshare, self), os.Args[1:]...), append(os.Environ(), installedVariable+"="+string(text)))
}
