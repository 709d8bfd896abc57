package secure

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	minSecret, maxSecret = 16, 4 << 10
	// stretch makes each guess of the secret cost as much as it costs a start. Nodes must agree on it.
	stretch = 100_000

	makeSecret = `make one with "openssl rand -hex 32"`
)

// ReadSecret returns the secret in a file, as BRAID_SECRET would hold it.
func ReadSecret(path string) (string, error) {
	text, err := readText(path, "secret file", makeSecret)
	if err != nil {
		return "", err
	}
	return cleanSecret("secret file "+path, string(text))
}

// cleanSecret drops what editors and shells add. Its errors never quote the secret.
func cleanSecret(source, secret string) (string, error) {
	secret = strings.ReplaceAll(strings.TrimSpace(secret), "\r\n", "\n")
	switch {
	case secret == "":
		return "", protocol.Errorf(protocol.ErrInvalid, "%s is empty; %s, or do not set it", source, makeSecret)
	case len(secret) < minSecret:
		return "", protocol.Errorf(protocol.ErrInvalid, "%s is shorter than %d bytes, so it could be guessed; %s", source, minSecret, makeSecret)
	case len(secret) > maxSecret:
		return "", protocol.Errorf(protocol.ErrInvalid, "%s is longer than %d bytes; %s", source, maxSecret, makeSecret)
	}
	return secret, nil
}

// derive gives every holder of the secret the same key pair, and has it accept no other.
// Only the public key is compared, so clocks do not matter.
func (k *Keys) derive(secret string) error {
	master, err := pbkdf2.Key(sha256.New, secret, []byte("braid secret 1"), stretch, sha256.Size)
	if err != nil {
		return err
	}
	gossip, gossipErr := hkdf.Expand(sha256.New, master, "gossip", 32)
	seed, seedErr := hkdf.Expand(sha256.New, master, "identity", ed25519.SeedSize)
	tag, tagErr := hkdf.Expand(sha256.New, master, "tag", 16)
	viewer, viewerErr := hkdf.Expand(sha256.New, master, "viewer", 16)
	if err := errors.Join(gossipErr, seedErr, tagErr, viewerErr); err != nil {
		return err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public, blank := private.Public().(ed25519.PublicKey), new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	if err != nil {
		return err
	}
	k.means, k.gossip, k.tag = k.means|bySecret, gossip, hex.EncodeToString(tag)
	k.digest, k.viewer = sha256.Sum256([]byte(secret)), hex.EncodeToString(viewer)
	k.own = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	k.verify = func(chain []*x509.Certificate, _ x509.ExtKeyUsage) error {
		if !public.Equal(chain[0].PublicKey) {
			return errors.New("does not come from this node's secret; " + sameSecret)
		}
		return nil
	}
	return nil
}
