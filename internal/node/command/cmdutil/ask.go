package cmdutil

import (
	"bufio"
	"context"
	"strings"

	"github.com/spf13/cobra"
)

// AskToGoOn returns the refusal unless the user answers yes.
func AskToGoOn(cmd *cobra.Command, refusal error) error {
	cmd.PrintErr("Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-cmd.Context().Done():
		return context.Cause(cmd.Context())
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return refusal
		}
	}
	return nil
}
