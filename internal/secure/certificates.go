package secure

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// readCertificates makes the node prove itself with its own certificate, and accept any that the authority signed.
func (k *Keys) readCertificates(c Config) error {
	for _, part := range [][2]string{
		{c.Cert, "--tls-cert (Certificates.Cert)"}, {c.Key, "--tls-key (Certificates.Key)"}, {c.CA, "--tls-ca (Certificates.CA)"},
	} {
		if part[0] == "" {
			return protocol.Errorf(protocol.ErrInvalid, "%s is given without %s; a node needs its certificate, its key and the authority's certificate",
				cmp.Or(c.Cert, c.Key, c.CA), part[1])
		}
	}
	certText, chain, err := readChain(c.Cert, "certificate")
	if err != nil {
		return err
	}
	_, authorities, err := readChain(c.CA, "authority")
	if err != nil {
		return err
	}
	keyText, err := readText(c.Key, "key", `convert it to PEM with "openssl pkey"`)
	if err != nil {
		return err
	}
	if k.own, err = tls.X509KeyPair(certText, keyText); err != nil {
		if bytes.Contains(keyText, []byte("ENCRYPTED")) {
			return protocol.Errorf(protocol.ErrInvalid, `key %s has a passphrase; remove it with "openssl pkey"`, c.Key)
		}
		return protocol.Errorf(protocol.ErrInvalid, "key %s: %w; give the PEM key of the first certificate in %s", c.Key, err, c.Cert)
	}
	roots := pool(authorities)
	k.means, k.chain, k.certFile, k.caFile = k.means|byCertificates, chain, c.Cert, c.CA
	k.verify = func(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
		_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}})
		return explainChain(err, chain[0], c.CA)
	}
	if err := k.checkOwn(); err != nil {
		return protocol.Errorf(protocol.ErrInvalid, "%w", err)
	}
	return nil
}

// checkOwn judges the node's certificate as others will. Every node both calls and answers.
func (k *Keys) checkOwn() error {
	if err := cmp.Or(k.verify(k.chain, x509.ExtKeyUsageServerAuth), k.verify(k.chain, x509.ExtKeyUsageClientAuth)); err != nil {
		return fmt.Errorf("certificate %s %w", k.certFile, err)
	}
	return nil
}

func readChain(path, what string) (text []byte, chain []*x509.Certificate, err error) {
	const remedy = `give a PEM file, with a line "-----BEGIN CERTIFICATE-----"`
	if text, err = readText(path, what, remedy); err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, nil, protocol.Errorf(protocol.ErrInvalid, "%s %s: %w; copy it again", what, path, err)
		}
		chain = append(chain, cert)
	}
	switch {
	case len(chain) < bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")): // pem.Decode skips what it cannot read
		return nil, nil, protocol.Errorf(protocol.ErrInvalid, "%s %s has a certificate that is cut short, indented or damaged; copy it again", what, path)
	case len(chain) == 0:
		return nil, nil, protocol.Errorf(protocol.ErrInvalid, "%s %s holds no certificate; %s", what, path, remedy)
	}
	return text, chain, nil
}

func pool(certs []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range certs {
		p.AddCert(cert)
	}
	return p
}

// explainChain words a failed verification as what follows "the certificate".
func explainChain(err error, cert *x509.Certificate, caFile string) error {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case err == nil:
		return nil
	case isInvalid && invalid.Reason == x509.Expired:
		whose := "is"
		if invalid.Cert != cert {
			whose = fmt.Sprintf("is signed by %q, which is", invalid.Cert.Subject)
		}
		return fmt.Errorf("%s valid from %s to %s, and this machine's clock says %s; renew it, or set the clock", whose,
			invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
	case isInvalid && invalid.Reason == x509.IncompatibleUsage:
		return errors.New("is not for both ends of a connection; issue it with the extended key usages serverAuth and clientAuth")
	case isUnknown:
		return fmt.Errorf("is signed by %q, and by no authority in %s; give all nodes the same --tls-ca (Certificates.CA), and certificates that it signed",
			cert.Issuer, caFile)
	}
	return fmt.Errorf("fails against %s: %w; issue it again", caFile, err)
}
