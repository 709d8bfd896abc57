package secure

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Config is what a user gives.
type Config struct {
	Secret        string
	Cert, Key, CA string
}

// ConfigOf takes the two settings that every kind of node has. The second is an actors.Certificates.
func ConfigOf(secret string, files struct{ Cert, Key, CA string }) Config {
	return Config{Secret: secret, Cert: files.Cert, Key: files.Key, CA: files.CA}
}

// means is the kinds of keys that a node has.
type means byte

const (
	bySecret means = 1 << iota
	byCertificates
)

func (m means) String() string {
	return [...]string{"no secret or certificates", "a secret", "certificates", "a secret and certificates"}[m]
}

// Keys are what a node proves itself with. A nil Keys is a node without any.
type Keys struct {
	means  means
	gossip []byte
	// tag is what a caller must name before it is shown anything against which to test guesses of the secret.
	tag string
	// digest is of the secret, and viewer is a password for those who may only look.
	digest [sha256.Size]byte
	viewer string

	own tls.Certificate
	// verify judges the chain of the other end, or this end's own, in the role that usage names.
	verify           func(chain []*x509.Certificate, usage x509.ExtKeyUsage) error
	chain            []*x509.Certificate // own, parsed
	certFile, caFile string
}

// Load checks a Config, after filling it in from the environment. It returns nil if there are no keys.
func Load(config Config) (*Keys, error) {
	k := new(Keys)
	secret, source, given := config.Secret, "the secret", config.Secret != ""
	if !given {
		// One that is set but empty is a script's mistake, and must not turn security off.
		source = "BRAID_SECRET"
		secret, given = os.LookupEnv(source)
	}
	if given {
		secret, err := cleanSecret(source, secret)
		if err != nil {
			return nil, err
		}
		if err := k.derive(secret); err != nil {
			return nil, fmt.Errorf("derive keys from %s: %w", source, err)
		}
	}
	if cmp.Or(config.Cert, config.Key, config.CA) != "" {
		if err := k.readCertificates(config); err != nil {
			return nil, err
		}
	}
	if k.means == 0 {
		return nil, nil
	}
	return k, nil
}

// Gossip returns the key of gossip's packets, or nil if there is no secret.
func (k *Keys) Gossip() []byte {
	if k == nil {
		return nil
	}
	return k.gossip
}

func (k *Keys) has() means {
	if k == nil {
		return 0
	}
	return k.means
}
