package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/density"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// document parses and validates the document in the request's body, and sets its namespace.
func (r *request) document() (experiments.Document, error) {
	document, problems := r.parseDocument(r.body)
	if len(problems) > 0 {
		return document, newProblem(invalid, "%s", strings.Join(problems, "; "))
	}
	if own := document.Metadata.Namespace; own != "" && r.namespace != "" && own != r.namespace {
		return document, newProblem(badRequest, "metadata.namespace is %s, but the request is for %s", own, r.namespace)
	}
	document.Metadata.Namespace = cmp.Or(document.Metadata.Namespace, r.namespaceOrDefault())
	return document, nil
}

// parseDocument validates a document as the command line does. It also refuses anything that would make network
// connections from this machine.
func (s *Server) parseDocument(content []byte) (document experiments.Document, problems []string) {
	loaded, err := experiments.Loader{Types: s.types, Bodies: api.Bodies()}.Parse("the document", bytes.NewReader(content))
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // A Loader joins its errors.
		for _, each := range joined.Unwrap() {
			if located, ok := errors.AsType[*experiments.Error](each); ok && located.Line > 0 {
				each = fmt.Errorf("line %d: %s", located.Line, located.Message)
			}
			problems = append(problems, each.Error())
		}
		return document, problems
	}
	if len(loaded.Documents) != 1 {
		return document, []string{fmt.Sprintf("send one document with apiVersion: %s and a kind; this has %d", experiments.APIVersion, len(loaded.Documents))}
	}
	document = loaded.Documents[0]
	document.Source = ""
	if collectionOf(api.Kind(document.Kind)) == "" {
		return document, []string{"the dashboard makes no " + document.Kind + "; use kubectl"}
	}
	if err := api.RefuseNetworkAccess(document.Spec); err != nil {
		return document, []string{err.Error()}
	}
	return document, nil
}

// maxFormEntries is more than the design form sends. Larger JSON is validated as it is, because the size of its YAML
// grows with the square of its depth.
const maxFormEntries = 5000

// draft is what the design page shows beside its form.
type draft struct {
	YAML     string   `json:"yaml"`
	Problems []string `json:"problems"`
	// Collection is the API collection to which a valid draft is posted. Namespace is the draft's own namespace, if
	// it has one.
	Collection string `json:"collection"`
	Namespace  string `json:"namespace"`
}

// draft validates the design form, which arrives as JSON, or YAML that the user typed.
func (r *request) draft() (draft, error) {
	content := r.body
	if density.YAMLEntries(content) <= maxFormEntries && json.Valid(content) {
		if converted, err := yaml.JSONToYAML(content); err == nil {
			content = converted
		}
	}
	document, problems := r.parseDocument(content)
	return draft{string(content), append([]string{}, problems...), collectionOf(api.Kind(document.Kind)), document.Metadata.Namespace}, nil
}
