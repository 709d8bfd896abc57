package dashboard_test

import (
	"bytes"
	"context"
	"image/color"
	"image/png"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
)

// browse lets a page run for four seconds of its own time, and returns its document then.
// It wants no word on the console, where a refused load or a script's error would show.
func browse(t *testing.T, url string, flags ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	shot := filepath.Join(t.TempDir(), "page.png")
	cmd := exec.CommandContext(ctx, "chromium", append(flags,
		"--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir="+t.TempDir(), "--enable-logging=stderr", "--no-proxy-server",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1280,900", "--virtual-time-budget=4000", "--dump-dom", "--screenshot="+shot, url)...)
	var log bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &log, 10*time.Second
	document, err := cmd.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	for _, want := range []string{"<b>loss</b>", "<b>Throughput</b>", "<b>Traffic</b>", "<b>Staleness</b>", `class="card shard"`, `class="gap"`, "&lt;img src=/x"} {
		if !bytes.Contains(document, []byte(want)) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if bytes.Contains(document, []byte(`id="made"`)) {
		t.Error("a name became an element")
	}

	// Curves have their trainers' colours only if the style was let in. The dots of legends have under 200 pixels.
	picture, pixels := must(png.Decode(bytes.NewReader(must(os.ReadFile(shot))))), map[color.RGBA]int{}
	for i := range picture.Bounds().Dx() * picture.Bounds().Dy() {
		pixels[color.RGBAModel.Convert(picture.At(i%picture.Bounds().Dx(), i/picture.Bounds().Dx())).(color.RGBA)]++
	}
	for _, c := range []color.RGBA{{0x2f, 0x74, 0xe0, 0xff}, {0xec, 0x8a, 0x1c, 0xff}} {
		if pixels[c] < 200 {
			t.Errorf("the screenshot has %d pixels of %v", pixels[c], c)
		}
	}
	return string(document)
}

func TestInChromium(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip(`it needs Debian's package chromium, which ".ci/full browser" installs`)
	}
	t.Parallel()
	addr := freeAddress(t)
	config := communicator.Config{Job: awkward, Seeds: []string{shard(t, actors.ShardConfig{HTTP: addr}).Addr()}}
	trainers := []*communicator.Communicator{train(t, config, 20), train(t, config, 20)}
	for step := range 100 { // a zigzag fills whole pixels, however narrow it is drawn
		for i, c := range trainers {
			check(t, c.Report("loss", float64(2*i+step%2)))
			time.Sleep(3 * time.Millisecond)
		}
	}
	c := trainers[0]
	check(t, c.Report(awkward, math.NaN()))
	observer := status.Observer{Reporter: status.ReporterOf(c)}
	saved := filepath.Join(t.TempDir(), "dashboard.html")
	check(t, dashboard.Save(saved, observer.Survey(t.Context(), true), awkward))

	// The browser comes through the guard of an address beyond loopback. After its first
	// request there is a new scalar, and after its second the process seems to be gone.
	var mu sync.Mutex
	var paths []string
	front := httptest.NewServer(must(dashboard.Guard(t.Context(), dashboard.Config{Addr: ":8080", Security: secure.Config{Secret: secret}},
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if paths = append(paths, r.URL.Path); len(paths) > 2 {
				return
			}
			_, page := get(addr, "/")
			for len(paths) == 2 && c.Report("later", 1) == nil && !strings.Contains(page, "<b>later</b>") && r.Context().Err() == nil {
				_, page = get(addr, "/")
			}
			_, _ = w.Write([]byte(page))
		}))))
	defer front.Close()
	viewer := must(secure.Load(secure.Config{Secret: secret})).Viewer()
	live := browse(t, strings.Replace(front.URL, "//", "//me:"+viewer+"@", 1))
	if !strings.Contains(live, "<b>later</b>") || !strings.Contains(live, `<p id="offline">`) {
		t.Errorf("the page did not follow the process, or did not say that it is gone: %s", live)
	}
	mu.Lock()
	defer mu.Unlock()
	if strings.Trim(strings.Join(paths, ""), "/") != "" {
		t.Errorf("it asked for %v", paths)
	}
	if page := browse(t, "file://"+saved); strings.Contains(page, "<script") {
		t.Error("the saved page has a script")
	}
}
