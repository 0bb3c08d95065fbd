package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
)

func storedSpec(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("../../testdata/formats/plugin-v1alpha1.yaml")
	assert.NilError(t, err)
	return string(content)
}

// install makes a plugin folder that holds the plugin "queue".
func install(t *testing.T, spec string) (folder string) {
	t.Helper()
	folder = t.TempDir()
	assert.NilError(t, os.Mkdir(filepath.Join(folder, "queue"), 0o755))
	assert.NilError(t, os.WriteFile(filepath.Join(folder, "queue", specFile), []byte(spec), 0o644))
	assert.NilError(t, os.WriteFile(filepath.Join(folder, "queue", "run"), nil, 0o755))
	return folder
}

func loadOne(t *testing.T, folder string, taken ...string) *Plugin {
	t.Helper()
	plugins, err := Load(folder, taken...)
	assert.NilError(t, err)
	assert.Equal(t, len(plugins), 1)
	return plugins[0]
}

func TestStoredSpecLoadsHoweverItIsSaved(t *testing.T) {
	clean := storedSpec(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	assert.NilError(t, err)
	for _, saved := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
		p := loadOne(t, install(t, saved))
		assert.NilError(t, p.Broken)
		types := injectors.Types(p.Injectors())
		assert.Equal(t, len(types), 2)
		drop, stall := types[0], types[1]
		assert.Assert(t, drop.Name == "queue.drop" && drop.Dangerous && drop.Expect == experiments.Repair)
		assert.Assert(t, stall.Name == "queue.stall" && !stall.Dangerous && stall.Expect == experiments.Recover)
		assert.DeepEqual(t, drop.Parameters[1], experiments.Parameter{
			Name: "percent", Help: "how many in a hundred", Type: experiments.IntegerValue, Default: "50", Min: new(1), Max: new(100),
		})
		var names []string
		for _, parameter := range drop.Parameters {
			names = append(names, parameter.Name)
		}
		assert.Equal(t, strings.Join(names, " "), "topic percent silently end after broker key pod container namespace duration")
	}
}

func TestSpecProblemsHaveTheirLine(t *testing.T) {
	for _, c := range []struct{ old, wrong, message string }{
		{"v1alpha1", "v2", ":1: write apiVersion"},
		{"kind: Plugin", "kind: Pod", ":2: write kind: Plugin"},
		{"target: queue", "target: other", `:3: target must be the name of the plugin's folder, which is "queue"`},
		{"executable: run", "executable: ../run", `:5: executable: "../run" must name a file inside`},
		{"executable: run", "executable: /bin/true", `:5: executable: "/bin/true" must name a file inside`},
		{"executable: run", "executable: gone", ":5: executable: gone: no such file"},
		{"executable: run", "executable: plugin.yaml", ":5: executable: plugin.yaml may not be executed"},
		{"timeout: 1m", "timeout: 30", ":6: timeout: write a duration"},
		{"timeout: 1m", "timout: 1m", `:6: unknown field "timout"`},
		{"timeout: 1m", "kind: Plugin", ":6: invalid YAML: mapping key"},
		{"[local, pod]", "local", ":7: this must be a list"},
		{"[local, pod]", "[node]", `:7: runs: unknown place "node"`},
		{"/data", "data", ":8: podFolder must begin"},
		{"secret: true", "secret: true, default: x", ":12: what is required or secret has no default"},
		{"expect: Repair", "expect: repair", ":17: expect: unknown value"},
		{"topic, required", "topic, secret", ":19: a matcher is shown"},
		{"name: topic", "name: pod", `:19: operator-chaos itself uses the name "pod"`},
		{"name: topic", "name: key", `:19: two flags or matchers have the name "key"`},
		{"name: topic", "name: myTopic", `:19: name: "myTopic" is not a name`},
		{", help: the topic", "", ":19: help is missing"},
		{"default: 50", "default: 500", ":21: default: 500 is out of range"},
		{"min: 1,", "min: 101,", ":21: min is above max"},
		{"min: 1,", "min: few,", ":21: this must be a whole number"},
		{"type: integer", "type: int", `:21: unknown type "int"`},
		{"name: stall", "name: drop", `:25: two actions have the name "drop"`},
		{"Stop delivering\n", "Stop\n---\nkind: Plugin\n", ":27: a spec is one document"},
	} {
		p := loadOne(t, install(t, strings.Replace(storedSpec(t), c.old, c.wrong, 1)))
		assert.Check(t, is.ErrorContains(p.Broken, specFile+c.message))
		assert.Check(t, is.Len(p.Injectors(), 0))
	}
	for spec, message := range map[string]string{"": "it is empty", "- a": "write apiVersion", strings.Repeat("#", maxSpecSize+1): "over the limit"} {
		assert.Check(t, is.ErrorContains(loadOne(t, install(t, spec)).Broken, message))
	}
}

func TestNoLinkLeadsOutOfTheFolder(t *testing.T) {
	elsewhere := install(t, storedSpec(t))
	for _, name := range []string{"queue", "queue/run", "queue/" + specFile} {
		folder := install(t, storedSpec(t))
		assert.NilError(t, os.RemoveAll(filepath.Join(folder, name)))
		assert.NilError(t, os.Symlink(filepath.Join(elsewhere, name), filepath.Join(folder, name)))
		assert.Check(t, is.ErrorContains(loadOne(t, folder).Broken, "escapes"), name)
	}
}

func TestPluginCannotTakeAnotherTypesName(t *testing.T) {
	for _, taken := range []string{"queue", "queue.drop"} {
		assert.Check(t, is.ErrorContains(loadOne(t, install(t, storedSpec(t)), taken).Broken, "another type of fault has its name"))
	}
}

func TestFolderNeverDependsOnTheWorkingDirectory(t *testing.T) {
	t.Setenv(FolderVariable, ".")
	_, err := Folder()
	assert.ErrorContains(t, err, "is relative")

	t.Setenv(FolderVariable, "")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("HOME", ".")
	_, err = Folder()
	assert.ErrorContains(t, err, "is relative")
}

func TestAHugeSpecIsRefusedBeforeItIsDecoded(t *testing.T) {
	multiplying := "a0: &a0 [x, x]\n"
	for i := range 15 {
		multiplying += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for content, want := range map[string]string{
		"flags: [" + strings.Repeat("{},", 50_000) + "]": "more than the limit of 10000 keys and list entries",
		"flags: [{" + strings.Repeat("a,", 200) + "}]":   "more than 32 keys",
		multiplying:    "more than 20000 values",
		"a: &a [*a]\n": "more than 20000 values",
	} {
		p := loadOne(t, install(t, "apiVersion: "+experiments.APIVersion+"\n"+content))
		assert.Assert(t, p.Broken != nil && strings.Contains(p.Broken.Error(), want), "%.300v", p.Broken)
	}
}
