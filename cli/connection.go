package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// connection holds the flags that say which cluster to use, and as whom.
type connection struct {
	kubeconfig      string
	overrides       clientcmd.ConfigOverrides
	flags           *pflag.FlagSet
	proxy           string
	backupNamespace string
	// handedOver, if set, takes the place of the kubeconfig files.
	handedOver *clientcmdapi.Config
	// resolved is nil until a command has called resolve.
	resolved atomic.Pointer[endpoint]
}

// endpoint is the cluster that the flags select.
type endpoint struct {
	config *rest.Config
	// origin says where the settings came from.
	origin           string
	defaultNamespace string
	// kubeconfig is nil unless the settings came from a kubeconfig's context.
	kubeconfig *clientcmdapi.Config
	// login is nil unless the kubeconfig's user has an auth provider.
	login *providerLogin
}

func (e endpoint) String() string { return e.origin + ", server " + e.config.Host }

func (c *connection) addFlags(flags *pflag.FlagSet) {
	// We avoid cli-runtime's flags because they fall back on localhost:8080, and because their imports stop the
	// linker from dropping unused code.
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", ""
	c.flags = pflag.NewFlagSet("connection", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&c.overrides, c.flags, names)
	visibleUsage := map[string]string{
		"context":   "the kubeconfig's context to use, by `name`",
		"namespace": "the `namespace` to work in",
		"server":    "the API server's `URL`",
		"token":     "a bearer `token` for the API server",
		"as":        "the `user` to impersonate",
	}
	c.flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage, flag.Hidden = cmp.Or(visibleUsage[flag.Name], flag.Usage), visibleUsage[flag.Name] == ""
	})
	c.flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `file`; kubectl's other connection flags work too")
	c.flags.StringVar(&c.proxy, "kubectl-proxy", "", "connect through the \"kubectl proxy\" at this `URL`")
	c.flags.StringVar(&c.backupNamespace, "backup-namespace", "", "the `namespace` that holds backups (default operator-chaos-system)")
	flags.AddFlagSet(c.flags)
}

// namespace is the --namespace flag, which may be empty.
func (c *connection) namespace() string { return c.overrides.Context.Namespace }

// server is the address that resolve found.
func (c *connection) server() string { return c.resolved.Load().config.Host }

// address is the server as a result names it.
func (c *connection) address() string { return cluster.Address(c.resolved.Load().config) }

var errNoCluster = errors.New("no cluster is configured: give --kubeconfig FILE, set KUBECONFIG, or choose a --context; \"operator-chaos sandbox\" starts one to try")

// resolve works out which cluster the flags and the kubeconfig select. It sends no request.
func (c *connection) resolve() (endpoint, error) {
	for _, name := range []string{"namespace", "backup-namespace"} {
		if value := c.flags.Lookup(name).Value.String(); value != "" && len(validation.IsDNS1123Label(value)) > 0 {
			return endpoint{}, fmt.Errorf("--%s %q is not a namespace's name: use up to 63 lower-case letters, digits and dashes", name, value)
		}
	}
	timeout, err := c.requestTimeout()
	if err != nil {
		return endpoint{}, err
	}
	locate := c.fromKubeconfig
	if c.proxy != "" {
		locate = c.throughProxy
	}
	e, err := locate()
	if err != nil {
		return endpoint{}, err
	}
	// The kubeconfig loader applies --request-timeout and --as, but in-cluster and kubectl proxy settings bypass that loader.
	e.config.Timeout = timeout
	if as := c.overrides.AuthInfo; as.Impersonate != "" && e.config.Impersonate.UserName == "" {
		e.config.Impersonate = rest.ImpersonationConfig{UserName: as.Impersonate, UID: as.ImpersonateUID, Groups: as.ImpersonateGroups}
	}
	// A password in the address would be shown, and stored in the history.
	if address, err := url.Parse(e.config.Host); err == nil && address.User != nil {
		return endpoint{}, fmt.Errorf("the server's address %s holds credentials: put them in a kubeconfig's user, or give --token", address.Redacted())
	}
	c.resolved.Store(&e)
	return e, nil
}

// noTimeLimit stands for --request-timeout=0, since a zero in a rest.Config asks for our default limits.
const noTimeLimit = 365 * 24 * time.Hour

// requestTimeout is zero if the flag was not given.
func (c *connection) requestTimeout() (time.Duration, error) {
	if !c.flags.Changed(clientcmd.FlagTimeout) {
		return 0, nil
	}
	timeout, err := clientcmd.ParseTimeout(c.overrides.Timeout)
	if err != nil || timeout < 0 {
		return 0, fmt.Errorf("--request-timeout %q is not a duration: write one such as 30s or 2m, or 0 for no limit", c.overrides.Timeout)
	}
	return cmp.Or(timeout, noTimeLimit), nil
}

func (c *connection) fromKubeconfig() (endpoint, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	// Any other timeout would count as a setting, and keep the loader from using the pod's service account.
	overrides := c.overrides
	overrides.Timeout = "0"
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
	if c.handedOver != nil {
		loader = clientcmd.NewNonInteractiveClientConfig(*c.handedOver, c.overrides.CurrentContext, &c.overrides, rules)
	}
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return endpoint{}, asClusterError(errNoCluster)
	} else if err != nil {
		return endpoint{}, asClusterError(fmt.Errorf("cannot use the kubeconfig: %w", err))
	}
	e := endpoint{config: config, origin: "no context"}
	// These errors can be ignored, since ClientConfig has just read the same files. If there is no namespace, the
	// runner uses "default".
	raw, _ := loader.RawConfig()
	e.defaultNamespace, _, _ = loader.Namespace()
	if name := cmp.Or(c.overrides.CurrentContext, raw.CurrentContext); name != "" {
		e.origin, e.kubeconfig = "context "+name, &raw
	} else if config.BearerTokenFile != "" {
		e.origin = "the pod's service account"
	}
	if config.AuthProvider != nil {
		user := c.overrides.Context.AuthInfo
		if chosen := raw.Contexts[cmp.Or(c.overrides.CurrentContext, raw.CurrentContext)]; chosen != nil {
			user = cmp.Or(user, chosen.AuthInfo)
		}
		if e.login, err = takeOverLogin(config, user, raw.AuthInfos[user].LocationOfOrigin); err != nil {
			return endpoint{}, asClusterError(fmt.Errorf("cannot use the kubeconfig: %w", err))
		}
	}
	return e, nil
}

func (c *connection) throughProxy() (endpoint, error) {
	if address, err := url.Parse(c.proxy); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return endpoint{}, errors.New("--kubectl-proxy must look like http://127.0.0.1:8001")
	}
	for _, name := range []string{"server", "context", "token"} {
		if c.flags.Lookup(name).Changed {
			return endpoint{}, fmt.Errorf("--%s cannot go with --kubectl-proxy, which has its own cluster and credentials", name)
		}
	}
	return endpoint{config: &rest.Config{Host: c.proxy}, origin: "kubectl proxy"}, nil
}

// command returns an operator-chaos command line with the same connection flags, for the user to copy. Values that
// may be secret are left out.
func (c *connection) command(words ...string) string {
	line := append([]string{"operator-chaos"}, words...)
	c.visitGiven(func(name, value string) {
		if name == "token" || name == "proxy-url" {
			line = append(line, "--"+name+"=…")
		} else {
			line = append(line, "--"+name+"="+shellQuote(value))
		}
	})
	return strings.Join(line, " ")
}

// visitGiven calls visit for each value of each connection flag that the user gave.
func (c *connection) visitGiven(visit func(name, value string)) {
	c.flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			visit(flag.Name, value)
		}
	})
}

var shellSafeWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if shellSafeWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
