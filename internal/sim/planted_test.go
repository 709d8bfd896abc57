package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The bugs are planted in copies of the real source, so the product has no switch for them.
func TestPlantedBugsAreCaught(t *testing.T) {
	if os.Getenv("BRAID_FULL") == "" {
		t.Skip("it builds the simulator three times; set BRAID_FULL=1")
	}
	for name, bug := range map[string]struct{ file, right, wrong, symptom string }{
		"acknowledging before the backup": {"../replica/primary.go", "safe = min(safe, f.acked)", "safe = max(safe, f.acked)", "update was lost|came after payload"},
		"skipping the duplicate check": {
			"../protocol/streams.go", "return last.shares, last.refusal", "return apply()", "update was doubled",
		},
		"ignoring an epoch": {"../replica/follower.go", "case e.GetEpoch() != seat.Epoch:", "case false:", "update was lost|cannot follow|differ"},
	} {
		t.Run(name, func(t *testing.T) {
			path, dir := must(filepath.Abs(bug.file)), t.TempDir()
			source := string(must(os.ReadFile(path)))
			if strings.Count(source, bug.right) != 1 {
				t.Fatalf("%s no longer has the line %q", bug.file, bug.right)
			}
			planted, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
			for file, data := range map[string][]byte{
				planted: []byte(strings.Replace(source, bug.right, bug.wrong, 1)),
				overlay: must(json.Marshal(map[string]any{"Replace": map[string]string{path: planted}})),
			} {
				if err := os.WriteFile(file, data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "Seeds", ".", "-seeds", "300").CombinedOutput()
			caught := regexp.MustCompile(`-seed \d+: .*(` + bug.symptom + `).*`).Find(out)
			if caught == nil {
				t.Fatalf("300 seeds did not show it:\n%s", out)
			}
			t.Logf("%s", caught)
		})
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
