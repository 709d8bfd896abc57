package dashboard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
)

// Variable names the address in the environment.
const Variable = "BRAID_HTTP"

// errShared says that another process of braid has the address.
var errShared = errors.New("another process has it")

// address is where to listen, and who may look.
type address struct {
	netip.AddrPort
	host   string // as it was given
	source string // for errors
	keys   *secure.Keys
}

// resolve returns nil if no address was given.
func (c Config) resolve(ctx context.Context) (_ *address, err error) {
	text, a := c.Addr, &address{source: "--http (Config.HTTP)"}
	if text == "" {
		text, a.source = os.Getenv(Variable), Variable
	}
	if text == "" {
		return nil, nil
	}
	host, digits, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil {
		return nil, protocol.Errorf(protocol.ErrInvalid, "%s is %q; want HOST:PORT, such as 127.0.0.1:8080", a.source, text)
	}
	ips := []netip.Addr{netip.IPv4Unspecified()}
	if a.host = host; host != "" {
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, protocol.Errorf(protocol.ErrInvalid, "%s: %v; check the name", a.source, err)
		}
	}
	ip := slices.MinFunc(ips, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }).Unmap()
	if a.AddrPort = netip.AddrPortFrom(ip, uint16(port)); ip.IsLoopback() {
		return a, nil
	}
	if a.keys, err = secure.Load(c.Security); err == nil && a.keys == nil && !c.Insecure {
		err = protocol.Errorf(protocol.ErrInvalid, "%s is %s, beyond loopback, where the dashboard and the metrics need a secret; "+
			`set BRAID_SECRET or --secret-file (Config.Secret), as from "openssl rand -hex 32", or use 127.0.0.1:%d`, a.source, text, port)
	}
	return a, err
}

// claimed is a listener whose port is held for UDP too. Nothing is read there: it is how a process
// of braid tells a port that another of them serves from one that some other program has.
type claimed struct {
	*net.TCPListener
	claim *net.UDPConn
}

// listen tries for a moment: a closed socket may keep its port that long, and a free port's twin may be taken.
// One who may share the address does not wait for another of braid's to leave it.
func (a *address) listen(shares bool) (l *claimed, err error) {
	for try := 0; ; try++ {
		l, err = a.bind()
		if again := errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, errShared) && !shares; !again || try == 5 {
			return l, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (a *address) bind() (*claimed, error) {
	claim, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(a.AddrPort))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errShared
	} else if err != nil {
		return nil, err
	}
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(a.Addr(), claim.LocalAddr().(*net.UDPAddr).AddrPort().Port())))
	if err != nil {
		claim.Close()
		return nil, err
	}
	link.Mark(claim)
	link.Mark(tcp)
	return &claimed{tcp, claim}, nil
}

func (a *address) refusal(err error) error {
	return protocol.Errorf(protocol.ErrInvalid, "%s: cannot listen on %s: %v; choose another address, or stop what has it", a.source, a.AddrPort, err)
}

func (l *claimed) Accept() (net.Conn, error) {
	c, err := l.TCPListener.Accept()
	if err == nil {
		link.Mark(c)
	}
	return c, err
}

func (l *claimed) Close() error { return errors.Join(l.TCPListener.Close(), l.claim.Close()) }

// at returns the address with the listener's port.
func (a *address) at(l *claimed) string {
	return netip.AddrPortFrom(a.Addr(), l.Addr().(*net.TCPAddr).AddrPort().Port()).String()
}

// Reserve finds out for a launcher whether its processes can serve the address, and returns it with a port that is not 0.
// It returns "" if none was given.
func Reserve(ctx context.Context, config Config) (string, error) {
	a, err := config.resolve(ctx)
	if a == nil || err != nil {
		return "", err
	}
	l, err := a.listen(false)
	if err != nil {
		return "", a.refusal(err)
	}
	defer l.Close()
	return a.at(l), nil
}
