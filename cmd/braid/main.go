// Command braid runs parameter shards, trains models through them, and launches the ranks of your own programs.
package main

import (
	"os"

	"github.com/braid-ml/braid/internal/cli"
)

func main() { os.Exit(cli.Main()) }
