package meet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"
)

const (
	// A job's ports lie below those of torch's store, Kubernetes' services and outgoing connections.
	firstPort, portRange = 20000, 9000
	// seedPorts is how many it has, since another program may hold some.
	seedPorts = 3
)

// venue is the addresses at which a launcher's ranks look for a seed. Any rank on such a host runs one.
type venue struct {
	hosts []string
	ports []int
	// spread says that the job has several hosts.
	spread bool
	// others are more of its hosts, as HOST:PORT. They only show which interface leads to them.
	others []string
	remedy string
}

func (j job) venue(run string, subset []int, elastic bool) venue {
	v := venue{remedy: j.remedy}
	switch {
	case j.local:
		v.hosts = []string{"127.0.0.1"}
	case len(subset) > 0 && j.hostOf != nil:
		v.hosts = []string{j.hostOf(subset[0])}
	case len(j.hosts) == 0 && len(j.addrs) > 0:
		v.hosts = []string{nearest(j.addrs)}
	case len(subset) > 0:
		v.hosts = j.hosts // the first may have none of its ranks
	case elastic:
		v.hosts = j.hosts[:min(len(j.hosts), 3)] // the first may be lost
	default:
		v.hosts = j.hosts[:min(len(j.hosts), 1)]
	}
	for try := uint64(0); len(v.ports) < seedPorts; try++ {
		port := firstPort + int(xxh3.HashStringSeed(run, try)%portRange)
		if port != j.busyPort && !slices.Contains(v.ports, port) {
			v.ports = append(v.ports, port)
		}
	}
	if v.spread = j.spread; v.open() {
		for _, host := range j.allocated {
			v.others = append(v.others, net.JoinHostPort(host, strconv.Itoa(v.ports[0])))
		}
	}
	return v
}

func (v venue) seeds() (seeds []string) {
	for _, host := range v.hosts {
		for _, port := range v.ports {
			seeds = append(seeds, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	return seeds
}

// here returns the address under which this machine is one of the hosts, if it is.
func (v venue) here(ctx context.Context) (netip.Addr, bool) {
	own := interfaces()
	for _, host := range v.hosts {
		ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // joining reports a failure
		for i, ip := range ips {
			ips[i] = ip.Unmap()
		}
		slices.SortFunc(ips, netip.Addr.Compare)
		for _, ip := range ips {
			if ip.IsLoopback() || slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Addr() == ip }) {
				return ip, true
			}
		}
	}
	return netip.Addr{}, false
}

// open reports whether the ranks of other hosts will come, even if a host's name means loopback
// here, as Debian makes every machine's own.
func (v venue) open() bool {
	return v.spread && slices.ContainsFunc(v.hosts, func(host string) bool {
		ip, _ := netip.ParseAddr(host)
		return host != "localhost" && !ip.IsLoopback()
	})
}

// nearest returns the first of a host's addresses that is on one of this machine's networks, or else the first.
func nearest(addrs []string) string {
	own := interfaces()
	return addrs[max(0, slices.IndexFunc(addrs, func(addr string) bool {
		ip, _ := netip.ParseAddr(addr)
		return slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Contains(ip) })
	}))]
}

func interfaces() (own []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix)
		}
	}
	return own
}
