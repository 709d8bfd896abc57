package cli_test

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/braid-ml/braid/internal/cli"
)

// TestMain puts this test binary on the PATH as braid, and as programs for it to run.
func TestMain(m *testing.M) {
	testscript.Main(quietEnvironment{m}, map[string]func(){
		"braid":   func() { os.Exit(cli.Main()) },
		"trainer": program(trainTogether),
		"reducer": program(reduceTogether),
	})
}

// quietEnvironment keeps the tests away from the user's cluster.
type quietEnvironment struct{ *testing.M }

func (m quietEnvironment) Run() int {
	os.Unsetenv("BRAID_SEEDS")
	os.Unsetenv("BRAID_SECRET")
	os.Unsetenv("BRAID_HTTP")
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	return m.M.Run()
}

func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", os.Getenv("GORACE"))
		return nil
	}})
}
