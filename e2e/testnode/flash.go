//go:build e2e

package testnode

// Flash replaces the disk of a node that is not booted with a copy of the root file system in dir, such as an OS
// image's. Nothing is added to it: no host name, no machine ID and no settings.
func (n *Node) Flash(dir string) {
	n.t.Helper()
	n.removeDisk()
	n.makeDisk(dir)
}
