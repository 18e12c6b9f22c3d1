package release

func sbomTargets() []target { return nil }
