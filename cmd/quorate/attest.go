package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/protocols/attest"
)

func (a *app) attest() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attest [FN]", Short: "Show which providers agree, who lied and how, and the data quality", Args: cli.Args(0, 1),
		Example: "  quorate attest\n  quorate attest warm --dot | dot -Tsvg >warm.svg",
	}
	dot := cmd.Flags().Bool("dot", false, "print the graph for Graphviz; without FN, the combined one")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *dot && a.json {
			return cli.Usage("give either --dot or --json")
		}
		return a.withClient(func(ctx context.Context, c *client.Client) error {
			graphs, err := c.Attest(ctx, append(args, "")[0])
			var text bytes.Buffer
			switch {
			case err != nil:
				return err
			case a.json:
				return report(a, each(graphs...), "", nil)
			case len(graphs) == 0:
				say("there is no function that you may audit; see `quorate fn ls`")
			case *dot:
				drawGraph(&text, graphs[len(graphs)-1])
			default:
				for _, g := range graphs {
					describeGraph(&text, g)
				}
			}
			_, err = text.WriteTo(os.Stdout)
			return err
		})
	}
	return cmd
}

func describeGraph(out *bytes.Buffer, g client.Attestation) {
	if out.Len() > 0 {
		out.WriteByte('\n')
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label, format string, args ...any) {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", label, cli.Printable(fmt.Sprintf(format, args...))) // a buffer takes anything
	}
	list := func(nodes []string) string { return cmp.Or(strings.Join(nodes, ", "), "none") }
	var cliques []string
	for _, clique := range g.Cliques {
		cliques = append(cliques, "{"+strings.Join(clique, " ")+"}")
	}
	pinpointed, pattern := list(g.Pinpointed), "none"
	if !g.Conclusive {
		pinpointed += " (inconclusive)"
	}
	if g.Pattern != "" {
		pattern = g.Pattern + ": " + attest.Pattern(g.Pattern).Meaning()
	} else if len(g.Pinpointed) > 0 {
		pattern = "none named: there is too little evidence, which `quorate run --keep-liars` gathers"
	}
	if g.Function == "*" {
		g.Function = "(all, combined)"
	}
	row("function", "%s", g.Function)
	row("providers", "%s", list(g.Providers))
	row("data quality", "%.4f, with %d of %d records disputed in %d runs", g.Quality, g.Disputed, g.Records, g.Runs)
	for _, e := range g.Edges {
		row("  "+e.Between[0]+" - "+e.Between[1], "weight %.3f: agreed on %d, differed on %d", e.Weight, e.Agreed, e.Differed)
	}
	row("cliques", "%s", list(cliques))
	row("pinpointed", "%s", pinpointed)
	row("convicted", "%s", list(g.Convicted))
	row("pattern", "%s", pattern)
	_ = table.Flush()
}

// drawGraph shows consistent pairs with solid lines and the others with dotted ones, as the paper does.
func drawGraph(out *bytes.Buffer, g client.Attestation) {
	fmt.Fprintf(out, "graph attestation {\n  label=%q;\n", cli.Printable(g.Function))
	for _, node := range g.Providers {
		style := ""
		if slices.Contains(g.Pinpointed, node) || slices.Contains(g.Convicted, node) {
			style = " [color=red, fontcolor=red]"
		}
		fmt.Fprintf(out, "  %q%s;\n", node, style)
	}
	for _, e := range g.Edges {
		style := "solid"
		if e.Differed > 0 {
			style = "dotted"
		}
		fmt.Fprintf(out, "  %q -- %q [label=\"%.3f\", style=%s];\n", e.Between[0], e.Between[1], e.Weight, style)
	}
	out.WriteString("}\n")
}
