package secure

import (
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
)

// Hello is the first byte of a TLS handshake.
const Hello = 0x16

// Client proves the keys over c, for a purpose that the other end must share, and returns
// once that has accepted them. The caller bounds the wait, and closes c.
func (k *Keys) Client(c net.Conn, purpose string) (*tls.Conn, error) {
	config := k.config(x509.ExtKeyUsageServerAuth, purpose)
	config.ServerName = k.serverName()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &k.own, nil }
	t := tls.Client(c, config)
	// In TLS 1.3 a client finishes before it is judged, so it waits for a byte of welcome.
	_, err := io.ReadFull(t, make([]byte, 1))
	if err != nil {
		return nil, k.explain(err)
	}
	return t, nil
}

// Server is the other end of Client, for any of the purposes. It tells a caller
// without keys, or with others, why it is refused. The caller bounds the wait, and closes c.
func (k *Keys) Server(c net.Conn, purposes ...string) (*tls.Conn, error) {
	config := k.config(x509.ExtKeyUsageClientAuth, purposes...)
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if subtle.ConstantTimeCompare([]byte(hello.ServerName), []byte(k.serverName())) == 0 {
			return nil, k.Refuse(c)
		}
		return nil, nil
	}
	t := tls.Server(c, config)
	_, err := t.Write([]byte{0})
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.RecordHeader[0] != Hello {
		err = k.Refuse(c)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (k *Keys) serverName() string { return fmt.Sprintf("k%d%s.braid", k.means, k.tag) }

func (k *Keys) config(theirRole x509.ExtKeyUsage, purposes ...string) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.own},
		NextProtos:   purposes,
		// Nodes have no host names to check. VerifyConnection takes the place of the usual checks, at both ends.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !slices.Contains(purposes, state.NegotiatedProtocol) {
				return errors.New("it speaks TLS, but not as braid")
			}
			if err := k.verify(state.PeerCertificates, theirRole); err != nil {
				return protocol.Errorf(ErrDenied, "its certificate %w", err)
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// explain words the failure of a client's handshake.
func (k *Keys) explain(err error) error {
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if denial := k.Denial(plain.RecordHeader[:]); denial != nil {
			return denial
		}
	}
	// crypto/tls shows an alert only as text.
	alert, ok := errors.AsType[*net.OpError](err)
	if !ok || alert.Op != "remote error" || alert.Err.Error() != badCertificate.Error() || k.means&byCertificates == 0 {
		return err
	}
	if err := k.checkOwn(); err != nil { // it may have expired since the start
		return protocol.Errorf(ErrDenied, "%w", err)
	}
	return protocol.Errorf(ErrDenied, "it refuses certificate %s; give it the same --tls-ca (Certificates.CA) as %s, and check its clock", k.certFile, k.caFile)
}

const badCertificate = tls.AlertError(42)
