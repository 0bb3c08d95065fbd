// Package backup is the journal. It stores objects in Secrets before a fault changes them, applies
// the fault, and reverts it. Programs reach it through the runner.
//
// A revert has three parts: plan.go decides what to write, converge.go applies that until nothing
// is left to do, and revert.go then removes or keeps the journal. docs/journal.md describes the
// stored format.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

// SystemNamespace is where journals go unless the caller names another, or may not write there.
const SystemNamespace = "operator-chaos-system"

const (
	formatVersion = 2

	labelManagedBy = "app.kubernetes.io/managed-by"
	managedBy      = "operator-chaos"
	labelType      = "chaos.operatorchaos.io/type"
	labelUID       = "chaos.operatorchaos.io/uid"
	labelNamespace = "chaos.operatorchaos.io/target-namespace"
	labelRunIn     = "chaos.operatorchaos.io/run-namespace"
	labelStandards = "chaos.operatorchaos.io/standards"

	headPrefix = "chaos-backup-resource-"
	keptPrefix = "chaos-backup-kept-"
	partPrefix = "chaos-backup-part-"

	keyVersion  = "version"
	keyChecksum = "sha256"
	keyParts    = "parts"
	keyPayload  = "payload"

	// partSize leaves room under a Secret's 1 MiB for the other keys.
	partSize = 1000 * 1024
	// maxRecordSize bounds what a planted or damaged journal can make a reader allocate.
	maxRecordSize = 64 << 20
	maxParts      = maxRecordSize/partSize + 1
	// maxUntrustedSize is for a journal that a tenant may have written, read by a process that serves others too.
	maxUntrustedSize = 4 << 20
	// bytesPerObject limits the number of JSON objects in such a journal, since even "{}" takes much memory once decoded.
	bytesPerObject = 32
	largeRecord    = 64 << 10
)

// decodingLarge lets the process decode one large record at a time.
var decodingLarge sync.Mutex

var errTooLarge = &unreadable{fmt.Sprintf("it is too large to be read unattended, where the limit is %d MiB unpacked: use the command line's `operator-chaos clean`", maxUntrustedSize>>20)}

var (
	uidPattern      = regexp.MustCompile(`^[0-9a-f]{16}$`)
	checksumPattern = regexp.MustCompile(`^[a-z0-9]*$`)
)

// record is a journal's payload.
type record struct {
	UID        string      `json:"uid"`
	Experiment string      `json:"experiment"`
	Type       string      `json:"type"`
	Created    time.Time   `json:"created"`
	Expires    time.Time   `json:"expires"`
	Changes    change.Plan `json:"changes"`
	// Held marks a fault that stays in force, with no run, until it expires.
	Held bool `json:"held,omitempty"`
	// Kept marks the backup of a finished run, and says why it was kept. `clean` deletes it once it expires.
	Kept string `json:"kept,omitempty"`
	// Actor is the account that made the changes, if another account wrote the journal.
	Actor string `json:"actor,omitempty"`
	// Probe is the owner that a diagnosis may annotate.
	Probe *cluster.Ref `json:"probe,omitempty"`
	// RunIn is the experiment's namespace, in which its user will look for the fault even if the target is elsewhere.
	RunIn string `json:"runIn,omitempty"`
	// Ignore lists the fields that the experiment allows to differ.
	Ignore []string `json:"ignore,omitempty"`
	// Disputed says which objects lost data while the fault held their owner, so that there are two versions to choose from.
	Disputed string `json:"disputed,omitempty"`
	// Standards is set in a kept backup whose objects came back wrong.
	Standards []change.Standard `json:"standards,omitempty"`
}

func (r record) ignored() []fieldpath.Path { return fieldpath.ParseValid(r.Ignore) }

// written yields every object that a revert may write to.
func (r record) written() iter.Seq[change.Item] {
	return func(yield func(change.Item) bool) {
		for _, c := range r.Changes {
			for _, item := range slices.Concat(c.Items(), c.Family) {
				if item.Fate != change.Owner && !yield(item) {
					return
				}
			}
		}
	}
}

func isExec(c change.Change) bool { return c.Action == injectors.Exec }

// deletionOf returns the changes of a record that only holds one object.
func deletionOf(object *unstructured.Unstructured) change.Plan {
	return overwriting([]change.Item{{Object: object}})
}

// holds reports whether the record has an object with this name.
func (r record) holds(ref cluster.Ref) bool {
	for item := range r.written() {
		if item.Object.GetName() == ref.Name && item.Ref() == ref {
			return true
		}
	}
	return false
}

// created reports whether the object exists and this fault created it.
func (r record) created(object *unstructured.Unstructured) bool {
	return object != nil && object.GetLabels()[labelUID] == r.UID
}

func (r record) name() string {
	if r.Kept != "" {
		return keptPrefix + r.UID
	}
	return lockName(r.Changes.Target())
}

// partName includes the checksum, so the parts of two payloads never share a name.
func partName(uid, checksum string, number int) string {
	return fmt.Sprintf("%s%s-%.8s-%d", partPrefix, uid, checksum, number)
}

func (r record) labels() map[string]string {
	labels := map[string]string{labelManagedBy: managedBy, labelType: r.Type, labelUID: r.UID, labelNamespace: r.Changes.Namespace()}
	if r.RunIn != "" && r.RunIn != r.Changes.Namespace() {
		labels[labelRunIn] = r.RunIn
	}
	if len(r.Standards) > 0 {
		labels[labelStandards] = "true"
	}
	return labels
}

// compressors are reused, since each takes most of a megabyte, and a scan writes a hundred journals at once.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func pack(plain []byte) ([]byte, error) {
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	var payload bytes.Buffer
	compressor.Reset(&payload)
	_, err := compressor.Write(plain)
	err = errors.Join(err, compressor.Close())
	return payload.Bytes(), err
}

// encode returns the record's Secrets, the head first.
func (r record) encode() ([]*corev1.Secret, error) {
	plain, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if len(plain) > maxRecordSize {
		return nil, &Refusal{fmt.Sprintf("the backup of %s would hold %d MiB, and the limit is %d MiB", r.Changes.Target(), len(plain)>>20, maxRecordSize>>20)}
	}
	payload, err := pack(plain)
	if err != nil {
		return nil, err
	}
	checksum := fmt.Sprintf("%x", sha256.Sum256(payload))
	var secrets []*corev1.Secret
	for part := range slices.Chunk(payload, partSize) {
		secrets = append(secrets, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: partName(r.UID, checksum, len(secrets)), Labels: r.labels()},
			Data:       map[string][]byte{keyPayload: part},
		})
	}
	head := secrets[0]
	head.Name = r.name()
	if r.Kept == "" {
		var keys []string
		for _, ref := range reach(r.Changes) {
			keys = append(keys, lockKey(ref))
		}
		keys = append(keys, ownerKeys(r.Changes)...)
		if len(keys) > maxLocks {
			return nil, &Refusal{fmt.Sprintf("the fault in %s reaches %d objects, and the limit is %d", r.Changes.Target(), len(keys), maxLocks)}
		}
		head.Annotations = map[string]string{annotationLocks: strings.Join(keys, " ")}
	}
	head.Data[keyVersion] = []byte(strconv.Itoa(formatVersion))
	head.Data[keyChecksum] = []byte(checksum)
	head.Data[keyParts] = []byte(strconv.Itoa(len(secrets)))
	return secrets, nil
}

// unreadable is the error of a backup that is damaged or too new. It never quotes the backup's content.
type unreadable struct{ reason string }

func (u *unreadable) Error() string { return u.reason }

func damaged(format string, args ...any) error {
	return &unreadable{"it is damaged: " + fmt.Sprintf(format, args...)}
}

// partNames returns the names of a head's further Secrets, in order.
func partNames(head *corev1.Secret) ([]string, error) {
	version, err := strconv.Atoi(string(head.Data[keyVersion]))
	switch {
	case err != nil || version < 1:
		return nil, damaged("it has no format version")
	case version > formatVersion:
		return nil, &unreadable{fmt.Sprintf("it is in format %d, and this operator-chaos reads up to %d: use a newer one", version, formatVersion)}
	}
	count, err := strconv.Atoi(string(head.Data[keyParts]))
	if err != nil || count < 1 || count > maxParts {
		return nil, damaged("its count of parts is not a number from 1 to %d", maxParts)
	}
	var names []string
	for number := 1; number < count; number++ {
		names = append(names, partName(head.Labels[labelUID], string(head.Data[keyChecksum]), number))
	}
	return names, nil
}

// decode reads a record from its head and further parts.
func decode(head *corev1.Secret, parts []*corev1.Secret, untrusted bool) (record, error) {
	payload := slices.Clone(head.Data[keyPayload])
	for _, part := range parts {
		payload = append(payload, part.Data[keyPayload]...)
	}
	if fmt.Sprintf("%x", sha256.Sum256(payload)) != string(head.Data[keyChecksum]) {
		return record{}, damaged("its checksum does not match")
	}
	decompressor, err := gzip.NewReader(bytes.NewReader(payload))
	if err != nil {
		return record{}, damaged("its payload is not gzip")
	}
	limit := int64(maxRecordSize)
	if untrusted {
		limit = maxUntrustedSize
	}
	unpacked := bufio.NewReaderSize(io.LimitReader(decompressor, limit+1), largeRecord)
	if _, err := unpacked.Peek(largeRecord); err == nil {
		decodingLarge.Lock()
		defer decodingLarge.Unlock()
	}
	plain, err := io.ReadAll(unpacked)
	if untrusted && (len(plain) > maxUntrustedSize || bytes.Count(plain, []byte("{")) > maxUntrustedSize/bytesPerObject) {
		return record{}, errTooLarge
	}
	if err != nil || len(plain) > maxRecordSize {
		return record{}, damaged("its payload does not unpack to %d MiB or less", maxRecordSize>>20)
	}
	var r record
	if err := json.Unmarshal(plain, &r); err != nil {
		return record{}, damaged("its payload is not a journal")
	}
	if !uidPattern.MatchString(r.UID) || r.UID != head.Labels[labelUID] {
		return record{}, damaged("its uid label is not its payload's")
	}
	return r, r.check()
}

func (r record) check() error {
	if len(r.Changes) == 0 {
		return damaged("it holds no change")
	}
	changes := slices.Clone(r.Changes)
	for _, standard := range r.Standards {
		changes = append(changes, standard.Mistake)
	}
	for _, c := range changes {
		if !slices.Contains([]injectors.Action{injectors.Delete, injectors.Patch, injectors.Create, injectors.Exec}, c.Action) {
			return &unreadable{"it holds a sort of change that this operator-chaos cannot revert: use a newer one"}
		}
		if slices.ContainsFunc(c.Edits, func(edit change.Edit) bool { return !edit.Valid() }) {
			return damaged("one of its edits leads to no field")
		}
		for i, item := range slices.Concat(c.Items(), c.Family) {
			fates := []change.Fate{change.Restore, change.Rebuilt, change.History, change.Tied, change.Survives}
			if i > len(c.Cascade) {
				fates = []change.Fate{change.Owner, change.Sibling, change.Nearby, change.Bystander}
			}
			if item.Object == nil || item.Object.GetName() == "" || item.Object.GetAPIVersion() == "" || item.Object.GetKind() == "" {
				return damaged("one of its objects has no name, kind or apiVersion")
			}
			if !slices.Contains(fates, item.Fate) {
				return damaged("%s has no known fate", item.Ref())
			}
		}
	}
	return nil
}
