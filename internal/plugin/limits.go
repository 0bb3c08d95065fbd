package plugin

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits on a spec. A real one has a few hundred values, and no section has more than 11 fields.
const (
	maxSpecEntries = 10_000
	maxSpecValues  = 2 * maxSpecEntries
	maxSpecKeys    = 32
)

// checkSize bounds the work of decoding. The YAML library follows every alias, and compares each key of a map with
// every other key.
func checkSize(document *yaml.Node) error {
	nodes := []*yaml.Node{document}
	for i := 0; i < len(nodes); i++ {
		node := nodes[i]
		nodes = append(nodes, node.Content...)
		if node.Alias != nil {
			nodes = append(nodes, node.Alias)
		}
		if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxSpecKeys {
			return fmt.Errorf("the section on line %d has more than %d keys", node.Line, maxSpecKeys)
		}
		if len(nodes) > maxSpecValues {
			return fmt.Errorf("it has more than %d values with aliases expanded", maxSpecValues)
		}
	}
	return nil
}
