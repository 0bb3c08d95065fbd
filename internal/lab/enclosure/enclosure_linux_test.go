package enclosure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/poll"

	"github.com/operator-chaos/operator-chaos/internal/testing/processtest"
)

const (
	roleVariable = "ENCLOSURE_TEST_ROLE"
	tokenPath    = "/var/run/secrets/enclosure-test/token"
	insideOnly   = "192.0.2.2:443"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "server" {
		log.Fatal(http.ListenAndServe(":80", http.HandlerFunc(describeSurroundings)))
	}
	os.Exit(m.Run())
}

func describeSurroundings(w http.ResponseWriter, _ *http.Request) {
	hostname, _ := os.Hostname()
	token, _ := os.ReadFile(tokenPath)
	hidden, _ := os.ReadDir("hidden")
	interfaces, _ := net.Interfaces()
	fmt.Fprintf(w, "%s, %s, %d hidden, %d interface up, ", hostname, token, len(hidden), len(slices.DeleteFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp == 0 })))
	if response, err := http.Get("http://" + insideOnly); err == nil {
		defer response.Body.Close()
		_, _ = io.Copy(w, response.Body)
	}
}

func needNamespaces(t *testing.T) {
	t.Helper()
	if err := Check(t.TempDir()); os.Getenv("OPERATOR_CHAOS_REQUIRE_NODE") == "1" {
		assert.NilError(t, err)
	} else if err != nil {
		t.Skip("this machine allows no enclosure:", err)
	}
}

func start(t *testing.T, spec Spec) *Process {
	t.Helper()
	p, err := Start(spec, filepath.Join(t.TempDir(), "log"))
	assert.NilError(t, err)
	t.Cleanup(p.Kill)
	return p
}

func TestTwoPodsUseTheSamePortAndPaths(t *testing.T) {
	needNamespaces(t)
	self, err := os.Executable()
	assert.NilError(t, err)
	pods := map[string]*Process{}
	for _, name := range []string{"first", "second"} {
		outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "outside of ", name) }))
		t.Cleanup(outside.Close)
		dir, secrets := t.TempDir(), t.TempDir()
		assert.NilError(t, os.WriteFile(filepath.Join(secrets, "token"), []byte("token of "+name), 0o600))
		assert.NilError(t, os.MkdirAll(filepath.Join(dir, "hidden", "config"), 0o700))
		pods[name] = start(t, Spec{Path: self, Args: []string{self}, Env: []string{roleVariable + "=server"}, Dir: dir, Pod: &Pod{
			Hostname: name, IP: "192.0.2.1", Listen: insideOnly, Forward: outside.Listener.Addr().String(), Scratch: t.TempDir(),
			Mounts:  []Mount{{secrets, filepath.Dir(tokenPath)}, {t.TempDir(), os.TempDir()}},
			Visible: []string{self, dir}, Hidden: []string{filepath.Join(dir, "hidden")},
		}})
	}
	for name, p := range pods {
		client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return p.Dial(ctx, 80) }}}
		poll.WaitOn(t, func(poll.LogT) poll.Result {
			response, err := client.Get("http://pod/")
			if err != nil {
				return poll.Continue("%v\n%s", err, p.LogTail())
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			assert.NilError(t, err)
			assert.Equal(t, string(body), fmt.Sprintf("%s, token of %[1]s, 0 hidden, 1 interface up, outside of %[1]s", name))
			return poll.Success()
		}, poll.WithTimeout(time.Minute))
	}
	_, err = os.Stat(filepath.Dir(tokenPath))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestNoRootIsNeeded(t *testing.T) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run without root")
	}
	// The folders of the test binary and of TempDir are closed to other users.
	dir, err := os.MkdirTemp("", "enclosure-")
	assert.NilError(t, err)
	defer os.RemoveAll(dir)
	program, err := os.ReadFile(os.Args[0])
	assert.NilError(t, err)
	assert.NilError(t, errors.Join(os.WriteFile(filepath.Join(dir, "test"), program, 0o755), os.Chown(filepath.Join(dir, "test"), nobody, nobody), os.Chown(dir, nobody, nobody)))
	asNobody := exec.Command(filepath.Join(dir, "test"), "-test.v", "-test.run=TestTwoPods")
	asNobody.Dir, asNobody.Env = dir, []string{"TMPDIR=" + dir}
	asNobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := asNobody.CombinedOutput()
	assert.NilError(t, err, string(output))
	if strings.Contains(string(output), "--- SKIP") {
		t.Skip(string(output))
	}
	assert.Assert(t, strings.Contains(string(output), "--- PASS: TestTwoPods"), string(output))
}

func script(text string) Spec {
	return Spec{Path: "/bin/sh", Args: []string{"sh", "-c", text}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func awaitLog(t *testing.T, p *Process, text string) {
	t.Helper()
	poll.WaitOn(t, func(poll.LogT) poll.Result { return poll.Compare(cmp.Contains(p.LogTail(), text)) }, poll.WithTimeout(time.Minute))
}

func TestStopAsksFirstAndThenKills(t *testing.T) {
	polite := start(t, script(`trap "exit 3" TERM; echo up; sleep 600 & wait`))
	awaitLog(t, polite, "up")
	polite.Stop(t.Context(), time.Hour)
	assert.Error(t, polite.Wait(), "exit status 3")

	deaf := start(t, script(`trap "" TERM; echo up; sleep 600`))
	awaitLog(t, deaf, "up")
	deaf.Stop(t.Context(), time.Millisecond)
	assert.Error(t, deaf.Wait(), "exit status 137")
}

func TestWithoutAPodChildrenEndWithTheTool(t *testing.T) {
	if os.Getenv(roleVariable) == "tool" {
		p := start(t, script("sleep 600 & echo up; wait"))
		awaitLog(t, p, "up")
		fmt.Println("up")
		<-p.Exited()
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		tool := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		tool.Env = append(os.Environ(), roleVariable+"=tool", "TMPDIR="+t.TempDir())
		tool.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdout, err := tool.StdoutPipe()
		assert.NilError(t, err)
		assert.NilError(t, tool.Start())
		_, err = fmt.Fscanln(stdout, new(string))
		assert.NilError(t, err)
		family := processtest.Descendants(t, tool.Process.Pid)
		assert.Check(t, cmp.Len(family, 3))
		// A terminal sends Ctrl-C to the whole group.
		assert.NilError(t, syscall.Kill(-tool.Process.Pid, signal))
		processtest.AwaitEnded(t, family)
		assert.ErrorContains(t, tool.Wait(), "signal")
	}
}
