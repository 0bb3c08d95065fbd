package reports

import "strings"

// Build says which build of an operator was tested, and where.
type Build struct {
	// Image is the operator's image. The images of several containers have commas between them.
	Image  string `json:"image,omitempty"`
	Commit string `json:"commit,omitempty"`
	JobURL string `json:"jobURL,omitempty"`
}

// String returns the parts that are known, such as "image shop:v2, commit 4f2a9c1d03be".
func (b Build) String() string {
	const commitLength = 12
	var parts []string
	for _, part := range [][2]string{{"image", b.Image}, {"commit", b.Commit[:min(len(b.Commit), commitLength)]}, {"job", b.JobURL}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}
