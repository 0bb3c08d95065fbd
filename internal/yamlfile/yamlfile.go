// Package yamlfile reads the small YAML files that people keep beside their experiments, and explains mistakes in any YAML.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

const maxBytes = 1 << 20

// Read returns the documents of a file, without the empty ones. Its errors begin with the path.
func Read(path string) (documents []*yaml.Node, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, phrase.WithoutPath(err))
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limited := &io.LimitedReader{R: file, N: maxBytes + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxBytes>>20)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			mistake := Explain(err, text)
			return nil, errors.New(strings.TrimPrefix(fmt.Sprintf("line %d: %s", mistake.Line, mistake.Message), "line 0: "))
		case document.Content[0].Tag != "!!null":
			documents = append(documents, document)
		}
	}
}
