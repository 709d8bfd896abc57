package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// lookAgain is how often a seed is looked up again while one of its addresses is silent.
const lookAgain = time.Second

// verdict is the end of an exchange with one address.
type verdict struct {
	addr netip.AddrPort
	err  error
}

// Join exchanges member lists with every address of one seed, each apart, since a name may still stand for
// a machine that is gone. It returns nil once any has answered, or else when all have failed, or at Close.
func (g *Gossip) Join(seed string) error {
	ctx, cancel := context.WithCancel(g.port.ctx)
	defer cancel()
	addrs, err := Resolve(ctx, seed)
	if err != nil {
		return err
	}
	again := time.NewTicker(lookAgain)
	defer again.Stop()
	verdicts, waiting, failures := make(chan verdict), map[netip.AddrPort]bool{}, map[netip.AddrPort]error{}
	ask := func() {
		for _, addr := range addrs {
			if addr != g.port.advertise && !waiting[addr] {
				waiting[addr] = true
				g.exchange(ctx, addr, verdicts)
			}
		}
	}
	for ask(); slices.ContainsFunc(addrs, func(addr netip.AddrPort) bool { return waiting[addr] && failures[addr] == nil }); {
		select {
		case v := <-verdicts:
			if v.err == nil {
				return nil
			}
			waiting[v.addr], failures[v.addr] = false, v.err
		case <-again.C:
			if now, err := Resolve(ctx, seed); err == nil {
				addrs = now
			}
			ask()
		case <-ctx.Done():
			return net.ErrClosed
		}
	}
	return summarize(failures, slices.Contains(addrs, g.port.advertise))
}

// exchange goes on after ctx has ended, so that a node meets all of a name's addresses and not only the quickest.
func (g *Gossip) exchange(ctx context.Context, addr netip.AddrPort, verdicts chan<- verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.joins.Go(func() {
		_, err, _ := g.exchanges.Do(addr.String(), func() (any, error) {
			if _, err := g.list.Join([]string{addr.String()}); err == nil {
				return nil, nil
			}
			// memberlist flattens its errors into text, so ask the network for the cause.
			return nil, g.port.diagnose(addr.String())
		})
		select {
		case verdicts <- verdict{addr, err}:
		case <-ctx.Done():
		}
	})
}

// summarize makes one error of those of a seed's addresses. It is a denial only if all deny, since a caller may
// then give up. Short of that, a node that is itself among the addresses counts as an answer.
func summarize(failures map[netip.AddrPort]error, self bool) error {
	addrs := slices.SortedFunc(maps.Keys(failures), netip.AddrPort.Compare)
	denied := len(addrs) > 0
	var texts []string
	for _, addr := range addrs {
		denied = denied && errors.Is(failures[addr], ErrDenied)
		texts = append(texts, fmt.Sprintf("%s: %v", addr.Addr(), failures[addr]))
	}
	switch {
	case self && !denied:
		return nil
	case denied || len(addrs) == 1:
		return failures[addrs[0]]
	}
	return fmt.Errorf("none of its %d addresses lets this node in (%s)", len(addrs), strings.Join(texts[:min(len(texts), 6)], ", "))
}
