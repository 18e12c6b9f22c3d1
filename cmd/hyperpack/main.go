// Command hyperpack builds hyperkube, and packs it into images, tarballs and OS packages.
package main

import (
	"os"

	"hyperpack/internal/cli"
)

func main() { os.Exit(cli.Main()) }
