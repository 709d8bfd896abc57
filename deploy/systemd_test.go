package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const unitFile = "systemd/braid-shard.service"

func setting(t *testing.T, key string) string {
	t.Helper()
	found := regexp.MustCompile("(?m)^" + key + "=(.*)").FindStringSubmatch(strings.ReplaceAll(read(t, unitFile), "\\\n", ""))
	if found == nil {
		t.Fatalf("the unit has no %s", key)
	}
	return found[1]
}

// installed is the start of a command line that has braid where the unit expects it.
func installed() []string {
	return []string{"sh", "-c", `mount --bind "$0" /usr/local/bin && exec "$@"`, filepath.Dir(image.binary)}
}

func TestSystemdVerifiesTheUnit(t *testing.T) {
	needs(t, "systemd-analyze")
	n := newNetwork(t, 2)
	unit, err := filepath.Abs(unitFile)
	check(t, err)
	// It only warns of a setting that it does not know.
	if said := n.start(0, n.command(0, append(installed(), "systemd-analyze", "verify", unit)...)).succeeds(); said != "" {
		t.Error(said)
	}
	drain, err := time.ParseDuration(regexp.MustCompile(`--drain-timeout (\S+)`).FindStringSubmatch(setting(t, "ExecStart"))[1])
	check(t, err)
	if stop, _ := time.ParseDuration(setting(t, "TimeoutStopSec") + "s"); stop <= drain {
		t.Errorf("systemd would kill a shard after %v, which may drain for %v", stop, drain)
	}
}

// The test stands in for systemd: it sets the variables, and splits the command line as that does.
func TestUnitsCommandFormsACluster(t *testing.T) {
	n := newNetwork(t, 3)
	credential, _, _ := strings.Cut(setting(t, "LoadCredential"), ":")
	write(t, filepath.Join(n.dir, credential), secret)
	env := map[string]string{"CREDENTIALS_DIRECTORY": n.dir}
	for _, found := range regexp.MustCompile(`(?m)^(\w+)=(.*)`).FindAllStringSubmatch(read(t, "systemd", filepath.Base(setting(t, "EnvironmentFile"))), -1) {
		env[found[1]] = found[2]
	}
	start := func(host int, line string) *process {
		env["STATE_DIRECTORY"] = t.TempDir()
		cmd := n.command(host, append(installed(), strings.Fields(os.Expand(line, func(name string) string { return env[name] }))...)...)
		for name, value := range env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		return n.start(host, cmd)
	}
	var shards []*process
	for host := range n.Hosts {
		shards = append(shards, start(host, setting(t, "ExecStart")))
	}
	env["BRAID_SECRET"] = secret
	if got := decode[status](t, start(0, "/usr/local/bin/braid status --wait --expect 3 --json").succeeds()); got.Replicas != 2 {
		t.Errorf("the status is %+v, want two replicas", got)
	}
	start(0, "/usr/local/bin/braid drain node3:7946").succeeds()
	shards[2].succeeds() // or systemd would start it again
}
