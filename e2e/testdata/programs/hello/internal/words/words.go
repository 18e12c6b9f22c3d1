// Package words is internal to hello, and embeds a file.
package words

import _ "embed"

// Greeting is what hello says.
//
//go:embed greeting.txt
var Greeting string
