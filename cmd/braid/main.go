// Command braid runs parameter shards, and trains models through them.
package main

import (
	"os"

	"github.com/braid-ml/braid/internal/cli"
)

func main() { os.Exit(cli.Main()) }
