package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// addCompletion adds cobra's completion command, with examples.
func addCompletion(root *cobra.Command) {
	examples := map[string]string{
		"bash": "  source <(%s)", "zsh": "  source <(%s)", "fish": "  %s | source", "powershell": "  %s | Out-String | Invoke-Expression",
	}
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf(examples[shell.Name()], shell.CommandPath())
			}
			cmd.Example = cmd.Commands()[0].Example
		}
	}
}
