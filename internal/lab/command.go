package lab

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	shells             = []string{"sh", "bash", "ash", "dash"}
	leaderElectionFlag = regexp.MustCompile(`^(--?(?:enable-)?leader-elect(?:ion)?)(=true)?$`)
)

// containerArguments returns the words of the container that follow the user's command, which replaces the image's program.
func containerArguments(command []string, container *corev1.Container) []string {
	words := slices.Concat(container.Command, container.Args)
	switch {
	case len(words) == 0:
		return nil
	case slices.Contains(shells, path.Base(words[0])):
		// A script is written for the image. Its last command usually runs the operator.
		return flagsOfScript(words[len(words)-1])
	case len(command) > 1 && len(container.Command) > 0:
		// Both name a script or a subcommand, as in "python main.py". Only the flags are new.
		return slices.Concat(fromFirstFlag(container.Command), container.Args)
	case len(container.Command) > 0 || path.IsAbs(words[0]):
		return words[1:]
	}
	return words
}

func fromFirstFlag(words []string) []string {
	first := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "--") })
	if first < 0 {
		return nil
	}
	return words[first:]
}

// flagsOfScript returns the flags of a script that is one plain command, and nothing for any script that needs a shell.
func flagsOfScript(script string) []string {
	if strings.ContainsAny(strings.TrimSpace(script), "\n;&|<>\"'`$\\") {
		return nil
	}
	return fromFirstFlag(strings.Fields(script))
}

// withoutLeaderElection is for an operator outside an enclosure, where controller-runtime cannot find the namespace for its Lease.
func withoutLeaderElection(argument string) string {
	return leaderElectionFlag.ReplaceAllString(argument, "$1=false")
}
