package braid_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// block returns the README's fenced block that holds the given words.
func block(t *testing.T, words string) string {
	t.Helper()
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		if strings.Contains(match[1], words) {
			return match[1]
		}
	}
	t.Fatalf("the README has no block with %q", words)
	return ""
}

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestREADME(t *testing.T) {
	if os.Getenv("BRAID_README") == "" {
		t.Skip("it trains for a while, and fetches modules; set BRAID_README=1")
	}
	checkout, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}

	t.Run("train", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "vectors")
		said := shell(t, checkout, strings.Replace(block(t, "go run ./cmd/braid train"), "--out vectors", `--out "$OUT"`, 1), "OUT="+out)
		vectors, err := os.ReadFile(filepath.Join(out, "vectors.txt"))
		if err != nil || !strings.Contains(string(vectors), "\nheader ") {
			t.Fatalf("no vector for a common word: %v\n%s", err, said)
		}
	})

	t.Run("install and run a cluster", func(t *testing.T) {
		bin, work := t.TempDir(), t.TempDir()
		shell(t, checkout, block(t, "go install"), "GOBIN="+bin)
		// The shard is the first command that the script leaves running.
		script := strings.Replace(block(t, "braid shard"), " &\n", " & trap \"kill $!\" EXIT\n", 1)
		said := shell(t, work, script, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
		if !regexp.MustCompile(`(?m)^0\.[89]\d*\n0\.[01]\d*$`).MatchString(said) {
			t.Fatalf("no good predictions in:\n%s", said)
		}
	})

	t.Run("import", func(t *testing.T) {
		module := t.TempDir()
		if err := os.WriteFile(filepath.Join(module, "main.go"), []byte(block(t, "package main")), 0o600); err != nil {
			t.Fatal(err)
		}
		script := strings.Replace(block(t, "go mod init"), "=../braid", `="$CHECKOUT"`, 1)
		if said := shell(t, module, script, "CHECKOUT="+checkout); !strings.Contains(said, "[3 3]") {
			t.Fatalf("the program printed:\n%s", said)
		}
	})
}
