package builtin

// Values holds cluster-wide keys by name, each in its normal spelling.
type Values map[string]string
