package terminal

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
)

func TestAStreamEscapesCICommandsHoweverTheyAreSplit(t *testing.T) {
	const harmless = "## Title [x]\n# [y] #[z]\na::b\nhttps://[::1]:6443\n: :\n##\x1b[0m"
	for text, want := range map[string]string{
		"::error::x":               `:\u003aerror::x`,
		"a\n \t::stop-commands::x": "a\n \t" + `:\u003astop-commands::x`,
		"a\r\u00a0\u3000:::x":      "a\r\u00a0\u3000" + `:\u003a:x`,
		"a ###[error]x":            `a ###\u005berror]x`,
		"a##vso[task.complete]":    `a##vso\u005btask.complete]`,
		"##teamcity[a]##VSO[b]":    `##teamcity\u005ba]##VSO\u005bb]`,
		"#\u200b#[error]":          "#\u200b#" + `\u005berror]`,
		harmless:                   harmless,
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), "log"))
		assert.NilError(t, err)
		stream := NewStream(file)
		for _, c := range []byte(text) {
			_, err := stream.Write([]byte{c})
			assert.NilError(t, err)
		}
		assert.NilError(t, file.Close())
		written, err := os.ReadFile(file.Name())
		assert.NilError(t, err)
		assert.Equal(t, string(written), want)
		assert.Equal(t, EscapeCommands(text), want)
		assert.Equal(t, EscapeCommands(want), want)
	}
}
