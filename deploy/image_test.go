package deploy_test

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// image is what the Dockerfile makes, without Docker. All tests run its binary.
var image struct {
	binary     string // on this machine
	root       string
	user       syscall.Credential
	entrypoint []string
}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "braid-image-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := buildImage(dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

var dockerfile = regexp.MustCompile(`(?ms)^RUN ([^\n]*go build[^\n]*)$.*^FROM scratch\nCOPY --from=build (\S+) /\nUSER (\S+)$.*^ENTRYPOINT ([^\n]*)`)

func buildImage(dir string) error {
	text, err := os.ReadFile("Dockerfile")
	found := dockerfile.FindStringSubmatch(strings.ReplaceAll(string(text), "\\\n", ""))
	if found == nil {
		return fmt.Errorf("the Dockerfile does not match %s: %w", dockerfile, err)
	}
	if _, err := fmt.Sscanf(found[3], "%d:%d", &image.user.Uid, &image.user.Gid); err != nil {
		return fmt.Errorf("runAsNonRoot needs a USER in numbers: %w", err)
	}
	if err := json.Unmarshal([]byte(found[4]), &image.entrypoint); err != nil {
		return err
	}
	image.root = filepath.Join(dir, "root")
	image.binary = filepath.Join(image.root, image.entrypoint[0])
	build := exec.Command("sh", "-c", strings.ReplaceAll(found[1], " "+found[2]+"/", ` "$ROOT"/`))
	build.Dir, build.Env = "..", append(os.Environ(), "VERSION=1.2.3", "ROOT="+image.root)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", found[1], err, out)
	}
	return nil
}

// container returns the entrypoint as the image's user, in a root to which it adds the binary.
func container(t *testing.T, root string, args ...string) *exec.Cmd {
	t.Helper()
	path := filepath.Join(root, image.entrypoint[0])
	if _, err := os.Stat(path); err != nil {
		check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.Link(image.binary, path))
	}
	return &exec.Cmd{
		Path: image.entrypoint[0], Args: append(image.entrypoint[:1:1], args...), Dir: "/", Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{Chroot: root, Credential: &image.user},
	}
}

func TestImageTrainsWithNoOtherFile(t *testing.T) {
	n := newNetwork(t, 2)
	n.start(0, container(t, image.root, "version")).prints(`^braid 1\.2\.3 `)
	write(t, filepath.Join(image.root, "tmp/clicks.csv"), clicks)
	n.start(0, container(t, image.root, "train", "ctr", "/tmp/clicks.csv", "--out", "/tmp/model")).succeeds()
	checkModel(t, filepath.Join(image.root, "tmp"))
	if image.user.Uid == 0 {
		t.Error("the image runs as root")
	}
}
