package secure

import (
	"errors"
	"io"

	"github.com/braid-ml/braid/internal/protocol"
)

// ErrDenied means that two nodes' secrets or certificates do not match, so trying again is useless.
var ErrDenied = errors.New("keys differ")

// A refusal is these bytes and the refusing node's means. It comes in the clear, in place of a
// greeting or a TLS record, and serves only to word an error: no node lowers its guard on it.
const (
	refusal = "KEYS"
	// RefusalSize is how much of an answer Denial needs.
	RefusalSize = len(refusal) + 1

	sameSecret = "give all nodes the same BRAID_SECRET or --secret-file (Config.Secret)"
)

// Refuse tells a caller which kinds of keys this node has, waits for it to hang up, and returns an error to log.
func (k *Keys) Refuse(c io.ReadWriter) error {
	if _, err := c.Write(append([]byte(refusal), byte(k.has()))); err == nil {
		_, _ = io.CopyN(io.Discard, c, 64<<10) // closing with bytes unread could discard the refusal
	}
	return protocol.Errorf(ErrDenied, "the caller's keys are not those of this node, which has %v", k.has())
}

// Denial returns what the first bytes of an answer say is wrong with the keys, or nil if they are no refusal.
func (k *Keys) Denial(answer []byte) error {
	if len(answer) < RefusalSize || string(answer[:len(refusal)]) != refusal {
		return nil
	}
	mine, theirs, remedy := k.has(), means(answer[len(refusal)]), sameSecret
	switch {
	case theirs > bySecret|byCertificates, theirs == mine && mine&bySecret == 0:
		return nil
	case theirs == mine:
		return protocol.Errorf(ErrDenied, "it has another secret; %s", remedy)
	case (theirs^mine)&byCertificates != 0:
		remedy = "give --tls-cert, --tls-key and --tls-ca (Config.Certificates) to all nodes or to none, and likewise BRAID_SECRET"
	}
	return protocol.Errorf(ErrDenied, "it has %v, and this node has %v; %s", theirs, mine, remedy)
}
