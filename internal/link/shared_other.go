//go:build !linux

package link

import (
	"context"
	"errors"
	"net"

	"github.com/braid-ml/braid/internal/secure"
)

// Shared memory rests on Linux's sealed memory files and abstract sockets. Elsewhere, links use TCP.

func yield() {}

// Mark does nothing here.
func Mark(any) {}

func polled(s *tcpStream, _ []byte) stream { return s }

func dialShared(context.Context, string, *secure.Keys) stream { return nil }

// ListenShared reports that this system has no shared-memory link.
func ListenShared(string) (net.Listener, error) { return nil, errors.ErrUnsupported }

// Shared is never reached on this system.
func (Acceptor) Shared(context.Context, net.Conn) (*Conn, error) { return nil, errors.ErrUnsupported }
