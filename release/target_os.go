package release

// osTargets returns the targets that write the payload in the forms that OS images take.
func osTargets() []target { return nil }
