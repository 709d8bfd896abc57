package secure_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

const secret = securetest.Secret

func TestMain(m *testing.M) {
	os.Unsetenv("BRAID_SECRET")
	m.Run()
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// fromPowerShell returns text as its ">" saves it.
func fromPowerShell(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return text
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !errors.Is(err, kind) || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("got %v, want %q with %q, and without the secret", err, kind, word)
		}
	}
}

func TestASecretFileIsReadAsUsersSaveIt(t *testing.T) {
	const lines = secret + "\nsécond line"
	for _, text := range []string{lines, lines + "\n", " " + lines + " \r\n\r\n", "\ufeff" + lines, fromPowerShell(lines + "\n")} {
		if got, err := secure.ReadSecret(file(t, text)); got != lines {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	t.Setenv("BRAID_SECRET", secret+"\r\n")
	fromEnvironment := securetest.Keys(secure.Config{}).Gossip()
	if !bytes.Equal(fromEnvironment, securetest.Keys(secure.Config{Secret: secret}).Gossip()) ||
		bytes.Equal(fromEnvironment, securetest.Keys(secure.Config{Secret: securetest.OtherSecret}).Gossip()) {
		t.Error("Config.Secret must mean what BRAID_SECRET does, and go before it")
	}
}

func TestBadSecretsAreRefused(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		file(t, " \n"):                       "is empty",
		fifo:                                 "is empty",
		file(t, secret[:15]):                 "openssl rand -hex 32",
		file(t, strings.Repeat(secret, 200)): "longer than 4096",
		file(t, secret+"\xff"):               "not UTF-8",
		file(t, fromPowerShell(secret)[2:]):  "not UTF-8",
		"/dev/zero":                          "not UTF-8",
		t.TempDir():                          "is a directory",
		fifo + "-absent":                     "no such file",
	} {
		_, err := secure.ReadSecret(path)
		wantError(t, err, protocol.ErrInvalid, path, want)
	}
	if keys, err := secure.Load(secure.Config{}); keys != nil || err != nil {
		t.Errorf("nothing gave %v, %v", keys, err)
	}
	t.Setenv("BRAID_SECRET", "")
	_, err := secure.Load(secure.Config{})
	wantError(t, err, protocol.ErrInvalid, "BRAID_SECRET is empty")
}

func TestBadCertificatesNameTheFileAndTheRemedy(t *testing.T) {
	ca := securetest.NewAuthority(t, "ours")
	good, foreign := ca.Issue(), securetest.NewAuthority(t, "theirs").Issue()
	expired := ca.Issue(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	early := ca.Issue(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) })
	server := ca.Issue(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })
	cut := file(t, contents(t, good.CA)+contents(t, foreign.CA)[:200])
	locked := file(t, strings.ReplaceAll(contents(t, good.Key), "PRIVATE", "ENCRYPTED PRIVATE")[:100])
	for config, words := range map[secure.Config][]string{
		expired:                          {expired.Cert, "renew it"},
		early:                            {early.Cert, "set the clock"},
		server:                           {server.Cert, "clientAuth"},
		{Cert: good.Cert, Key: good.Key}: {good.Cert, "without --tls-ca"},
		{CA: good.CA}:                    {good.CA, "without --tls-cert"},
		{Cert: good.Cert, Key: good.Key, CA: foreign.CA}: {good.Cert, foreign.CA, `"CN=ours"`, "the same --tls-ca"},
		{Cert: good.Cert, Key: foreign.Key, CA: good.CA}: {foreign.Key, good.Cert, "does not match"},
		{Cert: good.Key, Key: good.Cert, CA: good.CA}:    {good.Key, "holds no certificate"},
		{Cert: good.Cert, Key: good.Key, CA: cut}:        {cut, "cut short"},
		{Cert: good.Cert, Key: locked, CA: good.CA}:      {locked, "passphrase"},
	} {
		_, err := secure.Load(config)
		wantError(t, err, protocol.ErrInvalid, words...)
	}
}

// shake returns the errors of both ends of a handshake.
func shake(t *testing.T, client func(net.Conn) error, server *secure.Keys) (clientErr, serverErr error) {
	return connect(t, client, func(c net.Conn) error {
		_, err := server.Server(c, "test")
		return err
	})
}

func connect(t *testing.T, client, server func(net.Conn) error) (clientErr, serverErr error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]net.Conn
	for i, fd := range fds {
		f := os.NewFile(uintptr(fd), "end")
		if ends[i], err = net.FileConn(f); errors.Join(err, f.Close()) != nil {
			t.Fatal(err)
		}
	}
	served := make(chan error)
	go func() {
		err := server(ends[1])
		ends[1].Close()
		served <- err
	}()
	clientErr = client(ends[0])
	ends[0].Close()
	return clientErr, <-served
}

func as(keys *secure.Keys, purpose string) func(net.Conn) error {
	return func(c net.Conn) error {
		_, err := keys.Client(c, purpose)
		return err
	}
}

func TestOnlyTheSameKeysShakeHands(t *testing.T) {
	ca, other := securetest.NewAuthority(t, "ours"), securetest.NewAuthority(t, "theirs")
	with := func(c secure.Config, secret string) *secure.Keys {
		c.Secret = secret
		return securetest.Keys(c)
	}
	windows, trusting := ca.Intermediate("branch").Issue(), other.Issue()
	for _, path := range []*string{&windows.Cert, &windows.Key, &windows.CA} {
		*path = file(t, fromPowerShell(contents(t, *path)))
	}
	trusting.CA = file(t, contents(t, trusting.CA)+contents(t, ca.Issue().CA))
	ours, shared, both := with(ca.Issue(), ""), with(secure.Config{}, secret), with(ca.Issue(), secret)
	for _, c := range []struct {
		client, server *secure.Keys
		want           string
	}{
		{shared, with(secure.Config{}, secret), ""},
		{with(windows, ""), ours, ""},
		{both, both, ""},
		{with(secure.Config{}, securetest.OtherSecret), shared, "another secret"},
		{with(ca.Issue(), securetest.OtherSecret), both, "another secret"},
		{ours, both, "it has a secret and certificates, and this node has certificates"},
		{shared, ours, "--tls-cert"},
		{with(other.Issue(), ""), ours, `its certificate is signed by "CN=ours"`},
		{with(trusting, ""), ours, "it refuses certificate " + trusting.Cert},
	} {
		clientErr, serverErr := shake(t, as(c.client, "test"), c.server)
		if c.want != "" {
			wantError(t, clientErr, secure.ErrDenied, c.want)
		}
		if (clientErr == nil) != (c.want == "") || (serverErr == nil) != (c.want == "") {
			t.Errorf("the client got %v and the server %v, want %q", clientErr, serverErr, c.want)
		}
	}
	if clientErr, serverErr := shake(t, as(shared, "other"), shared); clientErr == nil || serverErr == nil {
		t.Errorf("another purpose gave %v and %v", clientErr, serverErr)
	}
}

func TestAStrangerIsShownNothingAndAnOverheardTagProvesNothing(t *testing.T) {
	keys, files := securetest.Keys(secure.Config{Secret: secret}), securetest.NewAuthority(t, "theirs").Issue()
	cert, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		t.Fatal(err)
	}
	var tag string
	clientErr, _ := connect(t, as(keys, "test"), func(c net.Conn) error {
		return tls.Server(c, &tls.Config{NextProtos: []string{"test"}, GetCertificate: func(h *tls.ClientHelloInfo) (*tls.Certificate, error) {
			tag = h.ServerName
			return &cert, nil
		}}).Handshake()
	})
	wantError(t, clientErr, secure.ErrDenied, "does not come from this node's secret")

	for name, wantShown := range map[string]bool{"guess.braid": false, tag: true} {
		shown := false
		clientErr, serverErr := shake(t, func(c net.Conn) error {
			_, err := tls.Client(c, &tls.Config{
				ServerName: name, NextProtos: []string{"test"}, Certificates: []tls.Certificate{cert}, InsecureSkipVerify: true,
				VerifyConnection: func(tls.ConnectionState) error { shown = true; return nil },
			}).Read(make([]byte, 1))
			return err
		}, keys)
		if clientErr == nil || !errors.Is(serverErr, secure.ErrDenied) || shown != wantShown {
			t.Errorf("%s: the client got %v and the server %v; certificate shown: %v", name, clientErr, serverErr, shown)
		}
	}
}

func TestClocksMatterOnlyToCertificates(t *testing.T) {
	shared := securetest.Keys(secure.Config{Secret: secret})
	files := securetest.NewAuthority(t, "ours").Issue()
	ours := securetest.Keys(files)
	synctest.Test(t, func(t *testing.T) { // in which it is the year 2000
		if clientErr, serverErr := shake(t, as(shared, "test"), shared); clientErr != nil || serverErr != nil {
			t.Errorf("got %v and %v", clientErr, serverErr)
		}
		err, _ := shake(t, as(ours, "test"), ours)
		wantError(t, err, secure.ErrDenied, "clock says 2000-01-01")
	})
}
