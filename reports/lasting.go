package reports

import (
	"regexp"
	"slices"
	"strings"
)

// Kubernetes makes up names from consonants and some digits.
var (
	// generatedEnd is the end of a name that is known to be generated: five characters, which may follow a template's hash or a CronJob's time.
	generatedEnd = regexp.MustCompile(`([bcdfghjklmnpqrstvwxz2456789]{6,10}-|[0-9]{8,}-)?.{5}$`)
	// changingEnd is how Kubernetes' controllers end the names of what they make.
	changingEnd = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz2456789]{6,10}|-[0-9]{8,})?-([bcdfghjklmnpqrstvwxz2456789]{5,10}|[0-9]{8,})$`)
	ordinal     = regexp.MustCompile(`-[0-9]+$`)
)

// LastingTarget returns the target as it is on every run: with no namespace, and with a "*" for the part of its name that changes.
func (r *Result) LastingTarget() Object {
	target := r.Target
	target.Namespace = ""
	switch name := target.Name; {
	case r.GeneratedName:
		target.Name = generatedEnd.ReplaceAllString(name, "*")
	case r.UID != "" && strings.HasSuffix(name, "-"+r.UID):
		target.Name = strings.TrimSuffix(name, r.UID) + "*"
	case target.Kind == "Pod" && !r.Scanned && ordinal.MatchString(name) && !changingEnd.MatchString(name):
		// A selector picks another pod of a StatefulSet each time.
		target.Name = ordinal.ReplaceAllString(name, "-*")
	case slices.Contains([]string{"Pod", "ReplicaSet", "Job", "EndpointSlice", "ControllerRevision"}, target.Kind):
		target.Name = changingEnd.ReplaceAllString(name, "-*")
	}
	return target
}

// Group returns the object's API group, which is empty for the core group.
func (o Object) Group() string {
	return o.APIVersion[:max(0, strings.Index(o.APIVersion, "/"))]
}
