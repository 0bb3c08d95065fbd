package demo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m, refoperator.InstallCRD)) }

func TestTheDashboardStaysOpenOnLiveData(t *testing.T) {
	config := sandboxtest.Shared(t).Config()
	operator, err := refoperator.Start(t.Context(), config, refoperator.Options{})
	assert.NilError(t, err)
	defer operator.Stop()
	report := reports.New(reports.Result{UID: "1", Experiment: "webapp-web.teardown", Verdict: reports.Failed, StartedAt: time.Now()})
	ctx, interrupt := context.WithCancel(t.Context())
	output, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer out.Close()
		ended <- serveDashboard(ctx, out, config, "127.0.0.1:0", report, t.TempDir())
	}()
	defer func() {
		interrupt()
		assert.Check(t, <-ended)
	}()
	var address string
	for lines := bufio.NewScanner(output); !strings.Contains(address, "?key="); address = strings.TrimSpace(lines.Text()) {
		assert.Assert(t, lines.Scan(), "it printed no address")
	}
	sandboxtest.Eventually(t, func() error {
		response, err := http.Get(strings.Replace(address, "?", "api/v1/overview?", 1))
		assert.NilError(t, err)
		defer response.Body.Close()
		overview, err := io.ReadAll(response.Body)
		for _, want := range []string{`"webapp-web.teardown"`, `"release-check.web-config"`, `"state":"Running"`} {
			if !strings.Contains(string(overview), want) {
				return fmt.Errorf("%s is not in %s", want, overview)
			}
		}
		return err
	})
}
