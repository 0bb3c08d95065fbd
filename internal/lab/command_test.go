package lab

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestUsersCommandReplacesOnlyTheImagesProgram(t *testing.T) {
	for _, c := range []struct {
		users         string
		command, args []string
		want          string
	}{
		{"./manager", []string{"/manager", "controller", "--a"}, []string{"--b"}, "controller --a --b"},
		{"./manager", nil, []string{"controller", "--b"}, "controller --b"},
		{"./manager", nil, []string{"/manager", "--b"}, "--b"},
		{"python main.py", []string{"python", "-m", "app", "--a"}, []string{"--b"}, "--a --b"},
		{"./manager", []string{"/bin/sh", "-c"}, []string{"exec /manager --a=1"}, "--a=1"},
		{"./manager", []string{"sh", "-c", "/manager --a | tee log"}, nil, ""},
	} {
		got := containerArguments(strings.Fields(c.users), &corev1.Container{Command: c.command, Args: c.args})
		assert.Equal(t, strings.Join(got, " "), c.want)
	}
}
