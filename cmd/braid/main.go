package main

import (
	"os"

	"github.com/braid-ml/braid/internal/cli"
)

func main() { os.Exit(cli.Main()) }
