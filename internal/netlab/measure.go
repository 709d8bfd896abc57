package netlab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"
)

// Measure returns what TCP gets between the first two hosts: the median round trip
// of one byte, then the rate of one stream over a span, once it is up to speed.
func (l *Lab) Measure(ctx context.Context, span time.Duration) (got Link, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*span+30*time.Second)
	defer cancel()
	near, far, err := connect(ctx, l.Hosts[0], l.Hosts[1])
	if err == nil {
		hangUp := func() { near.Close(); far.Close() }
		defer hangUp()
		defer context.AfterFunc(ctx, hangUp)()
		if got.RoundTrip, err = roundTrip(near, far); err == nil {
			got.Rate, err = rate(near, far, span)
		}
	}
	if err != nil {
		return Link{}, fmt.Errorf("measure the test network: %w", err)
	}
	return got, nil
}

func connect(ctx context.Context, from, to *Host) (near, far net.Conn, err error) {
	var listener net.Listener
	err = to.Do(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(to.Addr, 0).String())
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err = from.Do(func() (err error) {
		near, err = new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if far, err = listener.Accept(); err != nil {
		near.Close()
	}
	return near, far, err
}

func roundTrip(near, far net.Conn) (time.Duration, error) {
	times, one := make([]time.Duration, 15), make([]byte, 1)
	for i := range times {
		began := time.Now()
		for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
			if _, err := way[0].Write(one); err != nil {
				return 0, err
			}
			if _, err := way[1].Read(one); err != nil {
				return 0, err
			}
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// rate leaves near with no use but to be closed.
func rate(near, far net.Conn, span time.Duration) (bits float64, err error) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for block := make([]byte, 256<<10); ; {
			if _, err := near.Write(block); err != nil {
				return
			}
		}
	}()
	defer func() { near.Close(); <-sent }()
	for _, length := range []time.Duration{span / 2, span} { // the first lets TCP find the rate
		began, received := time.Now(), int64(0)
		for time.Since(began) < length {
			n, err := io.CopyN(io.Discard, far, 64<<10)
			if received += n; err != nil {
				return 0, err
			}
		}
		bits = 8 * float64(received) / time.Since(began).Seconds()
	}
	return bits, nil
}
