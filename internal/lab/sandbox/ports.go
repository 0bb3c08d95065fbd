package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const (
	loopback     = "127.0.0.1"
	portAttempts = 5
	// These ports lie below those that the kernel hands out, so that no other connection gets the API server's while that restarts.
	firstPort, portRange = 11_000, 19_000
)

func loopbackURL(port int) string { return "https://" + net.JoinHostPort(loopback, strconv.Itoa(port)) }

// onFreePorts calls start with two free ports, and again with others if some
// other process took one before the component could.
func onFreePorts(start func(ports []int) error) error {
	return retry.OnError(wait.Backoff{Steps: portAttempts}, portWasTaken, func() error {
		ports, err := freePorts(2)
		if err != nil {
			return err
		}
		return start(ports)
	})
}

func freePorts(count int) (ports []int, refused error) {
	for range portAttempts * count {
		port := firstPort + rand.IntN(portRange)
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback), Port: port})
		if err != nil {
			refused = err
			continue
		}
		defer listener.Close() // held until all are chosen, so that they differ
		if ports = append(ports, port); len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("found no free port: %w", refused)
}

// portWasTaken looks for the message of Unix or of Windows in the end of the log, which err includes.
func portWasTaken(err error) bool {
	return strings.Contains(err.Error(), "address already in use") ||
		strings.Contains(err.Error(), "Only one usage of each socket address")
}
