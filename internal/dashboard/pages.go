package dashboard

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/results/draw"
	"github.com/operator-chaos/operator-chaos/internal/results/render"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

//go:embed web
var web embed.FS

// templates are parsed on first use, so that no other command pays for them.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"badge": draw.Badge, "verdictClass": draw.VerdictClass, "result": render.Run, "count": phrase.Count, "seconds": phrase.Seconds,
		"sanitize": terminal.Sanitize, "sentence": sentence, "age": age, "target": objectName, "path": pathOf, "resultLink": resultLink,
		"escape": url.PathEscape, "field": newField, "parameter": parameterField, "risks": risksField,
	}).ParseFS(web, "web/views/*.html"))
})

// view is the content of one page. The script fetches it with the caller's credential and inserts it into the shell
// page. Views are not part of the API, and may change.
type view struct {
	path string
	// local views work with no cluster.
	local   bool
	content func(*request) (file, error)
}

func viewOf[T any](path, template string, local bool, load func(*request) (T, error)) view {
	return view{path, local, func(r *request) (file, error) {
		data, err := load(r)
		if err != nil {
			return file{}, err
		}
		return renderTemplate(template, data)
	}}
}

func views() []view {
	all := []view{
		viewOf("overview", "overview", true, (*request).overviewPage),
		viewOf("runs", "runs", false, (*request).runsPage),
		viewOf("workflows", "workflows", false, (*request).workflowsPage),
		viewOf("schedules", "schedules", false, func(r *request) (list[schedule], error) {
			return listResources[api.ScheduleStatus](r, api.ScheduleKind)
		}),
		viewOf("history", "history", true, (*request).historyPage),
		viewOf("results/{uid}", "stored", true, (*request).result),
		viewOf("design", "design", false, (*request).designPage),
		viewOf("backups", "backups", false, (*request).backups),
		viewOf("access", "access", true, (*request).roles),
		viewOf("schedules/{namespace}/{name}", "schedule", false, (*request).schedulePage),
	}
	for _, kind := range api.RunKinds() {
		all = append(all, viewOf(collectionOf(kind)+"/{namespace}/{name}", "run", false, func(r *request) (runPage, error) { return r.runPage(kind) }))
	}
	return all
}

// addPages serves the shell, which holds no data and so needs no credential, and the views.
func (s *Server) addPages(mux *http.ServeMux) {
	embedded := func(name string) []byte {
		content, _ := web.ReadFile("web/" + name) // A test checks that every asset exists.
		return content
	}
	mux.Handle("GET /{$}", file{media: htmlMedia, content: embedded("index.html")})
	mux.Handle("GET /assets/icon.svg", file{media: "image/svg+xml", content: embedded("icon.svg")})
	mux.Handle("GET /assets/app.css", file{media: "text/css; charset=utf-8", content: append([]byte(render.Stylesheet()), embedded("app.css")...)})
	for _, script := range []string{"app.js", "client.js", "design.js", "morph.js"} {
		mux.Handle("GET /assets/"+script, file{media: "text/javascript; charset=utf-8", content: embedded(script)})
	}
	for _, v := range views() {
		slots := s.readers
		if v.path == "overview" {
			slots = s.aggregators
		}
		mux.Handle("GET /views/"+v.path, s.page(jsonResponder(http.StatusOK, slots, v.render)))
	}
	mux.Handle("POST /views/draft", s.page(jsonResponder(http.StatusOK, s.readers, (*request).draft)))
	mux.Handle("POST /views/plan", s.page(jsonResponder(http.StatusOK, s.planners, func(r *request) (file, error) {
		if err := r.requireCluster(); err != nil {
			return file{}, err
		}
		plan, err := r.plan()
		if err != nil {
			return file{}, err
		}
		return renderTemplate("plan", plan)
	})))
}

// page serves a view. It renders an error as a page that tells the user what to do.
func (s *Server) page(a responder) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, h *http.Request) {
		r, err := s.newRequest(w, h)
		if err == nil {
			err = a.serve(w, r)
		}
		if err == nil {
			return
		}
		p := s.toProblem(err)
		if state, err := renderTemplate("problem", struct {
			*problem
			ByToken bool
		}{p, s.options.Auth == TokenAuth}); err != nil {
			sendProblem(w, p)
		} else {
			state.send(w, p.Code)
		}
	})
}

func (v view) render(r *request) (file, error) {
	status := r.connectionStatus()
	if err := cmp.Or(r.requireCluster(), r.clusterErr); err != nil && !v.local {
		return file{}, err
	}
	content, err := v.content(r)
	if err != nil {
		return file{}, err
	}
	banner, err := renderTemplate("banner", status)
	content.content = append(banner.content, content.content...)
	return content, err
}

func renderTemplate(name string, data any) (file, error) {
	var content bytes.Buffer
	err := templates().ExecuteTemplate(&content, name, data)
	return file{media: htmlMedia, content: content.Bytes()}, err
}

// sentence capitalizes a message, unless it starts with a name or a path.
func sentence(text string) string {
	text = terminal.Sanitize(text)
	if word, _, _ := strings.Cut(text, " "); word != "" && !strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return capitalize(text)
	}
	return text
}

// displayTime is a time as a page shows it.
type displayTime struct{ Relative, Exact string }

// age accepts a time.Time or a metav1.Time. It returns nil for the zero time.
func age(at interface{ UTC() time.Time }) *displayTime {
	t := at.UTC()
	if t.IsZero() {
		return nil
	}
	relative := duration.HumanDuration(time.Since(t).Abs()) + " ago"
	if time.Until(t) > time.Second {
		relative = "in " + duration.HumanDuration(time.Until(t))
	}
	return &displayTime{relative, t.Format(time.RFC3339)}
}

func objectName(object reports.Object) string {
	return terminal.Sanitize(strings.TrimSpace(object.String()))
}

// pathOf returns a resource's relative path, which is the same in the API and in the pages.
func pathOf(kind api.Kind, namespace, name string) string {
	return collectionOf(kind) + "/" + namespace + "/" + name
}

func resultLink(uid string) string { return "#/results/" + url.PathEscape(uid) }
