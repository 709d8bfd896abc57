package securetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/secure"
)

// Two secrets that are long enough.
const (
	Secret      = "correct horse battery staple"
	OtherSecret = "Tr0ub4dor&3 and then some"
)

// Keys loads a Config that is known to be good.
func Keys(config secure.Config) *secure.Keys { return must(secure.Load(config)) }

// Authority signs certificates.
type Authority struct {
	dir, root string
	cert      *x509.Certificate
	key       *ecdsa.PrivateKey
	chain     []byte // from this authority up to, but without, the root
}

// NewAuthority returns a root, whose files last as long as the test.
func NewAuthority(t testing.TB, name string) *Authority {
	a := &Authority{dir: t.TempDir()}
	var text []byte
	a.cert, a.key, text = a.sign(name, isAuthority)
	a.root = a.write(text)
	return a
}

// Intermediate returns an authority beneath a.
func (a *Authority) Intermediate(name string) *Authority {
	cert, key, text := a.sign(name, isAuthority)
	return &Authority{a.dir, a.root, cert, key, append(text, a.chain...)}
}

func isAuthority(c *x509.Certificate) {
	c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign
}

// Issue returns the files of a node, whose certificate the edits may change first.
func (a *Authority) Issue(edits ...func(*x509.Certificate)) secure.Config {
	_, key, text := a.sign("node", edits...)
	keyText := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	return secure.Config{Cert: a.write(append(text, a.chain...)), Key: a.write(keyText), CA: a.root}
}

func (a *Authority) sign(name string, edits ...func(*x509.Certificate)) (*x509.Certificate, *ecdsa.PrivateKey, []byte) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	for _, edit := range edits {
		edit(cert)
	}
	parent, parentKey := a.cert, a.key
	if parent == nil {
		parent, parentKey = cert, key
	}
	der := must(x509.CreateCertificate(rand.Reader, cert, parent, &key.PublicKey, parentKey))
	return must(x509.ParseCertificate(der)), key, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (a *Authority) write(text []byte) string {
	path := filepath.Join(a.dir, rand.Text()+".pem")
	return must(path, os.WriteFile(path, text, 0o600))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
