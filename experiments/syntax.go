package experiments

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// documents yields the root of each document in the text, up to the first syntax error.
//
// Version 4 of the YAML library has better positions, but it refuses spellings that
// experiment files may use. TestLenientYAMLKeepsLoading lists them.
func documents(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if json.Valid(text) && utf8.Valid(text) {
			yield(parseJSON(text))
			return
		}
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		for {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(nil, err)
				return
			case !yield(document.Content[0], nil):
				return
			}
		}
	}
}
