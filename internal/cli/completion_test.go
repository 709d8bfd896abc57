package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const bashCompletion = "/usr/share/bash-completion/bash_completion"

// completing calls braid's function as readline does for a line that ends at the cursor.
const completing = `
source ` + bashCompletion + `
source <(braid completion bash)
compopt() { :; } # it works only under readline
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_TYPE=37
COMP_POINT=${#COMP_LINE}
$(complete -p braid | sed 's/.* -F \([^ ]*\) .*/\1/')
eval "printf '%s\n' ${COMPREPLY[*]}"
`

func TestBashCompletesNamesAsText(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(bashCompletion); err != nil {
		t.Skip("it needs the package bash-completion")
	}
	const job = "mädchen-1.5"
	_, addr := startShard(t)
	train, _ := word2vec(t)
	for _, name := range []string{job, "more\tthan\none", "my $(touch ran)"} {
		train("--join", addr, "--job", name).exits(0)
	}
	dir := t.TempDir()
	for line, want := range map[string][]string{
		"braid dr":                   {"drain", "drop"},
		"braid status --wat":         {"--watch"},
		"braid train ctr --mode dil": {"diloco"},
		"braid drop ":                {job},
		"braid checkpoint m":         {job},
		"braid drain ":               {addr},
	} {
		bash := exec.Command("bash", append([]string{"-c", completing, "bash"}, strings.Split(line, " ")...)...)
		bash.Dir, bash.Env = dir, append(os.Environ(), "BRAID_SEEDS="+addr)
		out, err := bash.CombinedOutput()
		if got := strings.Split(strings.TrimSpace(string(out)), "\n"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q and %v, want %q", line, got, err, want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("bash ran a part of the job's name")
	}
}
