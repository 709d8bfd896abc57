package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// section returns what a page of the manual has under a heading of the second level.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + page)
	if err != nil {
		t.Fatal(err)
	}
	for part := range strings.SplitSeq(string(text), "\n## ") {
		if title, body, _ := strings.Cut(part, "\n"); strings.Contains(title, heading) {
			return body
		}
	}
	t.Fatalf("%s has no heading %q", page, heading)
	return ""
}

// tabledFlags returns the flags in the first column of the tables that begin with "Flag".
func tabledFlags(text string) (names []string) {
	for _, table := range regexp.MustCompile(`(?m)^\| Flag \|.*\n(\|.*\n)+`).FindAllString(text, -1) {
		for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(table, -1) {
			names = append(names, regexp.MustCompile(`--[a-z][a-z0-9-]*`).FindAllString(cell, -1)...)
		}
	}
	return names
}

func TestReferenceHasEveryFlagAndNoOther(t *testing.T) {
	const reference = "docs/commands.md"
	check := func(cmd *cobra.Command, text string) {
		var flags []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				flags = append(flags, "--"+f.Name)
			}
		})
		if slices.Contains(flags, "--join") {
			text += section(t, reference, "Reaching a cluster")
		}
		tabled := tabledFlags(text)
		for _, flag := range flags {
			if !slices.Contains(tabled, flag) {
				t.Errorf("the manual lacks %s %s", cmd.CommandPath(), flag)
			}
		}
		for _, flag := range tabled {
			if !slices.Contains(flags, flag) {
				t.Errorf("the manual has %s %s, and the command does not", cmd.CommandPath(), flag)
			}
		}
	}
	for _, cmd := range rootCommand().Commands() {
		text := section(t, reference, cmd.CommandPath())
		if cmd.Name() != "train" {
			check(cmd, text)
			continue
		}
		for _, model := range cmd.Commands() {
			check(model, text+section(t, "docs/"+model.Name()+".md", "Flags"))
		}
	}
}

func TestManualListsEveryCommand(t *testing.T) {
	row := regexp.MustCompile(`\[Commands\].*`).FindString(section(t, "README.md", "Manual"))
	index := section(t, "docs/commands.md", "# Commands")
	for _, cmd := range rootCommand().Commands() {
		if !strings.Contains(row, "`"+cmd.Name()+"`") {
			t.Errorf("the README's row of commands lacks %s", cmd.Name())
		}
		if !strings.Contains(index, "`"+cmd.CommandPath()+"`") {
			t.Errorf("the table of commands lacks %s", cmd.Name())
		}
	}
}
