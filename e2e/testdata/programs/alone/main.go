// Command alone is built as a file of its own.
package main

import (
	"fmt"
	"os"
)

func main() { fmt.Printf("alone %q\n", os.Args[1:]) }
