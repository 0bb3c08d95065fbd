package enclosure

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/operator-chaos/operator-chaos/internal/lab/relay"
)

// channelFD is the supervisor's end of the channel.
const channelFD = 3

// network reaches into a pod's network namespace. A socket stays in the namespace that it was made in,
// so the supervisor makes sockets inside and passes them out through a Unix socket, the channel.
type network struct {
	channel  *net.UnixConn
	listener net.Listener
	dialing  sync.Mutex // The supervisor answers one request at a time.
}

func newNetwork(supervisor *exec.Cmd) (*network, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	supervisor.ExtraFiles = []*os.File{os.NewFile(uintptr(ends[1]), "channel")}
	channel, err := openChannel(ends[0])
	return &network{channel: channel}, err
}

func openChannel(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "channel")
	defer file.Close()
	channel, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return channel.(*net.UnixConn), nil
}

// forward waits for the pod's listener, which is the supervisor's first message, and relays its connections.
func (n *network) forward(address string) error {
	socket, err := n.receive()
	if err != nil {
		return err
	}
	defer socket.Close()
	n.listener, err = net.FileListener(socket)
	if err == nil {
		go relay.Serve(n.listener, address)
	}
	return err
}

func (n *network) dial(port int) (net.Conn, error) {
	n.dialing.Lock()
	defer n.dialing.Unlock()
	if _, err := n.channel.Write([]byte(strconv.Itoa(port))); err != nil {
		return nil, errEnded
	}
	socket, err := n.receive()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileConn(socket)
}

var errEnded = errors.New("the process has ended")

// receive reads one message, which holds either a socket or the text of an error.
func (n *network) receive() (*os.File, error) {
	text, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	textSize, controlSize, _, _, err := n.channel.ReadMsgUnix(text, control)
	if err != nil || textSize == 0 {
		return nil, errEnded
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(errors.New(string(text[:textSize])), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

func (n *network) close() {
	if n == nil {
		return
	}
	n.channel.Close()
	if n.listener != nil {
		n.listener.Close()
	}
}

// openNetwork runs in the supervisor. It sets up the pod's addresses, and starts to answer on the channel.
func openNetwork(pod *Pod) error {
	listenAddress, _, err := net.SplitHostPort(pod.Listen)
	if err != nil {
		return err
	}
	if err := addAddresses(pod.IP, listenAddress); err != nil {
		return fmt.Errorf("setting up the network: %w", err)
	}
	channel, err := openChannel(channelFD)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", pod.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := send(channel, listener.(syscall.Conn)); err != nil {
		return err
	}
	go answerDials(channel, []string{"127.0.0.1", pod.IP})
	return nil
}

func addAddresses(addresses ...string) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	for _, address := range addresses {
		if err := netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(address))}); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(loopback)
}

// answerDials ignores failed writes, because they mean that the other side is gone, and the next read then fails too.
func answerDials(channel *net.UnixConn, addresses []string) {
	for request := make([]byte, 16); ; {
		size, err := channel.Read(request)
		if err != nil {
			return
		}
		conn, err := dialAny(addresses, string(request[:size]))
		if err != nil {
			_, _ = fmt.Fprintf(channel, "nothing listens on port %s", request[:size])
			continue
		}
		_ = send(channel, conn.(syscall.Conn))
		conn.Close()
	}
}

// dialAny tries each address, because a program may listen only on its pod's own.
func dialAny(addresses []string, port string) (conn net.Conn, err error) {
	for _, address := range addresses {
		conn, err = net.Dial("tcp", net.JoinHostPort(address, port))
		if err == nil {
			break
		}
	}
	return conn, err
}

func send(channel *net.UnixConn, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = channel.WriteMsgUnix([]byte("socket"), unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}
