package communicator_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// twoHosts makes two network namespaces, at 192.0.2.1 and 192.0.2.2, joined by a cable.
func twoHosts(t *testing.T) (a, b string) {
	a, b = fmt.Sprint("braid-a", os.Getpid()), fmt.Sprint("braid-b", os.Getpid())
	ip := func(args string) error {
		if out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", args, err, out)
		}
		return nil
	}
	for _, host := range []string{a, b} {
		if err := ip("netns add " + host); err != nil {
			t.Skip("network namespaces need Linux, root and iproute2:", err)
		}
		t.Cleanup(func() { check(t, ip("netns delete "+host)) })
	}
	check(t, ip("link add eth0 netns "+a+" type veth peer name eth0 netns "+b))
	for i, host := range []string{a, b} {
		check(t, ip(fmt.Sprintf("-n %s address add 192.0.2.%d/24 dev eth0", host, i+1)), ip("-n "+host+" link set eth0 up"), ip("-n "+host+" link set lo up"))
	}
	return a, b
}

func TestAcrossHosts(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t)
	run := func(host, role string, settings ...string) (*process, string) {
		p := launch(t, exec.Command("ip", "netns", "exec", host, os.Args[0]), role, settings...)
		return p, p.line()
	}
	const seeds = "SEEDS=192.0.2.1:7946"
	run(a, "shard", "BIND=192.0.2.1:7946", "INSECURE=1", "EXPECT=2")
	for want, settings := range map[string][]string{
		"--insecure":                    {seeds},
		"on loopback; set --bind":       {seeds, "INSECURE=1", "BIND=127.0.0.1:0"},
		"no interface reaches seed 198": {"SEEDS=198.51.100.1:7946", "INSECURE=1"},
	} {
		if _, said := run(b, "trainer", settings...); !strings.Contains(said, want) {
			t.Errorf("with %v the trainer said %q, want %q", settings, said, want)
		}
	}
	if _, addr := run(b, "shard", seeds, "BIND=0.0.0.0:7000", "INSECURE=1"); addr != "192.0.2.2:7000" {
		t.Errorf("a shard on every interface advertises %q", addr)
	}
	trainer, addr := run(b, "trainer", seeds, "INSECURE=1")
	if !strings.HasPrefix(addr, "192.0.2.2:") {
		t.Fatalf("the trainer advertises %q", addr)
	}
	if applied, _ := trainer.push(100); applied != 100 {
		t.Fatalf("%d pushes applied", applied)
	}
}
