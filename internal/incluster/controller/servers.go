package controller

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"strings"
)

// checkServer refuses a server that matches none of the administrator's patterns. It compares only text, so a refused
// host is not even looked up.
func checkServer(server *url.URL, patterns []string) error {
	for _, pattern := range patterns {
		if matchesServer(pattern, server) {
			return nil
		}
	}
	return fmt.Errorf("its server %.200s is not allowed; an administrator can list it in the chart's controller.remoteServers, or with the controller's --remote-server", server.Host)
}

// matchesServer takes a pattern of the form HOST or HOST:PORT.
func matchesServer(pattern string, server *url.URL) bool {
	if host, port, err := net.SplitHostPort(pattern); err == nil {
		if port != cmp.Or(server.Port(), "443") {
			return false
		}
		pattern = host
	}
	// Otherwise 10.0.0.* would match any name that begins with those numbers.
	if isAddresses := strings.Trim(pattern, "0123456789.*?[]-") == "" && pattern != "*"; isAddresses && net.ParseIP(server.Hostname()) == nil {
		return false
	}
	matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(server.Hostname()))
	return matches
}
