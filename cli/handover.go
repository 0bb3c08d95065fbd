package cli

import (
	"errors"
	"io/fs"
	"net"
	"net/url"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/tools/clientcmd"
)

// handover is all that another process needs to connect as this one does.
type handover struct {
	Flags []string `json:"flags"`
	// Kubeconfig is the kubeconfig as it was read, since its file may be a pipe, or may have changed since.
	Kubeconfig []byte `json:"kubeconfig,omitempty"`
	// Server is the cluster's address, and ListedIn is the kubeconfig file that has that address, if one does.
	Server   string `json:"server"`
	ListedIn string `json:"listedIn,omitempty"`
	// LoginFile is the kubeconfig file in which an auth provider keeps its tokens, if there is one.
	LoginFile string `json:"loginFile,omitempty"`
}

// handOver describes a connection that has been resolved.
func (c *connection) handOver() (h handover, err error) {
	h.Server = c.server()
	c.visitGiven(func(name, value string) { h.Flags = append(h.Flags, "--"+name+"="+value) })
	kubeconfig, login := c.resolved.Load().kubeconfig.DeepCopy(), c.resolved.Load().login
	if kubeconfig == nil {
		return h, nil
	}
	for _, listed := range kubeconfig.Clusters {
		if path := regularFile(listed.LocationOfOrigin); path != "" && listed.Server == h.Server {
			h.ListedIn = path
		}
	}
	if login != nil {
		// This process may have used up the refresh token that it read.
		kubeconfig.AuthInfos[login.user].AuthProvider, h.LoginFile = login.current(), login.file
	}
	h.Kubeconfig, err = clientcmd.Write(*kubeconfig)
	return h, err
}

// takeOver makes resolve find the connection of the process that handed it over.
func (c *connection) takeOver(h handover) (err error) {
	if h.Kubeconfig != nil {
		if c.handedOver, err = clientcmd.Load(h.Kubeconfig); err != nil {
			return err
		}
		for _, user := range c.handedOver.AuthInfos {
			user.LocationOfOrigin = h.LoginFile
		}
	}
	return c.flags.Parse(h.Flags)
}

// clusterWasRemoved tells a cluster on this machine that has been deleted, as kind's or the sandbox, from an outage:
// nothing listens at its address, and its kubeconfig no longer has it.
func (h handover) clusterWasRemoved(requestErr error) bool {
	address, err := url.Parse(h.Server)
	if err != nil || h.ListedIn == "" || !utilnet.IsConnectionRefused(requestErr) {
		return false
	}
	if host := address.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return false
	}
	kubeconfig, err := clientcmd.LoadFromFile(h.ListedIn)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	for _, listed := range kubeconfig.Clusters {
		if listed.Server == h.Server {
			return false
		}
	}
	return true
}
