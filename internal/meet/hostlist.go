package meet

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxHosts is how many of a job's hosts are ever asked for a seed.
const maxHosts = 32

var (
	// A list is names with commas between them, each of which may have ranges: "gpu[01-03,7],login".
	hostPattern = `(?:[^][,\s]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+`
	oneHost     = regexp.MustCompile(hostPattern)
	hostList    = regexp.MustCompile(`^` + hostPattern + `(?:,` + hostPattern + `)*$`)
)

// slurmHosts returns the first hosts in one of Slurm's lists.
func (e *environment) slurmHosts(name string) (hosts []string) {
	if !e.has(name) {
		return nil
	}
	if hostList.MatchString(e.get(name)) {
		for _, pattern := range oneHost.FindAllString(e.get(name), maxHosts) {
			hosts = expandHosts(hosts, pattern)
		}
	}
	if len(hosts) == 0 {
		e.complain("%s is %q; want a list of hosts, such as gpu[01-03,7],login", name, e.get(name))
	}
	return hosts
}

func expandHosts(hosts []string, pattern string) []string {
	prefix, rest, ranged := strings.Cut(pattern, "[")
	if !ranged {
		return append(hosts, pattern)[:min(len(hosts)+1, maxHosts)]
	}
	ranges, suffix, _ := strings.Cut(rest, "]")
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, found := strings.Cut(span, "-")
		if !found {
			last = first
		}
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(last)
		for i := 0; i <= min(to-from, maxHosts) && len(hosts) < maxHosts; i++ {
			hosts = expandHosts(hosts, fmt.Sprintf("%s%0*d%s", prefix, len(first), from+i, suffix))
		}
	}
	return hosts
}
