// Command hello greets, and shows the global state that other packages of the binary could have left.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"

	"example.test/hello/internal/words"
)

var version = "devel"

func main() {
	if os.Args[0] == "a-name-of-its-own" {
		fmt.Print("child of ", version)
		return
	}
	child, err := (&exec.Cmd{Path: "/proc/self/exe", Args: []string{"a-name-of-its-own"}}).CombinedOutput()
	flags := 0
	flag.VisitAll(func(*flag.Flag) { flags++ })
	_, pprof := http.DefaultServeMux.Handler(&http.Request{Method: "GET", URL: &url.URL{Path: "/debug/pprof/"}})
	fmt.Printf("%s %q; %s (%v); %d flags; pprof %q\n", words.Greeting, os.Args[1:], child, err, flags, pprof)
}
