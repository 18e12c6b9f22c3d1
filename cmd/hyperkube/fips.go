package main

import "crypto/fips140"

// fipsLine is what `hyperkube version` adds in a FIPS build. It asks the running module, since
// GODEBUG can turn the mode off.
func fipsLine() string {
	if fips140.Version() == "latest" {
		return ""
	}
	mode := "off (by GODEBUG)"
	if fips140.Enabled() {
		mode = "on"
	}
	return "\nFIPS 140-3 mode: " + mode + ", with Go's cryptographic module " + fips140.Version()
}
