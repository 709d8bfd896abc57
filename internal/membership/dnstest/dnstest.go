package dnstest

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/miekg/dns"
)

// Server answers from its own names alone.
type Server struct {
	server dns.Server
	names  sync.Map // of []netip.Addr
	misses sync.Map
}

// Serve answers on c until Close.
func Serve(c net.PacketConn) *Server {
	s, started := new(Server), make(chan struct{})
	s.server.PacketConn, s.server.Handler, s.server.NotifyStartedFunc = c, dns.HandlerFunc(s.answer), func() { close(started) }
	go func() { _ = s.server.ActivateAndServe() }() // it ends with Close
	<-started
	return s
}

// Set gives a name its addresses. Without any, the name does not exist.
func (s *Server) Set(name string, addrs ...netip.Addr) {
	s.names.Store(dns.CanonicalName(name), slices.Clone(addrs))
}

// Missed reports whether anyone has been told that the name does not exist.
func (s *Server) Missed(name string) bool {
	_, missed := s.misses.Load(dns.CanonicalName(name))
	return missed
}

// Close closes the socket too.
func (s *Server) Close() error { return s.server.Shutdown() }

func (s *Server) answer(w dns.ResponseWriter, query *dns.Msg) {
	reply, q := new(dns.Msg).SetReply(query), query.Question[0]
	reply.Authoritative = true
	stored, _ := s.names.Load(dns.CanonicalName(q.Name))
	addrs, _ := stored.([]netip.Addr)
	if len(addrs) == 0 {
		reply.Rcode = dns.RcodeNameError
		s.misses.Store(dns.CanonicalName(q.Name), true)
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	for _, addr := range addrs {
		if addr.Is4() && q.Qtype == dns.TypeA {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		} else if addr.Is6() && q.Qtype == dns.TypeAAAA {
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply) // the resolver asks again
}
