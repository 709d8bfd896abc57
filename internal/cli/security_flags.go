package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/secure"
)

var securityFlagNames = []string{"secret-file", "tls-cert", "tls-key", "tls-ca"}

// securityFlags say how a process proves that it belongs to its cluster.
type securityFlags struct {
	secretFile   string
	certificates actors.Certificates
	insecure     bool

	secret string // from secretFile; if it is empty, the library reads BRAID_SECRET
}

func (f *securityFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.secretFile, "secret-file", "", "`FILE` with the cluster's secret, which encrypts and authenticates all traffic (default $BRAID_SECRET)")
	flags.StringVar(&f.certificates.Cert, "tls-cert", "", "PEM `FILE` with this process's own certificate")
	flags.StringVar(&f.certificates.Key, "tls-key", "", "PEM `FILE` with the key of --tls-cert")
	flags.StringVar(&f.certificates.CA, "tls-ca", "", "PEM `FILE` with the authority that signed the certificates of all processes")
	flags.BoolVar(&f.insecure, "insecure", false, "allow addresses beyond loopback with no secret or certificates: anyone who reaches the port can read and change the model")
}

func (f *securityFlags) resolve(cmd *cobra.Command) (err error) {
	if err := refuseEmpty(cmd, securityFlagNames...); err != nil {
		return err
	}
	given := cmd.Flags().Changed
	for _, name := range securityFlagNames {
		if f.insecure && given(name) {
			return invalid("--%s secures the cluster, and --insecure is for one that is not secured; give one or the other", name)
		}
	}
	c := f.certificates
	for _, name := range securityFlagNames[1:] {
		if c != (actors.Certificates{}) && !given(name) {
			return invalid("--%s is missing; --tls-cert, --tls-key and --tls-ca go together", name)
		}
	}
	// The file may be a pipe, which a launcher has already read for its children.
	if f.secretFile != "" && launched(cmd.Context()) == nil {
		if f.secret, err = secure.ReadSecret(f.secretFile); err != nil {
			return fmt.Errorf("--secret-file: %w", err)
		}
	}
	return nil
}

// certificateArgs returns the flags that give a child the same certificates.
func (f *securityFlags) certificateArgs() []string {
	c := f.certificates
	if c.Cert == "" {
		return nil
	}
	return []string{"--tls-cert", c.Cert, "--tls-key", c.Key, "--tls-ca", c.CA}
}

// checkKeys refuses keys that every child of a launcher would.
func (f *securityFlags) checkKeys() error {
	_, err := secure.Load(f.keys())
	return err
}

func (f *securityFlags) keys() secure.Config {
	return secure.ConfigOf(f.secret, f.certificates)
}
