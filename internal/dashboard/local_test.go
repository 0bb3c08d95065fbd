package dashboard_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestPlainHTTPIsForLoopbackOrOnRequest(t *testing.T) {
	options := dashboard.Options{Listen: "localhost:0", Auth: dashboard.TokenAuth, Config: &rest.Config{Host: "https://127.0.0.1:1"}}
	assert.NilError(t, options.Check())
	options.Listen, options.AllowPlainHTTP = ":0", true
	assert.NilError(t, options.Check())
	options.Auth = dashboard.KeyAuth
	assert.ErrorContains(t, options.Check(), "needs --auth token")
}

func TestBadOptionsAreRefused(t *testing.T) {
	secure := &rest.Config{Host: "https://127.0.0.1:1"}
	for want, options := range map[string]dashboard.Options{
		`"0.0.0.0:0" is not a loopback`: {Listen: "0.0.0.0:0"},
		`":0" is not a loopback`:        {Listen: ":0", Config: secure},
		"--allow-plain-http":            {Listen: "0.0.0.0:0", Auth: dashboard.TokenAuth, Config: secure},
		"is not an address":             {Listen: "8080"},
		"go together":                   {Listen: "127.0.0.1:0", CertFile: "a"},
		"cannot use --tls-cert a":       {Listen: "127.0.0.1:0", CertFile: "a", KeyFile: "b"},
		"needs a cluster":               {Listen: "127.0.0.1:0", Auth: dashboard.TokenAuth},
		"a proxy would act":             {Listen: "127.0.0.1:0", Auth: dashboard.TokenAuth, Config: &rest.Config{Host: "http://127.0.0.1:1"}},
		"cannot read results from":      {Listen: "127.0.0.1:0", ReportDirs: []string{"no-such-folder"}},
	} {
		_, err := dashboard.Listen(options)
		assert.Check(t, is.ErrorContains(err, want))
	}
}

func TestTheKeyIsDemandedAndOtherSitesAreKeptOut(t *testing.T) {
	c := serve(t, dashboard.Options{ReportDirs: []string{reportDir(t, sample.Run(0, "web", "Service", reports.Failed))}})
	assert.Assert(t, len(c.credential) >= 26 && c.credential != serve(t, dashboard.Options{}).credential)
	for _, path := range []string{"results", "report", "/views/overview", "/views/history"} {
		c.get(path).is(http.StatusOK, "web-service")
		c.with("").get(path + "?key=" + c.credential).is(http.StatusOK)
		c.with("").get(path).is(http.StatusUnauthorized).lacks("web-service")
		c.with(c.credential[1:]).get(path).is(http.StatusUnauthorized)
	}
	shell := c.with("").get("/").is(http.StatusOK).lacks(c.credential, "http://", "https://")
	assert.Assert(t, is.Contains(shell.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self'"))
	assert.Equal(t, shell.header.Get("Set-Cookie"), "")

	rebound := c.request(http.MethodGet, "results", "")
	rebound.Host = "rebound.example"
	c.do(rebound).is(http.StatusForbidden, "loopback")
	for name, value := range map[string]string{"Origin": "https://other.example", "Sec-Fetch-Site": "same-site"} {
		foreign := c.request(http.MethodPost, "/views/draft", "{}")
		foreign.Header.Set(name, value)
		c.do(foreign).is(http.StatusForbidden, "another site")
	}
}

func TestABadRequestGetsItsCause(t *testing.T) {
	c := serve(t, dashboard.Options{})
	for path, cause := range map[string]string{
		"results?namspace=a": "unknown parameter", "results?namespace=a&namespace=b": "more than once", "results?namespace=A/b": "not a namespace",
		"results?limit=0": "from 1 to 1000", "results?verdict=fine": "unknown verdict", "results?continue=zz": "earlier page",
		"results?limit=%zz": "malformed", "report?format=pdf": "unknown format", "experiments/a/%2E%2E%2Fb": "is not a name",
	} {
		c.get(path).is(http.StatusBadRequest, cause)
	}
	c.get("nothing").is(http.StatusNotFound, "openapi.json")
	c.get("results/none").is(http.StatusNotFound, "no result")
	assert.Equal(t, c.get("plan").is(http.StatusMethodNotAllowed).header.Get("Allow"), "POST")
	c.post("plan", strings.Repeat("#", 256<<10+1)).is(http.StatusRequestEntityTooLarge, "256 KiB")
	form := c.request(http.MethodPost, "plan", "a=b")
	form.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	c.do(form).is(http.StatusUnsupportedMediaType, "Content-Type")
}

// The description is also the record of the contract: a change of it shows in the golden file.
func TestOpenAPIAgreesWithTheRoutes(t *testing.T) {
	c := serve(t, dashboard.Options{})
	served := c.with("").get("openapi.json").is(http.StatusOK)
	indented, err := json.MarshalIndent(json.RawMessage(served.body), "", " ")
	assert.NilError(t, err)
	path, err := filepath.Abs("../../docs/schema/dashboard-openapi.json")
	assert.NilError(t, err)
	golden.Assert(t, string(indented)+"\n", path)

	description := decode[struct {
		Paths map[string]map[string]struct {
			Parameters []struct{ Name, In, Description string }
		}
		Components map[string]map[string]json.RawMessage
	}](served)
	for _, match := range regexp.MustCompile(`"#/components/(\w+)/([^"]+)"`).FindAllStringSubmatch(served.body, -1) {
		assert.Check(t, description.Components[match[1]][match[2]] != nil, match[0])
	}
	assert.Assert(t, len(description.Paths) > 20)
	for pattern, operations := range description.Paths {
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "a")
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			operation, described := operations[strings.ToLower(method)]
			if !described {
				c.do(c.request(method, path, "")).is(http.StatusMethodNotAllowed)
				continue
			}
			c.do(c.with("").request(method, path, "")).is(http.StatusUnauthorized)
			for _, parameter := range operation.Parameters {
				assert.Check(t, parameter.Description != "", parameter.Name)
				if parameter.In == "query" {
					c.do(c.request(method, path+"?"+parameter.Name+"=a", "")).lacks("unknown parameter")
				}
			}
		}
	}
}

type overview struct {
	Score     int
	Results   int
	Truncated bool
	Nights    []struct{ Verdicts map[string]int }
	Changes   []struct{ Kind, Experiment string }
}

func TestWithNoClusterItShowsStoredResultsReadOnly(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	record(t, "https://some.example", sample.Run(0, "web", "Service", reports.Resilient), sample.Run(0, "web", "Secret", reports.Failed))
	dir := reportDir(t, sample.Run(0, "web", "Service", reports.Resilient), sample.Run(1, "web", "Service", reports.Failed), sample.Run(2, "db", "Service", reports.Resilient))
	assert.NilError(t, os.WriteFile(filepath.Join(dir, "torn.json"), []byte("{"), 0o600))
	c := serve(t, dashboard.Options{History: true, ReportDirs: []string{dir}})

	o := decode[overview](c.get("overview").is(http.StatusOK, "torn.json was left out"))
	assert.Equal(t, fmt.Sprint(o.Results, len(o.Nights), o.Score, o.Changes), "4 3 33 [{regressed web-service}]")
	c.get("/views/overview").is(http.StatusOK, "No cluster.", `href="#/results/web-service-1"`, "1 regressed")
	c.get("/views/results/web-service-1").is(http.StatusOK, "NotRecreated", "does not watch Services")
	c.get("/views/design").is(http.StatusConflict, "--kubeconfig")
	c.post("experiments", document("ChaosExperiment", "a", lasting("a"))).is(http.StatusConflict, "NoCluster")

	added, err := reports.New(sample.Run(3, "new", "Service", reports.Resilient)).Save(dir)
	assert.NilError(t, err)
	c.await("results", "new-service")
	assert.NilError(t, os.Remove(added))
	c.await("overview", `"results":4`)
}

func record(t *testing.T, server string, results ...reports.Result) {
	recorder := history.NewRecorder(func(err error) { t.Error(err) })
	for _, result := range results {
		recorder.Result(server, result)
	}
	recorder.Flush()
}

func TestAClusterThatIsDownLeavesTheStoredResults(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	c := serve(t, dashboard.Options{Config: &rest.Config{Host: gone.URL}, ReportDirs: []string{reportDir(t, sample.Run(0, "web", "Service", reports.Failed))}})
	c.get("session").is(http.StatusOK, `"cluster":"Disconnected"`)
	c.get("/views/overview").is(http.StatusOK, "Disconnected from the cluster", "web-service").lacks("Faults in force")
	c.get("/views/runs").is(http.StatusBadGateway, "Check the connection")
}

func TestPagesOfResultsMissNoneAndAnOverviewHasWholeNights(t *testing.T) {
	var results []reports.Result
	for i := range 5200 {
		result := sample.Run(i/1300, fmt.Sprint("c", i%1300), "Service", reports.Skipped)
		result.StartedAt = result.StartedAt.Add(time.Duration(i%7) * time.Second)
		results = append(results, result)
	}
	c := serve(t, dashboard.Options{ReportDirs: []string{reportDir(t, results...)}})
	o := decode[overview](c.get("overview").is(http.StatusOK, "only the newest 3900"))
	assert.Equal(t, fmt.Sprint(o.Truncated, o.Nights), "true [{map[Skipped:1300]} {map[Skipped:1300]} {map[Skipped:1300]}]")

	seen := map[string]bool{}
	for next, more := "", true; more; more = next != "" {
		page := decode[struct {
			Items    []struct{ UID string }
			Continue string
		}](c.get("results?limit=1000&continue=" + next).is(http.StatusOK))
		for _, item := range page.Items {
			assert.Assert(t, !seen[item.UID])
			seen[item.UID] = true
		}
		next = page.Continue
	}
	assert.Equal(t, len(seen), len(results))
}

func TestUsersTextStaysText(t *testing.T) {
	c := serve(t, dashboard.Options{ReportDirs: []string{reportDir(t, sample.HostileRun(sample.Hostile))}})
	link := regexp.MustCompile(`href="#(/results/[^"]+)"`).FindStringSubmatch(c.get("/views/overview").body)[1]
	for _, path := range []string{"/overview", "/history", "/history?experiment=%22%3E%3Cscript%3E", strings.NewReplacer("&amp;", "&", "&#43;", "+").Replace(link)} {
		c.get("/views"+path).is(http.StatusOK, "&lt;script&gt;").lacks("<script", "<img", "\x1b", "\u202e")
	}
}

func TestItServesTLS(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	assert.NilError(t, err)
	options := dashboard.Options{CertFile: filepath.Join(t.TempDir(), "crt"), KeyFile: filepath.Join(t.TempDir(), "key")}
	assert.NilError(t, os.WriteFile(options.CertFile, certificate, 0o600))
	assert.NilError(t, os.WriteFile(options.KeyFile, key, 0o600))
	c, roots := serve(t, options), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}).Do(c.request(http.MethodGet, "types", ""))
	assert.NilError(t, err)
	defer response.Body.Close()
	assert.Assert(t, response.StatusCode == http.StatusOK && response.TLS != nil)
}

func TestSevenNightsOfPodKillsAreOneTrend(t *testing.T) {
	c := serve(t, dashboard.Options{ReportDirs: []string{reportDir(t, sample.PodKills(7)...)}})
	c.get("/views/overview").is(http.StatusOK, "1 of 1 experiment Resilient", "Score over 7 nights", "0 regressed, 1 unchanged", "1 tolerated")
	c.get("report?format=html").is(http.StatusOK, "Recovery time over 7 nights")
}
