package cli_test

import "syscall"

// Some tests train without end, and a test binary that times out runs no cleanup.
func init() { processAttributes.Pdeathsig = syscall.SIGKILL }
