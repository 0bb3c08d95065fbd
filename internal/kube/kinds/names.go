package kinds

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SplitPattern checks the form of KIND or KIND/NAME, where NAME may have wildcards. With no NAME, the name is *.
func SplitPattern(text string) (kind, name string, err error) {
	kind, name, named := strings.Cut(strings.TrimSpace(text), "/")
	if !named {
		name = "*"
	}
	kind, name = strings.TrimSpace(kind), strings.TrimSpace(name)
	if _, err := path.Match(name, ""); err != nil || kind == "" || name == "" || strings.Contains(name, "/") {
		return "", "", fmt.Errorf("%.80q is not KIND or KIND/NAME, where NAME may hold *", text)
	}
	return kind, name, nil
}

var subdomainPattern = regexp.MustCompile(`^[a-z0-9.*?^\[\]-]+$`)

// CanBeNamed reports whether an object of the kind could have a name that the pattern matches.
func CanBeNamed(kind schema.GroupKind, pattern string) bool {
	return For(kind).GrantsRights || subdomainPattern.MatchString(pattern)
}
