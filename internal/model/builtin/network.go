package builtin

// network returns the agent that serves both Network and Policy.
func network(Settings) []Object { return nil }
