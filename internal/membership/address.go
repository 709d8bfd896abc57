package membership

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-sockaddr"

	"github.com/braid-ml/braid/internal/protocol"
)

// Network is where a node listens, and whom it joins.
type Network struct {
	Bind, Advertise string
	Seeds           []string
	Insecure        bool
}

// Seeds returns the seeds in lists that may be separated by commas or spaces.
func Seeds(lists ...string) ([]string, error) {
	seeds := strings.Fields(strings.ReplaceAll(strings.Join(lists, ","), ",", " "))
	for _, seed := range seeds {
		if host, port, err := split(seed); err != nil || host == "" || port == 0 {
			return nil, protocol.Errorf(protocol.ErrInvalid, "seed %q: want HOST:PORT, such as 127.0.0.1:7946 or [::1]:7946", seed)
		}
	}
	return seeds, nil
}

func split(hostPort string) (string, uint16, error) {
	host, digits, err := net.SplitHostPort(hostPort)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return host, uint16(port), err
}

// Resolve returns the addresses of HOST:PORT, IPv4 first. An empty host is every interface.
func Resolve(ctx context.Context, hostPort string) ([]netip.AddrPort, error) {
	host, port, err := split(hostPort)
	if err != nil {
		return nil, err
	}
	ips := []netip.Addr{netip.IPv4Unspecified()}
	if host != "" {
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), port)
	}
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	return addrs, nil
}

// needsRoute reports whether the way to the seeds decides the node's address. A bind that plan refuses needs none.
func (n Network) needsRoute(secured bool) bool {
	host, _, err := split(n.Bind)
	ip, _ := netip.ParseAddr(host)
	everywhere := err == nil && (host == "" || ip.IsUnspecified())
	return n.Bind == "" || everywhere && n.Advertise == "" && (secured || n.Insecure)
}

// awaitSeeds waits until some seed's name resolves. Until then there is no telling which interface to use.
func (n Network) awaitSeeds(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for cause := error(nil); len(n.Seeds) > 0; {
		for _, seed := range n.Seeds {
			_, err := Resolve(ctx, seed)
			if err == nil {
				return nil
			}
			cause = cmp.Or(cause, err)
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return protocol.Errorf(protocol.ErrUnreachable, "join %s: %v until the wait ended (%w); check the name",
				strings.Join(n.Seeds, ","), cause, ctx.Err())
		}
	}
	return nil
}

// plan chooses the addresses to bind and to advertise. An advertised port of 0 means the bound one.
func (n Network) plan(ctx context.Context, secured bool) (bind, advertise netip.AddrPort, err error) {
	invalid := func(format string, args ...any) (netip.AddrPort, netip.AddrPort, error) {
		return bind, advertise, protocol.Errorf(protocol.ErrInvalid, format, args...)
	}
	seed, route := n.route(ctx)
	remote := seed != ""

	bind = netip.AddrPortFrom(route, 0)
	if n.Bind != "" {
		addrs, err := Resolve(ctx, n.Bind)
		if err != nil {
			return invalid("bind %q: %v; want HOST:PORT, such as 127.0.0.1:7946, for --bind (Config.Bind)", n.Bind, err)
		}
		bind = addrs[0]
	}
	switch {
	case !bind.IsValid():
		return invalid("no interface reaches seed %s; check the address, or set --bind (Config.Bind)", seed)
	case !bind.Addr().IsLoopback() && !secured && !n.Insecure:
		return invalid("listening on %s lets anyone who reaches it read and change the model; "+
			`give all nodes the same BRAID_SECRET or --secret-file (Config.Secret), as from "openssl rand -hex 32", or certificates; `+
			"or, on a network that you trust, pass --insecure (Config.Insecure)", bind.Addr())
	case bind.Addr().IsLoopback() && remote && n.Advertise == "":
		return invalid("seed %s could not reach this node on loopback; set --bind (Config.Bind) to an address that it can", seed)
	}

	ip := bind.Addr()
	switch {
	case n.Advertise != "":
		addrs, err := Resolve(ctx, n.Advertise)
		if err != nil || addrs[0].Addr().IsUnspecified() {
			return invalid("advertise %q: want the HOST:PORT at which others reach this node", n.Advertise)
		}
		if addrs[0].Addr().IsLoopback() && remote {
			return invalid("seed %s could not reach this node at %s; change --advertise (Config.Advertise)", seed, n.Advertise)
		}
		return bind, addrs[0], nil
	case ip.IsUnspecified() && remote:
		ip = route
	case ip.IsUnspecified():
		private, _ := sockaddr.GetPrivateIP()
		ip, _ = netip.ParseAddr(private)
	}
	if ip.Zone() != "" {
		return invalid("%s is link-local, and gossip cannot name its interface to others; use a unique local or a global IPv6 address", ip)
	}
	if !ip.IsValid() {
		return invalid("cannot tell at which address others reach %s; set --advertise (Config.Advertise)", n.Bind)
	}
	return bind, netip.AddrPortFrom(ip, 0), nil
}

// route returns the local address that reaches the seeds, and the first of those that it reaches beyond loopback.
// If there are such seeds and it reaches none, the address is invalid.
func (n Network) route(ctx context.Context) (remote string, local netip.Addr) {
	local = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for _, seed := range n.Seeds {
		addrs, err := Resolve(ctx, seed)
		if err != nil {
			continue // joining reports it
		}
		if ip := addrs[0].Addr(); ip.IsLoopback() || ip.IsUnspecified() {
			if ip == netip.IPv6Loopback() {
				local = ip
			}
			continue
		}
		remote = cmp.Or(remote, seed)
		for _, addr := range addrs {
			// Connecting a UDP socket asks the routing table, and sends nothing.
			if c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr)); err == nil {
				c.Close()
				return seed, c.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
			}
		}
	}
	if remote != "" {
		return remote, netip.Addr{}
	}
	return "", local
}
