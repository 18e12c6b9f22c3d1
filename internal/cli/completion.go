package cli

import "github.com/spf13/cobra"

// addCompletion adds cobra's completion command, with the examples that it lacks.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(hyperpack completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = "  hyperpack completion " + shell.Name() + " > hyperpack." + shell.Name()
	}
}
